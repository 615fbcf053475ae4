"""Serves a rig with pymodbus, over TCP, RTU over TCP or a serial port, and injects faults."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pymodbus import FramerType
from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from hil_tests.wired.rig import Rig, Unit
from stoker.clock import Clock, SteppedClock
from stoker.errors import InputError

T = TypeVar("T")
_LONGEST_STALL_S = 0.3
_START_UP_S = 120.0  # in lockstep: the longest wait for an agent's first tick
_EARLY = 0.1  # of a period: an agent whose clock is a hair ahead still reads the new state


@dataclass
class Faults:
    silent: bool = False
    delay_s: float = 0.0
    exception: bool = False
    drops_writes: bool = False  # and acknowledges them
    forced: dict[int, int] = field(default_factory=dict)  # input register -> the word that it shows


class PlantServer:
    """The plant moves a period at a time, as the clock passes each multiple of it. Unit n is agent n - 1."""

    def __init__(self, rig: Rig, clock: Clock, address: str, last_step: int | None = None) -> None:
        self.rig, self._clock, self._url = rig, clock, urlsplit(address)
        self.address = address
        self.faults = [Faults() for _ in rig.units]
        self.requests: deque[tuple[float, int]] = deque(maxlen=200_000)  # when each arrived, and its function
        self.last_step = last_step
        self.patience_s = 2.0  # in lockstep: the longest wait for each later tick
        self._origin: int | None = None
        self._patient_until_s = time.monotonic() + _START_UP_S
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="plant", daemon=True)

    def __enter__(self) -> "PlantServer":
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def begin(self, at_s: float | None = None) -> None:
        """Start the plant's time: now, or when the clock shows `at_s`. Until then it stands still."""
        self._origin = int((self._clock.time() if at_s is None else at_s) / self.rig.task.period_s + _EARLY)

    def call(self, function: Callable[[], T]) -> T:
        """Run a function between requests, for a consistent look at the rig."""

        async def run() -> T:
            return function()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    async def _start(self) -> None:
        devices = [self._device(number, unit) for number, unit in enumerate(self.rig.units, 1)]
        options: dict[str, Any] = {"trace_packet": self._filter_packet, "trace_pdu": self._note_sender}
        self._server: Any
        if self._url.scheme == "rtu":
            self._server = ModbusSerialServer(devices, port=self._url.path, ignore_missing_devices=True, **options)
        else:
            framer = FramerType.RTU if self._url.scheme == "rtu+tcp" else FramerType.SOCKET
            at = str(self._url.hostname), self._url.port or 0
            self._server = ModbusTcpServer(devices, framer=framer, address=at, **options)
        if not await self._server.listen():
            raise InputError(f"cannot serve at {self.address}; is it in use?")
        if self._url.scheme != "rtu":
            self.address = (
                f"{self._url.scheme}://{self._url.hostname}:{self._server.transport.sockets[0].getsockname()[1]}"
            )
        self._pacer = asyncio.create_task(self._keep_pace())

    async def _stop(self) -> None:
        await self._server.shutdown()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    async def _keep_pace(self) -> None:
        while True:
            self._catch_up()
            await asyncio.sleep(0.02)

    def _catch_up(self) -> None:
        if self._origin is None:
            return
        period_s = self.rig.task.period_s
        if isinstance(self._clock, SteppedClock):
            # An agent's heartbeat ends its tick. One that keeps the plant waiting too long misses it.
            done = all(unit.beat_step == self.rig.steps for unit in self.rig.units)
            if (done or time.monotonic() > self._patient_until_s) and self.rig.steps != self.last_step:
                self.rig.step()
                self._clock.set(self._clock.time() + period_s)
                self._patient_until_s = time.monotonic() + self.patience_s
            return
        owed = int(self._clock.time() / period_s + _EARLY) - self._origin - self.rig.steps
        # If this process was stalled, no agent could reach the plant, so the plant's time stands still too.
        if owed > (most := max(int(_LONGEST_STALL_S * self._clock.speed / period_s), 3)):
            self._origin, owed = self._origin + owed - most, most
        for _ in range(owed if self.last_step is None else min(owed, self.last_step - self.rig.steps)):
            self.rig.step()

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
        self._catch_up()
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
                self._catch_up()
        elif function == 1:
            registers[0] = sum(on << bit for bit, on in enumerate(unit.coils))
        elif function == 2:
            registers[0] = int(unit.manual)
        elif function == 3:
            registers[address - start : address - start + count] = [unit.holding[address + i] for i in range(count)]
        elif function == 4:
            registers[: len(unit.inputs)] = [faults.forced.get(at, word) for at, word in enumerate(unit.inputs)]
        return None
