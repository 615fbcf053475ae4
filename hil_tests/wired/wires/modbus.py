"""A plant served with pymodbus, over TCP, RTU over TCP or a serial port, with faults. Unit n is agent n - 1."""

import asyncio
import time
from functools import partial
from typing import Any

from pymodbus import FramerType
from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from hil_tests.wired.rig import Unit
from hil_tests.wired.wires.wire import Wire


class Served(Wire):
    async def start(self) -> None:
        devices = [self._device(number, unit) for number, unit in enumerate(self.rig.units, 1)]
        options: dict[str, Any] = {"trace_packet": self._filter_packet, "trace_pdu": self._note_sender}
        self._server: Any
        if self.url.scheme == "rtu":
            self._server = ModbusSerialServer(devices, port=self.url.path, ignore_missing_devices=True, **options)
        else:
            framer = FramerType.RTU if self.url.scheme == "rtu+tcp" else FramerType.SOCKET
            at = str(self.url.hostname), self.url.port or 0
            self._server = ModbusTcpServer(devices, framer=framer, address=at, **options)
        if not await self._server.listen():
            raise OSError("is it in use?")
        if self.url.scheme != "rtu":
            self.on_port(self._server.transport.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        await self._server.shutdown()

    def _note_sender(self, sending: bool, pdu: Any) -> Any:
        self._mute = sending and 0 < pdu.dev_id <= len(self.faults) and self.faults[pdu.dev_id - 1].silent
        return pdu

    def _filter_packet(self, sending: bool, packet: bytes) -> bytes:
        return b"" if sending and self._mute else packet

    def _device(self, number: int, unit: Unit) -> SimDevice:
        bits = [SimData(0, values=[False] * 16, datatype=DataType.BITS)]
        holding = [SimData(register, datatype=DataType.REGISTERS) for register in sorted(unit.holding)]
        inputs = [SimData(0, count=len(unit.inputs), datatype=DataType.REGISTERS)]
        return SimDevice(number, (bits, list(bits), holding, inputs), action=partial(self._access, number - 1))

    async def _access(
        self, index: int, function: int, start: int, address: int, count: int, registers: list[int], values: Any
    ) -> ExcCodes | None:
        """pymodbus calls this before it reads or writes `registers`, which mirror the unit."""
        self.requests.append((time.perf_counter(), function))
        self.catch_up()
        unit, faults = self.rig.units[index], self.faults[index]
        if faults.exception or faults.silent:
            return ExcCodes.DEVICE_FAILURE
        if faults.delay_s:
            await asyncio.sleep(faults.delay_s)
        if values and not faults.drops_writes:
            if function in (5, 15):
                unit.coils = (unit.coils[:address] + values + unit.coils[address + len(values) :])[: len(unit.coils)]
                unit.writes += 1
            else:
                self.rig.write(unit, address, values)
                self.catch_up()
        elif function == 1:
            registers[0] = sum(on << bit for bit, on in enumerate(unit.coils))
        elif function == 2:
            registers[0] = int(unit.manual)
        elif function == 3:
            registers[address - start : address - start + count] = [unit.holding[address + i] for i in range(count)]
        elif function == 4:
            registers[: len(unit.inputs)] = [faults.forced.get(at, word) for at, word in enumerate(unit.inputs)]
        return None
