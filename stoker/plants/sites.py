"""The base of plants that are a batch of separate sites. See docs/industrial.md for their equations."""

from abc import abstractmethod

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.plants import YEAR_START, Plant

TRAINING_TICKS, TEST_TICKS = 50 * 256 + 1, 3000


class Sites(Plant):
    """A site's parameters depend on its number alone, and its episodes on the seed. Site 0 of every 12 is unusual."""

    period_s = 0.1
    unsafe_commands = 0

    def __init__(self, agents: int, seed: int, test: bool) -> None:
        self.agents, self.ticks = agents, 0
        self._length = TEST_TICKS if test else TRAINING_TICKS
        self.random = np.random.default_rng([seed, test])
        self._traits = iter(np.array([np.random.default_rng([7, site]).random(32) for site in range(agents)]).T)

    def parameter(self, low: float, high: float, unusual: float | None = None) -> Array:
        values = low + (high - low) * next(self._traits)
        values[::12] = values[::12] if unusual is None else unusual
        return values

    def jump(self, values: Array, every_s: float, low: float, high: float) -> Array:
        """Each value is drawn anew, on average once in `every_s`."""
        chance = self.random.random(self.agents) * (every_s / self.period_s)
        return np.where(chance < 1, low + (high - low) * chance, values)

    @property
    def now(self) -> Moment:
        return Moment(YEAR_START.utc_s + self.ticks * self.period_s, YEAR_START.local_s + self.ticks * self.period_s)

    @property
    def steps_left(self) -> int:
        return self._length - self.ticks

    def step(self, commands: Array) -> None:
        self.unsafe_commands += int(np.count_nonzero(~self.advance(np.asarray(commands, float))))
        self.ticks += 1

    @abstractmethod
    def readings(self) -> Arrays: ...

    @abstractmethod
    def advance(self, commands: Array) -> Array:
        """One period. Returns for each site whether the command, and the state that it led to, were safe."""
