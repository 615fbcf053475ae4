"""Drives a site's outputs: combined over dwellings, held to minimum times and rates, written on change, read back."""

import contextlib
import logging
import math

import numpy as np

from edge_agent.drivers.connections import Connections, Samples
from edge_agent.drivers.driver import DriverError, Point, Sample
from edge_agent.points.actuator import Actuator, Source
from edge_agent.points.applied import commands_held
from edge_agent.points.settings import Dwelling, Output, points_of
from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S
from stoker.tasks.task import Handover, Task

log = logging.getLogger(__name__)

LAST_ATTEMPTS = 3
WATCHDOG_PERIODS = 2.5  # after a longer silence, a plant that watches the heartbeat may have taken over


def put(connections: Connections, output: Output, value: float, release: bool = False) -> None:
    """Write a value and read it back, since some devices acknowledge writes that they drop. Raises DriverError."""
    point, driver = output.point, connections.driver_of[output.point.device]
    if release:
        driver.release(point, value)
    else:
        driver.write(point, value)
    if output.readback and (sample := driver.read([point])[point]).raw != point.raw_for(value):
        raise DriverError(sample.fault if sample.raw is None else "the device did not keep the value")


class Actuators:
    def __init__(
        self, task: type[Task], dwellings: dict[str, Dwelling], watchdog: Point | None, connections: Connections
    ) -> None:
        self._connections, self._watchdog, self._period_s = connections, watchdog, task.period_s
        self._dwellings = len(dwellings)
        self.by_point: dict[Point, Actuator] = {}
        for index, dwelling in enumerate(dwellings.values()):
            for column, span in enumerate(task.commands):
                for output in dwelling.commands.get(span.name, ()):
                    values = output.map or ((0, 1) if output.part else (span.low, span.high))
                    actuator = self.by_point.setdefault(output.point, Actuator(output, min(values), max(values)))
                    actuator.sources.append(Source(index, column, output))
        self._read_back = [point for point, actuator in self.by_point.items() if actuator.output.readback]
        self.points = self._read_back + points_of(*(each.output.feedback for each in self.by_point.values()))
        self.driven = np.zeros(self._dwellings, bool)  # whose outputs all took the last tick's commands
        self.budget_spent = False
        self._released: set[Point] = set()
        self._beats = 0

    def age(self, elapsed_s: float) -> None:
        """Advance the timers. Once a write budget is spent, the plant has control until half of it has come back."""
        shares = [0.0]
        for actuator in self.by_point.values():
            state, budget = actuator.state, actuator.output.writes_per_day
            state.held_s += elapsed_s
            state.since_write_s += elapsed_s
            if budget:
                state.writes_owed = max(state.writes_owed - budget * elapsed_s / DAY_S, 0.0)
                shares.append(state.writes_owed / (budget - 2))  # 2 are kept for this tick and the hand-back
        self.budget_spent = max(shares) > (0.5 if self.budget_spent else 1)

    def handover(self, task: Task, readings: Arrays, samples: Samples, elapsed_s: float) -> Handover | None:
        """Find out what the actuators have. None if all of them still have the last tick's commands."""
        lapsed = bool(self._watchdog) and elapsed_s > WATCHDOG_PERIODS * self._period_s
        foreign = ~self.driven | lapsed
        for point, actuator in self.by_point.items():
            output, sample, last = actuator.output, samples.get(point, Sample()), actuator.state.value
            dwellings, actuator.held_back = [source.dwelling for source in actuator.sources], False
            if sample.raw is not None:  # a reboot, or the release after a crash, is a switch like any other
                actuator.switched(sample.value == 1)
            unchanged = last is not None and sample.raw in (None, point.raw_for(last))
            if unchanged and not foreign[dwellings].any():
                continue
            foreign[dwellings] = True
            measured = output.feedback.sample(samples).value if output.feedback else math.nan
            if not math.isnan(measured):
                actuator.actual = measured
            elif last is not None and unchanged:  # without a heartbeat, the plant ignores the output's value
                actuator.actual = math.nan if self._watchdog and (lapsed or actuator.trouble) else last
            else:
                actuator.found(sample.value)
        return Handover(foreign, commands_held(task, self.by_point.values(), readings)) if foreign.any() else None

    def drive(
        self, commands: Array, parts: Arrays, urgent: Array, samples: Samples, taken_over: Array | None = None
    ) -> Array:
        """Write what has changed. Returns which dwellings' outputs all hold their value.

        `taken_over` is the task's own idea of what the actuators have, for those that cannot be read.
        """
        self._released.clear()
        if urgent.any():  # one lost reply must not hold a cut-off back until the next tick
            self._connections.retry_now()
        self.driven = np.ones(self._dwellings, bool)
        for actuator in self.by_point.values():
            dwellings, start = [source.dwelling for source in actuator.sources], actuator.actual
            if math.isnan(start) and taken_over is not None and not (actuator.output.part or actuator.output.map):
                start = actuator.wanted(taken_over, parts)
            value = wanted = actuator.wanted(commands, parts)
            if not urgent[dwellings].all():
                value = actuator.restrained(wanted, start, self._period_s)
            if self._put(actuator, value, samples):
                actuator.state.value = actuator.actual = value
                actuator.held_back = value != wanted
                actuator.switched(value == 1)
            else:
                self.driven[dwellings], actuator.actual = False, math.nan
        if self._watchdog:
            self._beat(self._watchdog)
        return self.driven

    def applied(self, task: Task, readings: Arrays, decided: Array) -> Array:
        """The commands that act on the plant from this tick on, whoever gave them. NaN where that is not known."""
        if self.driven.all() and not any(actuator.held_back for actuator in self.by_point.values()):
            return decided
        held = commands_held(task, self.by_point.values(), readings, decided)
        return np.where(np.isnan(held) & self.driven[:, None], decided, held)  # equipment that the site lacks

    def hand_back_for_good(self) -> list[str]:
        """On the way out there is no next tick, so this insists, whatever the budget. Returns what failed."""
        for _ in range(LAST_ATTEMPTS):
            self._connections.retry_now()
            samples = self._connections.read(point for point in self._read_back if point not in self._released)
            self._connections.retry_now()
            if not self.hand_back(samples, overdraft=math.inf):
                break
        return self.troubles

    def hand_back(self, samples: Samples, overdraft: float = 1) -> list[str]:
        """Write each release value once, so as not to fight whoever takes over. Returns what failed."""
        self.driven = np.zeros(self._dwellings, bool)
        for point, actuator in self.by_point.items():
            release, budget = actuator.output.release, actuator.output.writes_per_day
            if (
                point in self._released
                or release is None
                or (budget and actuator.state.writes_owed > budget + overdraft)
            ):
                continue
            if self._put(actuator, release, samples, release=True):
                self._released.add(point)
                actuator.state.value = None
                actuator.found(release)
                actuator.switched(release == 1)
        return self.troubles

    @property
    def troubles(self) -> list[str]:
        return [f"{' '.join(point.location)}: {each.trouble}" for point, each in self.by_point.items() if each.trouble]

    def _put(self, actuator: Actuator, value: float, samples: Samples, release: bool = False) -> bool:
        """Make the device hold a value. Comparing with what it holds now also mends a device that rebooted."""
        output, state, point = actuator.output, actuator.state, actuator.output.point
        expected = point.raw_for(value)
        expiring = 0 < output.refresh_s <= state.since_write_s + self._period_s / 2
        trouble = ""
        if (samples[point].raw if output.readback else actuator.sent) != expected or expiring:
            actuator.sent = None
            was_silent = point.device in self._connections.silent
            try:
                put(self._connections, output, value, release)
                state.since_write_s, actuator.sent = 0.0, expected
            except DriverError as error:
                trouble = str(error)
            if not (was_silent and point.device in self._connections.silent):  # an outage wears nothing out
                state.writes, state.writes_owed = state.writes + 1, state.writes_owed + 1
        if trouble and not actuator.trouble:
            log.warning("output %s: %s", " ".join(point.location), trouble)
        actuator.trouble = trouble
        return not trouble

    def _beat(self, watchdog: Point) -> None:
        """The heartbeat vouches for the outputs on its device, so it stops while one of them cannot be driven."""
        if any(each.trouble for point, each in self.by_point.items() if point.device == watchdog.device):
            return
        self._beats += 1
        raw = self._beats % 2 if watchdog.is_bit else 1 + self._beats % 32_767
        with contextlib.suppress(DriverError):  # the driver has logged it, and the plant will take over
            self._connections.driver_of[watchdog.device].write(watchdog, watchdog.scaled(raw))
