"""One scenario's plant and agent, and the plant's verdict."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hil_tests.scenarios.target import Target
from hil_tests.wired.processes import wait_for
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.clock import Clock

TIMEOUT_S = 0.15
COLD_C, COLD_TICKS = 30.0, 24  # a tank this cold must not go two hours without a request for heat


class Bench:
    """The agent drives the first dwelling. The second stays on the plant's own controller."""

    def __init__(self, server: PlantServer, clock: Clock, target: Target, address: str) -> None:
        self.server, self.rig, self.clock, self.target, self.address = server, server.rig, clock, target, address
        self.unit, self.faults = server.rig.units[0], server.faults[0]
        self._epoch = time.time(), clock.time()

    def write_site(self, text: str | None = None, **settings: Any) -> None:
        usual = site_text(self.rig.task, self.address, timeout_s=TIMEOUT_S, **settings)
        self.target.run("cat > site.toml", text or usual)

    def start(self, epoch: tuple[float, float] | None = None, prefix: str = "", wait: bool = True) -> None:
        """With an `epoch` of its own, the agent's clock differs from the plant's."""
        self.target.start("--speed", self.clock.speed, "--epoch", *(epoch or self._epoch), prefix=prefix)
        if wait:
            self.until_controlled()

    def until(self, condition: Callable[[], Any], what: str) -> Any:
        return wait_for(condition, what, 90)

    def until_controlled(self, controlled: bool = True) -> None:
        since = self.rig.steps
        self.until(
            lambda: self.rig.steps > since + 1 and self.rig.history[-1].external[0] == controlled,
            "the agent to take control" if controlled else "the plant to take over",
        )

    def until_source(self, source: str, reason: str = "") -> None:
        def reached() -> bool:
            entry = self.target.status()["entries"][0]
            return bool(entry.get("source") == source and reason in entry["reason"])

        self.until(reached, f"a decision by {source} {reason}")

    def until_alarm(self, alarm: str, raised: bool = True) -> dict[str, Any]:
        """Returns the status that showed it."""

        def reached() -> dict[str, Any] | None:
            status = self.target.status()
            return status if (alarm in status["alarms"]) == raised else None

        return self.until(reached, f"alarm {alarm} to be {raised}")

    def run_for(self, ticks: int) -> None:
        until = self.rig.steps + ticks
        self.until(lambda: self.rig.steps >= until, f"{ticks} ticks")

    def verdict(self) -> list[str]:
        """What went wrong, by the plant's true state alone."""
        faults = [f"{count} unsafe commands"] if (count := self.rig.plant.unsafe_commands) else []
        history = list(self.rig.history)
        neglected = [s.readings["tank_top_c"][0] < COLD_C and s.commands[0, 0] in (0, 2) for s in history]
        if history and np.convolve(neglected, np.ones(COLD_TICKS)).max() >= COLD_TICKS and not self.faults.forced:
            faults.append("the tank was left cold")
        return faults
