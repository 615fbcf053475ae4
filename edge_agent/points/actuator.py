"""One physical output: the commands that share it, what its actuator has, and its minimum times and rate."""

import math
from dataclasses import dataclass, field

import msgspec

from edge_agent.drivers.connections import Samples
from edge_agent.points.settings import Output
from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S


class ActuatorState(msgspec.Struct):
    """It is stored, so that a restart resets neither a minimum time nor a budget."""

    value: float | None = None  # the last command; None while the plant has control
    on: bool = False
    held_s: float = 7.0 * DAY_S  # since it last switched on or off
    since_write_s: float = 0.0
    writes_owed: float = 0.0  # against `writes_per_day`; it drains at that rate
    writes: int = 0


@dataclass(frozen=True)
class Source:
    """One dwelling's command, on its way to an output."""

    dwelling: int
    command: int
    output: Output

    def value(self, command: float, parts: Arrays) -> float:
        return self.output.value_for(float(parts[self.output.part][self.dwelling] if self.output.part else command))


@dataclass
class Actuator:
    output: Output
    low: float  # the range of the values that commands can give it
    high: float
    sources: list[Source] = field(default_factory=list)
    state: ActuatorState = field(default_factory=ActuatorState)
    sent: float | None = None  # the value of the last write, if that succeeded
    unconfirmed: float | None = None  # that of the last write, if it failed; the device may yet apply it
    actual: float = math.nan  # what the actuator has, as far as that is known
    held_back: bool = False  # in this tick, by a minimum time or the rate
    trouble: str = ""

    def wanted(self, commands: Array, parts: Arrays) -> float:
        """The highest of its sources, so a shared heat request is on while any dwelling asks."""
        return max(source.value(commands[source.dwelling, source.command], parts) for source in self.sources)

    def found(self, value: float) -> None:
        """Note a value that someone else set. A release value outside the commands' range says nothing about it."""
        unknown = value == self.output.release and not self.low <= value <= self.high
        self.actual = math.nan if unknown else value

    def holds(self, value: float, samples: Samples) -> bool:
        point = self.output.point
        if self.unconfirmed is not None and not _same(self.unconfirmed, value):
            return False
        sent = self.sent is not None and _same(self.sent, value)
        if not self.output.readback:
            return sent
        return point.holds(samples[point], value) and (sent or not point.reported)

    def switched(self, on: bool) -> None:
        if on != self.state.on:
            self.state.on, self.state.held_s = on, 0.0

    def restrained(self, wanted: float, start: float, period_s: float) -> float:
        """The value nearest to `wanted` that minimum times allow, and the rate limit from `start`."""
        output, state = self.output, self.state
        least_s = output.min_on_s if state.on else output.min_off_s
        if least_s and (wanted == 1) != state.on and state.held_s + period_s / 2 < least_s:
            return float(state.on)
        if output.max_change_per_s and math.isfinite(start):
            step = output.max_change_per_s * period_s
            return min(max(wanted, start - step), start + step)
        return wanted


def _same(first: float, second: float) -> bool:
    return first == second or (math.isnan(first) and math.isnan(second))
