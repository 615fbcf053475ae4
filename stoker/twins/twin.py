"""One plant's twin: its fitted dynamics, and its logged disturbances to replay.

1. The task says which signals its commands move. The twin predicts those, and replays the others from the log.
2. It sees the past as means over windows that grow longer with age. How far back it looks is chosen from the log.
3. What it failed to predict in each logged tick is the plant's disturbance then. A rollout adds that back, so it
   repeats the log under the logged commands, and meets the site's real disturbances under any others.
4. One stretch in five is held out of the fit, to check the twin on.
"""

import numpy as np

from stoker.arrays import Array
from stoker.tasks.task import Task
from stoker.twins.dynamics import fit_dynamics, ridge
from stoker.twins.log import Log

EDGES = np.array([0, 1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 64, 96, 144])  # of the windows, in ticks before the present
LEAST_STEPS = 400
HELD_OUT_EVERY, STRETCHES = 5, 25
SPARE_WINDOWS = 2  # beyond what a linear model needs: a dead time that varies reaches further back
LEAST_INPUT_SPREAD = 0.05
MARGIN = 1.0  # standard deviations by which a state may leave the range of the log


class NoTwin(Exception):
    """The log does not support a twin that can be trusted. The message says why, in the user's terms."""


class Twin:
    """Values are scaled to a mean of 0 and a spread of 1 over the log."""

    def __init__(self, task: type[Task], log: Log, members: int, random: np.random.Generator) -> None:
        """Raises NoTwin if the log is too short."""
        self.task, self.log, self.members = task, log, members
        if (count := len(log.steps(EDGES[2]))) < LEAST_STEPS:
            raise NoTwin(f"the log has {count} usable ticks, and a twin needs {LEAST_STEPS}")
        measured = log.values[log.measured]
        self.mean, self.spread = measured.mean(axis=0), measured.std(axis=0)
        varies = log.present & (self.spread > 1e-9 * np.abs(self.mean))
        self.mean, self.spread = np.where(log.present, self.mean, 0), np.where(varies, self.spread, 1)
        self.scaled = np.nan_to_num((log.values - self.mean) / self.spread * varies).astype(np.float32)
        self.moved = np.flatnonzero([signal.moved for signal in task.signals] & varies[: len(task.signals)])
        self.varies = varies
        self._sums = np.vstack([np.zeros_like(self.mean), self.scaled.cumsum(axis=0, dtype=float)])
        self._changes = np.diff(self.scaled[:, self.moved], axis=0)

        self.edges = self._choose_edges()
        self.steps = log.steps(self.edges[-1])
        inputs, changes = self._logged_inputs(self.steps, self.edges), self._changes[self.steps]
        self._input_gain = 1 / (inputs.std(axis=0) + LEAST_INPUT_SPREAD)
        self._change_spread = changes.std(axis=0) + 1e-6
        inputs *= self._input_gain
        stretch = self._stretches(self.steps)
        self.held_out = stretch % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
        rows = np.array([_resampled(stretch, self.held_out, random) for _ in range(members)])
        self._dynamics = fit_dynamics(inputs, changes / self._change_spread, rows, len(self.mean), random)
        self.disturbances = changes - self._dynamics(inputs) * self._change_spread  # (members, steps, moved)
        states = self.scaled[log.measured][:, self.moved]
        ranges = np.array([(signal.low, signal.high) for signal in task.signals]).T[:, self.moved]
        low, high = (ranges - self.mean[self.moved]) / self.spread[self.moved]
        self.low = np.maximum(states.min(axis=0) - MARGIN, low + 1e-4)
        self.high = np.minimum(states.max(axis=0) + MARGIN, high - 1e-4)

    def predict(self, sums: Array) -> Array:
        """The change of each moved signal, from running sums at the windows' edges: (edges, ..., channels)."""
        return self._dynamics(_inputs(sums, self.edges) * self._input_gain) * self._change_spread

    def _logged_inputs(self, steps: Array, edges: Array) -> Array:
        return _inputs(self._sums[steps + 1 - edges[:, None]], edges)

    def _stretches(self, steps: Array) -> Array:
        return np.arange(len(steps)) * STRETCHES // len(steps)

    def _choose_edges(self) -> Array:
        """The shortest past with which a linear model predicts the held-out stretches about as well as with any."""
        most = len(self.log.steps(EDGES[2]))
        longest = EDGES[[len(self.log.steps(depth)) >= 0.7 * most for depth in EDGES]]
        steps = self.log.steps(longest[-1])
        inputs, changes = self._logged_inputs(steps, longest), self._changes[steps]
        inputs /= inputs.std(axis=0) + 0.1
        held_out = self._stretches(steps) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
        errors = []
        for windows in range(2, len(longest)):
            x = inputs[:, : windows * len(self.mean)]
            missed = x[held_out] @ ridge(x[~held_out], changes[~held_out]) - changes[held_out]
            errors.append(np.sqrt(np.mean(missed**2, axis=0)) + 0.01 * changes.std(axis=0))
        enough = (np.array(errors) <= 1.01 * np.min(errors, axis=0)).argmax(axis=0).max()
        return longest[: enough + 3 + SPARE_WINDOWS]


def _inputs(sums: Array, edges: Array) -> Array:
    """The present values, and then how each window's mean differs from the one after it."""
    means = ((sums[:-1] - sums[1:]).T / np.diff(edges)).T.astype(np.float32)
    means[1:] = means[1:] - means[:-1]
    return np.moveaxis(means, 0, -2).reshape(*means.shape[1:-1], -1)


def _resampled(stretch: Array, held_out: Array, random: np.random.Generator) -> Array:
    """Rows for one member, which weighs the stretches in its own way (Rubin's Bayesian bootstrap)."""
    weight = random.exponential(size=STRETCHES)[stretch] * ~held_out
    return random.choice(len(stretch), min(2 * len(stretch), 8000), p=weight / weight.sum())
