import asyncio
import threading

import pytest
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from edge_agent.site_reader import load_site

HEAD = """task = "hot-water-tank"
mode = "active"
timezone = "Europe/Brussels"
watchdog = "none"

[devices.tank]
address = "tcp://127.0.0.1:5020"
"""
SIGNALS = """
[signals]
tank_top_c = { device = "tank", table = "input", register = 0, type = "int16", scale = 0.1, missing = [-32768] }
tank_lower_c = { device = "tank", table = "input", register = 1, type = "int16", scale = 0.1 }
supply_c = { device = "tank", table = "holding", register = 10, type = "float32", word_order = "little" }
occupants = { value = 3 }
"""
COMMANDS = """
[commands]
charge = { device = "tank", table = "holding", register = 100, type = "uint16", release = 9 }
"""


class Device:
    """A Modbus TCP device with gaps in its map, which records each request."""

    def __init__(self):
        self.inputs = {0: 523, 1: 401, 2: 0x8000, 3: 7}
        self.holding = {10: 0x0000, 11: 0x420C, 100: 9, 101: 0, 102: 0}  # 35.0, low word first
        self.coils = [False] * 16
        self.requests, self.connections = [], []

    async def access(self, function, start, address, count, registers, values):
        self.requests.append((function, address, values or count))
        if function in (1, 5):
            self.coils[address] = values[0] if values else self.coils[address]
            registers[0] = sum(on << bit for bit, on in enumerate(self.coils))
            return
        table = self.inputs if function == 4 else self.holding
        table |= enumerate(values or (), address)
        for at, word in table.items():
            registers[at - start] = word

    @property
    def writes(self):
        return [request[1:] for request in self.requests if isinstance(request[2], list)]

    async def serve(self, ready):
        bits = [SimData(0, values=[False] * 16, datatype=DataType.BITS)]
        tables = [[SimData(at, datatype=DataType.REGISTERS) for at in table] for table in (self.holding, self.inputs)]
        device = SimDevice(1, (bits, list(bits), *tables), action=self.access)
        self.server = ModbusTcpServer(
            device, address=("127.0.0.1", 0), trace_connect=self.connections.append, ignore_missing_devices=True
        )
        await self.server.listen()
        self.port, self.loop = self.server.transport.sockets[0].getsockname()[1], asyncio.get_running_loop()
        ready.set()
        await self.server.serving


@pytest.fixture
def device():
    device, ready = Device(), threading.Event()
    threading.Thread(target=asyncio.run, args=(device.serve(ready),), daemon=True).start()
    ready.wait(10)
    yield device
    asyncio.run_coroutine_threadsafe(device.server.shutdown(), device.loop)


@pytest.fixture
def site_file(tmp_path, device):
    """Writes the usual site file, with pairs of old and new text exchanged."""

    def write(*changes, commands=COMMANDS):
        text = HEAD + SIGNALS + commands
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "site.toml").write_text(text.replace("5020", str(device.port)))
        return tmp_path / "site.toml"

    return write


@pytest.fixture
def site(site_file):
    return lambda *changes, **tables: load_site(site_file(*changes, **tables))
