"""The base of tasks that have a cost and a classical controller: the industrial ones, and users' own."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.tasks.arithmetic import within
from stoker.tasks.task import Handover, Limits, Rule, Span, Task, Tuning


class Process(Task):
    """A subclass gives `name`, `period_s`, `signals`, `commands`, `plant`, `cost` and `classical`.

    The filter projects a proposal onto the commands' ranges, then their rates, and last the state's `bounds`.
    A user's subclass keeps what it remembers in `memory`, as arrays with a row for each agent.
    """

    max_step: ClassVar[tuple[float, ...]] = ()  # of each command in a tick; by default no limit
    safe: ClassVar[tuple[float, ...]] = ()  # commands for when even `classical` has no input; by default the lowest
    smoothing: ClassVar[float] = 0.0  # the share of the last command that the policy's next one keeps
    hidden = (32, 32)
    learner, twin_learner = "", "stoker.learning.twin_learner:TwinLearner"
    refinement = 0.02
    tuning: ClassVar[Tuning] = {
        "gamma": 0.95,
        "lam": 0.93,
        "rate": 0.004,
        "critic_rate": 0.008,
        "stride": 4,
        "hindsight": 0.1,
        "outlier": 0.1,
        "bound": 0.5,
        "clip": 0.3,
        "mu": 0.0,
        "entropy": 0.0,
        "off_policy": {
            "rate": 0.004,
            "actor_rate": 0.0003,
            "updates": 48,
            "steps": 8,
            "follow": 0.05,
            "scale": 0.05,
            "temperature": 0.0005,
        },
    }
    rules = (
        Rule("a state limit holds the command back", urgent=True),
        Rule("the command may not change faster", intervention=False),
        Rule("the proposed command is not a number"),
    )

    def __init_subclass__(cls) -> None:
        if "signals" in vars(cls) and "features" not in vars(cls):  # by default the policy sees the readings
            cls.features = tuple(Span(s.name, s.low, s.high) for s in cls.signals if not s.optional)

    def __init__(self, agents: int = 1, limits: Limits | None = None) -> None:
        super().__init__(agents, limits)
        self.low, self.high = np.array([(span.low, span.high) for span in self.commands], float).T
        self._safe = np.array(self.safe, float) if self.safe else self.low
        self._max_step = np.array(self.max_step or np.inf)
        self.memory: Arrays = {"last": np.tile(self._safe, (agents, 1))}
        self.memory["change"] = np.zeros_like(self.last)

    @property
    def last(self) -> Array:
        """The commands that acted in the last period."""
        return self.memory["last"]

    @property
    def change(self) -> Array:
        """How those differed from the ones before."""
        return self.memory["change"]

    @abstractmethod
    def cost(self, readings: Arrays) -> Array:
        """Of the period that ended; never negative, and about 1 when things go badly. `last` acted in it."""

    @abstractmethod
    def classical(self, readings: Arrays) -> Array:
        """The tuned classical controller: (agents, commands). NaN, where it lacks a reading, gives `safe`."""

    def bounds(self, readings: Arrays) -> tuple[Array, Array]:
        """The lowest and highest commands that keep the state within its limits. NaN is no bound."""
        return self.low, self.high

    def actuators(self, readings: Arrays, held: Array, elapsed_s: float) -> Array:
        """What the actuators have, from the outputs as read (`held`) and from the readings. NaN where unknown."""
        return held

    def observe(self, readings: Arrays, now: Moment, elapsed_s: float) -> list[Array]:
        return [readings[span.name] for span in self.features]

    def reward(self, readings: Arrays) -> Array:
        return -self.cost(readings)

    def command(self, action: Array) -> Array:
        if self.choices:  # the command is the number of the choice
            return action[:, None].astype(float)
        return self.smoothed(self.low + (within(action, -1, 1) + 1) / 2 * (self.high - self.low))

    def smoothed(self, wanted: Array) -> Array:
        return wanted + self.smoothing * (self.last - wanted)

    def fallback(self, readings: Arrays, now: Moment) -> Array:
        commands = np.asarray(self.classical(readings), float).reshape(self.agents, -1)
        return np.where(np.isnan(commands), self._safe, commands)

    def filter(self, readings: Arrays, proposed: Array) -> tuple[Array, Array]:
        last, broken = self.last, np.isnan(proposed)
        ranged = within(np.where(broken, self._safe, proposed), self.low, self.high)
        paced = within(ranged, last - self._max_step, last + self._max_step)
        bounded = within(within(paced, *self.bounds(readings)), self.low, self.high)
        commands = self.whole(bounded)
        self.memory["last"], self.memory["change"] = commands, commands - last
        rule = np.where((paced != ranged).any(axis=1), 1, -1)
        rule[broken.any(axis=1)] = 2
        rule[(bounded != paced).any(axis=1)] = 0
        return commands, rule

    def applied(self, commands: Array) -> None:
        self._correct(np.where(np.isnan(commands), self.last - self.change, commands))

    def take_over(self, readings: Arrays, handover: Handover, elapsed_s: float) -> Array:
        found = self.actuators(readings, handover.held, elapsed_s)
        known = handover.which[:, None] & ~np.isnan(found)
        self._correct(np.where(known, within(found, self.low, self.high), self.last))
        return np.where(known, self.last, np.nan)

    def _correct(self, last: Array) -> None:
        self.memory["last"], self.memory["change"] = last, self.change + (last - self.last)

    def arrays(self) -> Arrays:
        return super().arrays() | self.memory

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        self.memory |= {name: arrays[name] for name in self.memory.keys() & arrays.keys()}

    def whole(self, commands: Array) -> Array:
        """Round the commands that only take whole numbers."""
        return commands.round() if self.choices else commands
