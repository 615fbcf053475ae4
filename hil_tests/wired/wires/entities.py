"""A plant behind an imitation of Home Assistant's REST API. It takes any token, and shows temperatures in °F."""

import asyncio
import json
import math
import re
from datetime import UTC, datetime
from typing import Any

from hil_tests.wired.wires.wire import Wire

_ENTITY = re.compile(r"(?:sensor|number)\.plant_([1-9]\d*)_(\w+)")


class Served(Wire):
    async def start(self) -> None:
        self._steps, self._reported = -1, ""
        self._server = await asyncio.start_server(self._answer, self.url.hostname, self.url.port)
        self.on_port(self._server.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        self._server.close()

    async def show(self) -> None:
        if self.rig.steps != self._steps:
            self._steps, self._reported = self.rig.steps, datetime.now(UTC).isoformat()

    def _states(self) -> dict[str, dict[str, Any]]:
        states = {}
        for number, unit in enumerate(self.rig.units, 1):
            for name, value in self.rig.shown(unit).items():
                settable = name in self.rig.settable
                entity, fahrenheit = (
                    f"{'number' if settable else 'sensor'}.plant_{number}_{name}",
                    name[-2:] == "_c" and not settable,
                )
                states[entity] = {
                    "entity_id": entity,
                    "state": "unknown" if math.isnan(value) else str(1.8 * value + 32 if fahrenheit else value),
                    "attributes": {"unit_of_measurement": "°F"} if fahrenheit else {},
                    "last_reported": self._reported,
                }
        return states

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            length = re.search(r"(?im)^content-length: *(\d{1,4})", head)
            status, content = self._reply(head.split()[1], await reader.readexactly(int(length[1]) if length else 0))
            body = json.dumps(content).encode()
            writer.write(f"HTTP/1.0 {status} -\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
            await writer.drain()
        except (OSError, EOFError, ValueError, LookupError, asyncio.LimitOverrunError):
            pass  # a client that left, or that is none of ours
        finally:
            writer.close()

    def _reply(self, path: str, body: bytes) -> tuple[int, object]:
        self.catch_up()
        states = self._states()
        if path == "/api/services/number/set_value":
            data = json.loads(body)
            if (found := _ENTITY.fullmatch(data["entity_id"])) and found[0] in states and found[2] in self.rig.settable:
                self.take(int(found[1]) - 1, found[2], float(data["value"]))
            return 200, []
        if path == "/api/states":
            return 200, list(states.values())
        state = states.get(path.removeprefix("/api/states/"))
        return (200, state) if state else (404, {"message": "Entity not found."})
