"""A Modbus device whose readings a test sets."""

import asyncio
import struct
import threading

from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

READ_INPUTS = 4  # the Modbus function


class Plant:
    def __init__(self):
        self.inputs, self.holding = [0] * 64, [0] * 256
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.port = asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result(10)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._server.shutdown(), self._loop).result(10)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def show_tenths(self, *values):
        """As int16, from input register 0."""
        self.inputs[: len(values)] = [round(10 * value) % 65536 for value in values]

    def show_floats(self, *values):
        """As float32, from input register 0."""
        self.inputs[: 2 * len(values)] = struct.unpack(f">{2 * len(values)}H", struct.pack(f">{len(values)}f", *values))

    async def _listen(self):
        bits = [SimData(0, values=[False] * 128, datatype=DataType.BITS)]
        words = [[SimData(0, count=len(table), datatype=DataType.REGISTERS)] for table in (self.holding, self.inputs)]
        device = SimDevice(1, (bits, list(bits), *words), action=self._access)
        self._server = ModbusTcpServer(device, address=("127.0.0.1", 0))
        await self._server.listen()
        return self._server.transport.sockets[0].getsockname()[1]

    async def _access(self, function, start, address, count, registers, values):
        if function in (1, 2, 5, 15):  # bits keep what is written to them
            return
        table = self.inputs if function == READ_INPUTS else self.holding
        if values:
            table[address : address + len(values)] = values
        registers[: len(table)] = table
