"""Drives a site's outputs: combined over dwellings, held to minimum times and rates, written on change, read back."""

import contextlib
import logging
import math
from dataclasses import dataclass, field

import msgspec
import numpy as np

from edge_agent.modbus.bus import Bus, BusError
from edge_agent.modbus.points import Output, Place
from edge_agent.modbus.sensors import Poll
from edge_agent.site import Site
from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S

log = logging.getLogger(__name__)

LAST_ATTEMPTS = 3


def put(bus: Bus, output: Output, value: float) -> None:
    """Write a value and read it back: some devices acknowledge writes that they drop."""
    bus.write(output.place, output.words(value, output.write_word_order))
    if output.readback and (held := bus.read([output.place])[output.place]) != output.words(value):
        raise held if isinstance(held, BusError) else BusError("the device did not keep the value")


class OutputState(msgspec.Struct):
    """It is stored, so that a restart resets neither a minimum time nor a budget."""

    value: float | None = None  # the last command; None while the plant has control
    on: bool = False
    held_s: float = 7.0 * DAY_S  # since it last switched on or off
    since_write_s: float = 0.0
    writes_owed: float = 0.0  # against `writes_per_day`; it drains at that rate
    writes: int = 0


@dataclass
class Wire:
    """One physical output, and the commands that share it: (dwelling, command, output)."""

    output: Output
    sources: list[tuple[int, int, Output]] = field(default_factory=list)
    state: OutputState = field(default_factory=OutputState)
    sent: list[int] | None = None
    trouble: str = ""

    def wanted(self, commands: Array, parts: Arrays) -> float:
        """The highest of its sources, so a shared heat request is on while any dwelling asks."""
        values = []
        for dwelling, command, output in self.sources:
            value = float(parts[output.part][dwelling] if output.part else commands[dwelling, command])
            values.append(output.map[round(value)] if output.map else value)
        return max(values)

    def restrained(self, wanted: float, actual: float | None, period_s: float) -> float:
        """The value nearest to `wanted` that minimum times and the rate limit allow."""
        output, state = self.output, self.state
        least_s = output.min_on_s if state.on else output.min_off_s
        if least_s and (wanted == 1) != state.on and state.held_s + period_s / 2 < least_s:
            return float(state.on)
        start = actual if state.value is None and actual != output.release else state.value
        if output.max_change_per_s and start is not None and math.isfinite(start):
            step = output.max_change_per_s * period_s
            return min(max(wanted, start - step), start + step)
        return wanted


class Outputs:
    def __init__(self, site: Site, bus: Bus) -> None:
        self._bus, self._watchdog, self._period_s = bus, site.watchdog, site.task.period_s
        self._dwellings = len(site.dwellings)
        self.wires: dict[Place, Wire] = {}
        for index, dwelling in enumerate(site.dwellings.values()):
            for column, span in enumerate(site.task.commands):
                for output in dwelling.commands.get(span.name, ()):
                    self.wires.setdefault(output.place, Wire(output)).sources.append((index, column, output))
        self.places = [place for place, wire in self.wires.items() if wire.output.readback]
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

    def drive(self, commands: Array, parts: Arrays, urgent: Array, poll: Poll) -> Array:
        """Write what has changed. Returns which dwellings' outputs all hold their value."""
        self._released.clear()
        if urgent.any():  # one lost reply must not hold a cut-off back until the next tick
            self._bus.try_all_again()
        reached = np.ones(self._dwellings, bool)
        for place, wire in self.wires.items():
            words = poll.get(place)
            actual = wire.output.scaled(wire.output.raw(words)) if isinstance(words, list) else None
            if actual is not None:  # a reboot, or the release after a crash, is a switch like any other
                self._switched(wire.state, actual == 1)
            dwellings = [source[0] for source in wire.sources]
            value = wire.wanted(commands, parts)
            if not urgent[dwellings].all():
                value = wire.restrained(value, actual, self._period_s)
            if self._put(wire, value, words):
                wire.state.value = value
                self._switched(wire.state, value == 1)
            else:
                reached[dwellings] = False
        # The heartbeat vouches for the outputs: it stops if any that is on its device cannot be driven.
        if self._watchdog and not any(w.trouble for p, w in self.wires.items() if p.device == self._watchdog.device):
            self._beat()
        return reached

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
        for place, wire in self.wires.items():
            release, budget = wire.output.release, wire.output.writes_per_day
            if place in self._released or release is None or (budget and wire.state.writes_owed > budget + overdraft):
                continue
            if self._put(wire, release, poll.get(place)):
                self._released.add(place)
                wire.state.value = None
                self._switched(wire.state, release == 1)
        return self.troubles

    @property
    def troubles(self) -> list[str]:
        return [f"{p.device} {p.table} {p.register}: {wire.trouble}" for p, wire in self.wires.items() if wire.trouble]

    @staticmethod
    def _switched(state: OutputState, on: bool) -> None:
        if on != state.on:
            state.on, state.held_s = on, 0.0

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
