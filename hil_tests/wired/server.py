"""Runs a rig in time, and serves it over the protocol that its address names."""

import asyncio
import threading
import time
from collections.abc import Callable
from pkgutil import resolve_name
from typing import TypeVar

from edge_agent.drivers.protocols import protocol_for
from hil_tests.wired.rig import Rig
from hil_tests.wired.wires.wire import Wire
from stoker.clock import Clock, SteppedClock
from stoker.errors import InputError

T = TypeVar("T")
_LONGEST_STALL_S = 0.3
_START_UP_S = 120.0  # in lockstep: the longest wait for an agent's first tick
_EARLY = 0.1  # of a period: an agent whose clock is a hair ahead still reads the new state


class PlantServer:
    """The plant moves a period at a time, as the clock passes each multiple of it."""

    def __init__(self, rig: Rig, clock: Clock, address: str, last_step: int | None = None) -> None:
        self.rig, self._clock = rig, clock
        try:
            kind = resolve_name(f"hil_tests.wired.wires.{protocol_for(address).folder}:Served")
        except ValueError as error:
            raise InputError(f"--address: {error}") from error
        self.wire: Wire = kind(rig, address, self._catch_up)
        self.faults, self.requests = self.wire.faults, self.wire.requests
        self.last_step = last_step
        self.patience_s = 2.0  # in lockstep: the longest wait for each later tick
        self._origin: int | None = None
        self._patient_until_s = time.monotonic() + _START_UP_S
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="plant", daemon=True)

    @property
    def address(self) -> str:
        return self.wire.address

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
        at_s = self._clock.time() if at_s is None else at_s
        self._origin = int(at_s / self.rig.task.period_s + _EARLY) - self.rig.steps

    def call(self, function: Callable[[], T]) -> T:
        """Run a function between requests, for a consistent look at the rig."""

        async def run() -> T:
            result = function()
            await self.wire.show()
            return result

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    async def _start(self) -> None:
        try:
            await self.wire.start()
        except OSError as error:
            raise InputError(f"cannot serve at {self.address}; {error.strerror or error}") from error
        await self.wire.show()
        self._pacer = asyncio.create_task(self._keep_pace())

    async def _stop(self) -> None:
        await self.wire.stop()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    async def _keep_pace(self) -> None:
        while True:
            self._catch_up()
            await self.wire.show()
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
