"""Drives a site's outputs: combined over dwellings, held to minimum times and rates, written on change, read back."""

import contextlib
import logging
import math

import numpy as np

from edge_agent.modbus.applied import commands_held
from edge_agent.modbus.bus import Bus, BusError
from edge_agent.modbus.points import Output, Place
from edge_agent.modbus.sensors import Poll, value_of
from edge_agent.modbus.wire import Source, Wire
from edge_agent.site import Site
from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S
from stoker.tasks.task import Handover, Task

log = logging.getLogger(__name__)

LAST_ATTEMPTS = 3
WATCHDOG_PERIODS = 2.5  # after a longer silence, a plant that watches the heartbeat may have taken over


def put(bus: Bus, output: Output, value: float) -> None:
    """Write a value and read it back: some devices acknowledge writes that they drop."""
    bus.write(output.place, output.words(value, output.write_word_order))
    if output.readback and (held := bus.read([output.place])[output.place]) != output.words(value):
        raise held if isinstance(held, BusError) else BusError("the device did not keep the value")


class Outputs:
    def __init__(self, site: Site, bus: Bus) -> None:
        self._bus, self._watchdog, self._period_s = bus, site.watchdog, site.task.period_s
        self._dwellings = len(site.dwellings)
        self.wires: dict[Place, Wire] = {}
        for index, dwelling in enumerate(site.dwellings.values()):
            for column, span in enumerate(site.task.commands):
                for output in dwelling.commands.get(span.name, ()):
                    values = output.map or ((0, 1) if output.part else (span.low, span.high))
                    wire = self.wires.setdefault(output.place, Wire(output, min(values), max(values)))
                    wire.sources.append(Source(index, column, output))
        self.places = [place for place, wire in self.wires.items() if wire.output.readback]
        self.feedback_places = [wire.output.feedback.place for wire in self.wires.values() if wire.output.feedback]
        self.driven = np.zeros(self._dwellings, bool)  # whose outputs all took the last tick's commands
        self.budget_spent = False
        self._released: set[Place] = set()
        self._beats = 0

    def age(self, elapsed_s: float) -> None:
        """Advance timers. A budget that is spent hands the site back, until half of it has returned."""
        shares = [0.0]
        for wire in self.wires.values():
            state, budget = wire.state, wire.output.writes_per_day
            state.held_s += elapsed_s
            state.since_write_s += elapsed_s
            if budget:
                state.writes_owed = max(state.writes_owed - budget * elapsed_s / DAY_S, 0.0)
                shares.append(state.writes_owed / (budget - 2))  # this tick's write, and the hand-back
        self.budget_spent = max(shares) > (0.5 if self.budget_spent else 1)

    def handover(self, task: Task, readings: Arrays, poll: Poll, elapsed_s: float) -> Handover | None:
        """Find out what the actuators have. None if all of them still have the last tick's commands."""
        lapsed = bool(self._watchdog) and elapsed_s > WATCHDOG_PERIODS * self._period_s
        foreign = ~self.driven | lapsed
        for place, wire in self.wires.items():
            output, words, last = wire.output, poll.get(place), wire.state.value
            dwellings, wire.held_back = [source.dwelling for source in wire.sources], False
            value = output.scaled(output.raw(words)) if isinstance(words, list) else math.nan
            if isinstance(words, list):  # a reboot, or the release after a crash, is a switch like any other
                wire.switched(value == 1)
            unchanged = last is not None and (not isinstance(words, list) or words == output.words(last))
            if unchanged and not foreign[dwellings].any():
                continue
            foreign[dwellings] = True
            measured = value_of(output.feedback, poll)[0] if output.feedback else math.nan
            if not math.isnan(measured):
                wire.actual = measured
            elif last is not None and unchanged:  # without a heartbeat, the plant ignores what the register holds
                wire.actual = math.nan if self._watchdog and (lapsed or wire.trouble) else last
            else:
                wire.found(value)
        return Handover(foreign, commands_held(task, self.wires.values(), readings)) if foreign.any() else None

    def drive(
        self, commands: Array, parts: Arrays, urgent: Array, poll: Poll, taken_over: Array | None = None
    ) -> Array:
        """Write what has changed. Returns which dwellings' outputs all hold their value.

        `taken_over` is the task's own idea of what the actuators have, for those that cannot be read.
        """
        self._released.clear()
        if urgent.any():  # one lost reply must not hold a cut-off back until the next tick
            self._bus.try_all_again()
        self.driven = np.ones(self._dwellings, bool)
        for place, wire in self.wires.items():
            dwellings, start = [source.dwelling for source in wire.sources], wire.actual
            if math.isnan(start) and taken_over is not None and not (wire.output.part or wire.output.map):
                start = wire.wanted(taken_over, parts)
            value = wanted = wire.wanted(commands, parts)
            if not urgent[dwellings].all():
                value = wire.restrained(wanted, start, self._period_s)
            if self._put(wire, value, poll.get(place)):
                wire.state.value = wire.actual = value
                wire.held_back = value != wanted
                wire.switched(value == 1)
            else:
                self.driven[dwellings], wire.actual = False, math.nan
        # The heartbeat vouches for the outputs: it stops if any that is on its device cannot be driven.
        if self._watchdog and not any(w.trouble for p, w in self.wires.items() if p.device == self._watchdog.device):
            self._beat()
        return self.driven

    def applied(self, task: Task, readings: Arrays, decided: Array) -> Array:
        """The commands that act on the plant from this tick on, whoever gave them. NaN where that is not known."""
        if self.driven.all() and not any(wire.held_back for wire in self.wires.values()):
            return decided
        held = commands_held(task, self.wires.values(), readings, decided)
        return np.where(np.isnan(held) & self.driven[:, None], decided, held)  # equipment that the site lacks

    def hand_back_for_good(self) -> list[str]:
        """On the way out there is no next tick, so this insists, whatever the budget. Returns what failed."""
        for _ in range(LAST_ATTEMPTS):
            self._bus.try_all_again()
            poll = self._bus.read(place for place in self.places if place not in self._released)
            self._bus.try_all_again()
            if not self.hand_back(poll, overdraft=math.inf):
                break
        return self.troubles

    def hand_back(self, poll: Poll, overdraft: float = 1) -> list[str]:
        """Write each release value once, so as not to fight whoever takes over. Returns what failed."""
        self.driven = np.zeros(self._dwellings, bool)
        for place, wire in self.wires.items():
            release, budget = wire.output.release, wire.output.writes_per_day
            if place in self._released or release is None or (budget and wire.state.writes_owed > budget + overdraft):
                continue
            if self._put(wire, release, poll.get(place)):
                self._released.add(place)
                wire.state.value = None
                wire.found(release)
                wire.switched(release == 1)
        return self.troubles

    @property
    def troubles(self) -> list[str]:
        return [f"{p.device} {p.table} {p.register}: {wire.trouble}" for p, wire in self.wires.items() if wire.trouble]

    def _put(self, wire: Wire, value: float, held: list[int] | BusError | None) -> bool:
        """Make the device hold a value. Comparing with what it holds now also mends a device that rebooted."""
        output, state = wire.output, wire.state
        expected = output.words(value)
        expiring = 0 < output.refresh_s <= state.since_write_s + self._period_s / 2
        trouble = ""
        if (held if output.readback else wire.sent) != expected or expiring:
            wire.sent = None
            was_silent = output.place.device in self._bus.silent
            try:
                put(self._bus, output, value)
                state.since_write_s, wire.sent = 0.0, expected
            except BusError as error:
                trouble = str(error)
            if not (was_silent and output.place.device in self._bus.silent):  # an outage wears nothing out
                state.writes, state.writes_owed = state.writes + 1, state.writes_owed + 1
        if trouble and not wire.trouble:
            log.warning("output %s %s %d: %s", *output.place[:3], trouble)
        wire.trouble = trouble
        return not trouble

    def _beat(self) -> None:
        assert self._watchdog
        self._beats += 1
        value = self._beats % 2 if self._watchdog.is_bit else 1 + self._beats % 32_767
        with contextlib.suppress(BusError):  # the bus has logged it, and the plant will take over
            self._bus.write(self._watchdog.place, self._watchdog.words(self._watchdog.scaled(value)))
