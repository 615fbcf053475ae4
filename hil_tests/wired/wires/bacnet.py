"""A plant as one BACnet/IP device. Objects are numbered from 100 for the first unit, from 1100 for the second, ..."""

import math
import socket
from typing import Any

from bacpypes3.ipv4.app import NormalApplication
from bacpypes3.local.analog import AnalogInputObject, AnalogValueObjectCmd
from bacpypes3.local.device import DeviceObject
from bacpypes3.pdu import IPv4Address

from edge_agent.drivers.examples import HEARTBEAT
from hil_tests.wired.wires.wire import Wire


class Served(Wire):
    async def start(self) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((str(self.url.hostname), 47_808 if self.url.port is None else self.url.port))
            host, port = probe.getsockname()
        self.on_port(port)
        device = DeviceObject(objectIdentifier=("device", 1), objectName="Simulated plant")
        self._application = NormalApplication(device, IPv4Address(f"{host}/32:{port}"))
        self._inputs: dict[tuple[int, str], Any] = {}
        for index, unit in enumerate(self.rig.units):
            for place, (name, value) in enumerate(self.rig.shown(unit).items()):
                number = 1000 * index + 100 + (HEARTBEAT if name == "heartbeat" else place)
                keys = {"objectName": f"Plant {index + 1} {name}", "presentValue": value, "units": "noUnits"}
                if name in self.rig.settable:
                    made = self._commandable(index, name)(objectIdentifier=("analog-value", number), **keys)
                else:
                    made = self._inputs[index, name] = AnalogInputObject(
                        objectIdentifier=("analog-input", number), **keys
                    )
                self._application.add_object(made)

    async def stop(self) -> None:
        self._application.close()

    async def show(self) -> None:
        values = [self.rig.shown(unit) for unit in self.rig.units]
        for (index, name), each in self._inputs.items():
            if (value := values[index][name]) != each.presentValue and not (
                math.isnan(value) and math.isnan(each.presentValue)
            ):
                each.presentValue = value

    def _commandable(self, index: int, name: str) -> Any:
        """When every priority is relinquished, it has its first value again, which is the release value."""
        wire = self

        class Command(AnalogValueObjectCmd):
            async def write_property(self, *arguments: Any, **options: Any) -> None:
                if not wire.faults[index].drops_writes:
                    await super().write_property(*arguments, **options)
                    wire.take(index, name, float(self.presentValue))

        return Command
