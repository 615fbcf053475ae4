"""Twins as a `Plant`, so that a task's own features, filter and cost run in them unchanged."""

from collections.abc import Sequence

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.control.tick import Control, Observation
from stoker.plants import YEAR_START
from stoker.twins.log import readings_of
from stoker.twins.twin import Twin

WARM_TICKS = 16


def even_starts(twin: Twin, count: int) -> Array:
    """So many starts for each member, spread over the whole log."""
    lanes = twin.members * count
    return (np.arange(lanes) * len(twin.steps) // lanes).reshape(count, twin.members).T


class Rollout:
    """Lanes of one twin, as (copies, members, starts). The copies of a lane meet the same disturbances.

    Each lane follows the log's usable steps from its start, over any gaps, and round again from the first.
    """

    def __init__(self, twin: Twin, starts: Array, copies: int, ticks: int) -> None:
        """`starts` are (members, starts), and index `twin.steps`."""
        log, self._structure = twin.log, twin.structure
        self._twin, self._depth, self._tick = twin, self._structure.edges[-1], 0
        places = (starts + np.arange(ticks + 1)[:, None, None]) % len(twin.steps)
        self._logged = log.scaled[twin.steps[places]]
        self._disturbances = twin.disturbances[np.arange(twin.members)[:, None], places]
        past = log.scaled[twin.steps[starts] + np.arange(1 - self._depth, 0)[:, None, None]][
            ..., self._structure.inputs
        ]
        self._sums = np.zeros((self._depth + ticks, copies, *past.shape[1:]), np.float32)
        self._sums[1 : self._depth] = past.cumsum(axis=0)[:, None]
        self._signals, self._mean = len(twin.task.signals), np.where(log.present, log.mean, np.nan)
        self.scaled = np.repeat(self._logged[0][None], copies, axis=0)

    @property
    def values(self) -> Array:
        """The present signals, and the commands that the log has for this tick: (lanes, channels)."""
        return (self.scaled * self._twin.log.spread + self._mean).reshape(-1, len(self._mean))

    def step(self, commands: Array, disturbed: bool = True) -> None:
        twin, structure, now, signals = self._twin, self._structure, self._depth + self._tick, self._signals
        scaled_commands = (commands - self._mean[signals:]) / twin.log.spread[signals:]
        self.scaled[..., signals:] = scaled_commands.reshape(*self.scaled.shape[:-1], -1)
        self._sums[now] = self._sums[now - 1] + self.scaled[..., structure.inputs]
        moved = self.scaled[..., structure.moved] + twin.predict(self._sums[now - structure.edges])
        if disturbed:
            moved += self._disturbances[self._tick]
        self._tick += 1
        self.scaled[:] = self._logged[self._tick]
        self.scaled[..., structure.moved] = np.minimum(np.maximum(moved, twin.low), twin.high)


class TwinPlant:
    """Its agents are (twins, copies, members, starts). `control` is the task's tick, warmed up on the log."""

    unsafe_commands = 0  # a twin has no limits of its own to judge by

    def __init__(self, twins: Sequence[Twin], starts: Sequence[Array], copies: int, ticks: int) -> None:
        self._task, self._ticks, self._length = twins[0].task, 0, WARM_TICKS + ticks
        self._rollouts = [Rollout(twin, own, copies, self._length) for twin, own in zip(twins, starts, strict=True)]
        self.agents = len(twins) * copies * starts[0].size
        self.control = Control(self._task(self.agents, twins[0].limits))
        for _ in range(WARM_TICKS):
            self.follow_log(self.control.perceive(self.readings(), self.now))

    @property
    def now(self) -> Moment:
        passed_s = self._ticks * self._task.period_s
        return Moment(YEAR_START.utc_s + passed_s, YEAR_START.local_s + passed_s)

    @property
    def steps_left(self) -> int:
        return self._length - self._ticks

    def readings(self) -> Arrays:
        return readings_of(self._task, self._values())

    def step(self, commands: Array) -> None:
        by_twin = commands.reshape(len(self._rollouts), -1, commands.shape[1])
        for rollout, own in zip(self._rollouts, by_twin, strict=True):
            rollout.step(own)
        self._ticks += 1

    @property
    def logged_commands(self) -> Array:
        return self._values()[:, len(self._task.signals) :]

    def follow_log(self, observation: Observation) -> None:
        """End this tick with the logged commands."""
        logged = self.logged_commands
        self.control.task.filter(observation.readings, logged)
        self.control.task.applied(logged)
        self.step(logged)

    def _values(self) -> Array:
        return np.concatenate([rollout.values for rollout in self._rollouts])
