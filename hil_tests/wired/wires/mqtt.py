"""A plant on a broker that is running already. Each unit publishes one JSON message, and takes plain commands."""

import asyncio
import json
import re
import time
from contextlib import suppress

from edge_agent.drivers.logins import BrokerLogin
from hil_tests.wired.wires.wire import Wire
from stoker.wire.link import Link

REPEAT_S = 0.5  # an unchanged state is published this often


class Served(Wire):
    async def start(self) -> None:
        loop, self._shown, self._shown_s = asyncio.get_running_loop(), list[dict[str, float]](), 0.0

        def on_message(topic: str, payload: bytes) -> None:
            loop.call_soon_threadsafe(self._take, topic, payload)

        self._link = Link([(str(self.url.hostname), self.url.port or 1883)], BrokerLogin(), on_message)
        self._link.subscribe(["plant/+/+/set"])
        self._link.start()
        while self._link.state == "connecting":
            await asyncio.sleep(0.02)
        if not self._link.connected:
            self._link.close()
            raise OSError("start a broker there first, such as `mosquitto`")

    async def stop(self) -> None:
        self._link.close()

    async def show(self) -> None:
        values = [self.rig.shown(unit) for unit in self.rig.units]
        if values != self._shown or time.monotonic() > self._shown_s + REPEAT_S:
            self._shown, self._shown_s = values, time.monotonic()
            for number, own in enumerate(values, 1):
                self._link.publish(f"plant/{number}/state", json.dumps(own).replace("NaN", "null").encode())

    def _take(self, topic: str, payload: bytes) -> None:
        found = re.fullmatch(r"plant/([1-9]\d*)/(\w+)/set", topic)
        if found and int(found[1]) <= len(self.rig.units) and found[2] in self.rig.settable:
            with suppress(ValueError):
                self.take(int(found[1]) - 1, found[2], float(payload))
