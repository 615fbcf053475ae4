"""Turns a poll of the bus into readings. A value is never carried over: what was not read this tick is missing."""

import math

import numpy as np

from edge_agent.modbus.bus import BusError
from edge_agent.modbus.points import Input, Place
from edge_agent.site import Site, qualified
from stoker.arrays import Arrays

Poll = dict[Place, list[int] | BusError]


def value_of(point: Input, poll: Poll) -> tuple[float, str]:
    """The value, or NaN and why there is none."""
    if point.value is not None:
        return point.value, ""
    words = poll[point.place]
    return (math.nan, str(words)) if isinstance(words, BusError) else point.judge(words)


class Counter:
    """The growth of a register that wraps. It is unknown at first, after a gap, and when the counter was reset."""

    def __init__(self, point: Input) -> None:
        self._span = math.inf if point.type == "float32" else 2 ** (16 * point.place.words) * abs(point.scale)
        self._last, self._glitch = math.nan, False

    def growth(self, total: float) -> float:
        grown = total - self._last
        if grown < 0:
            grown += self._span
        sound = grown < self._span / 4
        # A fall to zero may be a glitch, and the way back from it must not count as growth.
        self._glitch = total == 0 and (self._glitch or grown >= self._span / 4)
        self._last = math.nan if self._glitch else total
        return round(grown, 9) if sound else math.nan


class Sensors:
    def __init__(self, site: Site) -> None:
        self._names = [signal.name for signal in site.model.signals]
        self._dwellings = list(site.dwellings.values())
        optional = [signal for signal in site.model.signals if signal.optional and not signal.intermittent]
        self._optional = {
            qualified(name, signal.name): dwelling.signals[signal.name]
            for name, dwelling in site.dwellings.items()
            for signal in optional
            if signal.name in dwelling.signals
        }
        points = {(i, name): point for i, d in enumerate(self._dwellings) for name, point in d.signals.items()}
        self._counters = {key: Counter(point) for key, point in points.items() if point.counter}
        self.counted = [name for _, name in self._counters]
        self.places = [point.place for point in points.values() if point.value is None]

    def readings(self, poll: Poll) -> Arrays:
        readings = {name: np.full(len(self._dwellings), np.nan) for name in self._names}
        for index, dwelling in enumerate(self._dwellings):
            for name, point in dwelling.signals.items():
                value = value_of(point, poll)[0]
                readings[name][index] = self._counters[index, name].growth(value) if point.counter else value
        return readings

    def failed(self, poll: Poll) -> dict[str, str]:
        """The optional signals that are wired and gave no value, and why."""
        return {name: why for name, point in self._optional.items() if (why := value_of(point, poll)[1])}
