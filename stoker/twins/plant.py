"""Twins as a `Plant`, so that a task's own features, filter and cost run in them unchanged."""

from collections.abc import Sequence

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.control.tick import Control, Observation
from stoker.plants import YEAR_START
from stoker.tasks.task import Limits
from stoker.twins.twin import Twin

WARM_TICKS = 16


class Rollout:
    """Lanes of one twin, as (copies, members, starts). The copies of a lane meet the same disturbances.

    Each lane follows the log's usable steps from its start, over any gaps, and round again from the first.
    """

    def __init__(self, twin: Twin, starts: Array, copies: int, ticks: int) -> None:
        """`starts` are (members, starts), and index `twin.steps`."""
        self._twin, self._depth, self._tick = twin, twin.edges[-1], 0
        self._places = (starts + np.arange(ticks + 1)[:, None, None]) % len(twin.steps)
        self._members, self._signals = np.arange(twin.members)[:, None], len(twin.task.signals)
        past = twin.scaled[twin.steps[starts] + np.arange(1 - self._depth, 0)[:, None, None]]
        self._sums = np.zeros((self._depth + ticks, copies, *past.shape[1:]), np.float32)
        self._sums[1 : self._depth] = past.cumsum(axis=0)[:, None]
        self._logged = twin.scaled[twin.steps[self._places]]
        self.scaled = np.repeat(self._logged[0][None], copies, axis=0)
        self._absent = np.where(twin.log.present, 0, np.nan)

    @property
    def values(self) -> Array:
        """The present signals, and the commands that the log has for this tick: (lanes, channels)."""
        twin = self._twin
        return (self.scaled * twin.spread + (twin.mean + self._absent)).reshape(-1, len(twin.mean))

    def step(self, commands: Array, disturbed: bool = True) -> None:
        twin, now, signals = self._twin, self._depth + self._tick, self._signals
        scaled_commands = (commands - twin.mean[signals:]) / twin.spread[signals:]
        self.scaled[..., signals:] = scaled_commands.reshape(*self.scaled.shape[:-1], -1)
        self._sums[now] = self._sums[now - 1] + self.scaled
        moved = self.scaled[..., twin.moved] + twin.predict(self._sums[now - twin.edges])
        if disturbed:
            moved += twin.disturbances[self._members, self._places[self._tick]]
        self._tick += 1
        self.scaled[:] = self._logged[self._tick]
        self.scaled[..., twin.moved] = np.minimum(np.maximum(moved, twin.low), twin.high)


class TwinPlant:
    """Its agents are (twins, copies, members, starts). `control` is the task's tick, warmed up on the log."""

    unsafe_commands = 0  # a twin has no limits of its own to judge by

    def __init__(
        self, twins: Sequence[Twin], starts: Sequence[Array], copies: int, ticks: int, limits: Limits | None
    ) -> None:
        self._task, self._ticks, self._length = twins[0].task, 0, WARM_TICKS + ticks
        self._rollouts = [Rollout(twin, own, copies, self._length) for twin, own in zip(twins, starts, strict=True)]
        self.agents = len(twins) * copies * starts[0].size
        self.control = Control(self._task(self.agents, limits))
        for _ in range(WARM_TICKS):
            self.follow_log()

    def follow_log(self) -> Observation:
        """One tick in which the logged commands act."""
        logged, observation = (
            self.values()[:, len(self._task.signals) :],
            self.control.perceive(self.readings(), self.now),
        )
        self.control.task.filter(observation.readings, logged)
        self.control.task.applied(logged)
        self.step(logged)
        return observation

    @property
    def now(self) -> Moment:
        passed_s = self._ticks * self._task.period_s
        return Moment(YEAR_START.utc_s + passed_s, YEAR_START.local_s + passed_s)

    @property
    def steps_left(self) -> int:
        return self._length - self._ticks

    def values(self) -> Array:
        return np.concatenate([rollout.values for rollout in self._rollouts])

    def readings(self) -> Arrays:
        return {signal.name: column for signal, column in zip(self._task.signals, self.values().T, strict=False)}

    def step(self, commands: Array) -> None:
        for rollout, own in zip(
            self._rollouts, commands.reshape(len(self._rollouts), -1, commands.shape[1]), strict=True
        ):
            rollout.step(own)
        self._ticks += 1
