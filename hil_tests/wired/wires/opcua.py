"""A plant as an OPC UA server. It signs and encrypts, and trusts any client."""

import logging
import socket
import tempfile
from pathlib import Path
from typing import Any

from asyncua import Server, ua

from edge_agent.drivers.opcua.session import own_certificate
from hil_tests.wired.wires.wire import Wire

logging.getLogger("asyncua").setLevel(logging.CRITICAL)


class Served(Wire):
    keys: Path | None = None  # a folder in which its certificate outlasts it

    async def start(self) -> None:
        self._server = server = Server()
        await server.init()
        await server.set_application_uri(f"urn:{socket.gethostname()}:stoker:plant")
        server.set_endpoint(f"opc.tcp://{self.url.hostname}:{4840 if self.url.port is None else self.url.port}")
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        with tempfile.TemporaryDirectory() as scratch:
            certificate, key = own_certificate(self.keys or Path(scratch), "plant")
            await server.load_certificate(certificate)
            await server.load_private_key(key)
        space = await server.register_namespace("urn:stoker:plant")
        self._nodes: dict[tuple[int, str], Any] = {}
        self._shown: dict[tuple[int, str], tuple[str, int]] = {}
        for index, unit in enumerate(self.rig.units):
            folder = await server.nodes.objects.add_folder(
                f"ns={space};s=Plant.{index + 1}", f"{space}:Plant {index + 1}"
            )
            for name, value in self.rig.shown(unit).items():
                node = await folder.add_variable(
                    f"ns={space};s=Plant.{index + 1}.{name}", f"{space}:{name}", float(value)
                )
                if name in self.rig.settable:
                    await node.set_writable()
                    server.set_attribute_value_setter(node.nodeid, self._setter(index, name))
                else:
                    self._nodes[index, name] = node
        await server.start()
        assert server.bserver
        self.on_port(server.bserver.port)

    async def stop(self) -> None:
        await self._server.stop()

    async def show(self) -> None:
        values = [self.rig.shown(unit) for unit in self.rig.units]
        for (index, name), node in self._nodes.items():
            if (now := (repr(values[index][name]), self.rig.steps)) != self._shown.get((index, name)):
                self._shown[index, name] = now
                await node.write_value(float(values[index][name]))

    def _setter(self, index: int, name: str) -> Any:
        def setter(node: Any, attribute: ua.AttributeIds, data: ua.DataValue) -> None:
            if data.Value and not self.faults[index].drops_writes:
                node.attributes[attribute].value = data
                self.take(index, name, data.Value.Value)

        return setter
