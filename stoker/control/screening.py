"""Decides which readings can be trusted. A reading is missing, implausible, frozen or good.

A reading is frozen when it has not changed although it should have. The task says how strongly each tick suggests
that (`Task.should_move`), and the signal how much of such time is enough (`Signal.frozen_s`). It is good again as
soon as it changes.
"""

from collections.abc import Iterable

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.control.state import State, stored
from stoker.tasks.task import Signal, Task

GOOD, MISSING, IMPLAUSIBLE, FROZEN = range(4)
FAULT_WORDS = ("", "missing", "implausible", "frozen")


class Screen(State):
    last: Array = stored("last_values")  # (agents, signals): the last plausible value
    stuck_s: Array = stored("stuck_s")  # for how long it should have moved, since it last did

    def __init__(self, signals: tuple[Signal, ...], agents: int, constants: Iterable[tuple[int, str]]) -> None:
        """`constants` are the agents and signals that are given as fixed values, and so are never frozen."""
        super().__init__(agents)
        self.last = np.full((agents, len(signals)), np.nan, order="F")
        self.stuck_s = np.zeros((agents, len(signals)), order="F")
        self._rows = {signal.name: row for row, signal in enumerate(signals)}
        self._low, self._high = np.array([[[s.low] for s in signals], [[s.high] for s in signals]], float)
        self._frozen_s = np.array([[signal.frozen_s] * agents for signal in signals], float)
        for agent, name in constants:
            self._frozen_s[self._rows[name], agent] = np.inf

    def plausible(self, readings: Arrays) -> tuple[Array, Array]:
        """The values as (signals, agents), with NaN outside their range; and their faults so far."""
        values = np.array([readings[name] for name in self._rows], float)
        in_range = (values >= self._low) & (values <= self._high)
        return np.where(in_range, values, np.nan), np.where(in_range, GOOD, IMPLAUSIBLE - np.isnan(values))

    def unfrozen(self, task: Task, values: Array, faults: Array, elapsed_s: float) -> tuple[Array, Array]:
        """The same without the values that are frozen. A gap neither clears a stuck sensor nor counts against it."""
        present = faults == GOOD
        changed = present & (values != self.last.T)
        counted_s = present * elapsed_s
        for name, weight in task.should_move(self.by_name(values), self.by_name(changed), elapsed_s).items():
            counted_s[self._rows[name]] *= weight
        stuck_s = np.where(changed, 0.0, self.stuck_s.T + counted_s)
        self.last, self.stuck_s = np.where(present, values, self.last.T).T, stuck_s.T
        frozen = present & (stuck_s >= self._frozen_s)
        return np.where(frozen, np.nan, values), np.where(frozen, FROZEN, faults)

    def by_name(self, rows: Array) -> Arrays:
        return dict(zip(self._rows, rows, strict=True))
