"""Turns samples into readings. A value is never carried over: what has no sample in this tick is missing."""

import math

import numpy as np

from edge_agent.drivers.connections import Samples
from edge_agent.points.settings import Dwelling, points_of, qualified
from stoker.arrays import Arrays
from stoker.tasks.task import Model


class Counter:
    """The growth of a total that wraps. It is unknown at first, after a gap, and when the counter was reset."""

    def __init__(self, wraps_at: float) -> None:
        self._span = wraps_at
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
    def __init__(self, model: type[Model], dwellings: dict[str, Dwelling]) -> None:
        self._names, self._dwellings = [signal.name for signal in model.signals], len(dwellings)
        self._inputs = {
            (index, name): each
            for index, dwelling in enumerate(dwellings.values())
            for name, each in dwelling.signals.items()
        }
        self._optional = {
            qualified(name, signal.name): dwelling.signals[signal.name]
            for name, dwelling in dwellings.items()
            for signal in model.signals
            if signal.optional and not signal.intermittent and signal.name in dwelling.signals
        }
        self._counters = {
            key: Counter(each.point.wraps_at) for key, each in self._inputs.items() if each.counter and each.point
        }
        self.points = points_of(*self._inputs.values())

    def readings(self, samples: Samples) -> Arrays:
        readings = {name: np.full(self._dwellings, np.nan) for name in self._names}
        for (index, name), each in self._inputs.items():
            value = each.sample(samples).value
            readings[name][index] = self._counters[index, name].growth(value) if each.counter else value
        return readings

    def failed(self, samples: Samples) -> dict[str, str]:
        """The optional signals that are wired and gave no value, and why."""
        return {name: fault for name, each in self._optional.items() if (fault := each.sample(samples).fault)}
