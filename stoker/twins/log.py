"""A site's log as a twin takes it: a row for each tick, with the signals and then the commands applied from then on.

A value that is not known is NaN, and so is the whole row of a tick that is missing or must not be learned from.
"""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.tasks.task import Task

LEAST_STEPS, LEAST_REPLAYED_STEPS = 400, 32  # to fit a twin, and to replay in one
LONGEST_BRIDGE = 2  # ticks; a gap this short is filled in, so that it does not cost the history around it
FROZEN_TICKS, FROZEN_FACTOR = 20, 10  # see `_frozen`
STRETCHES, HELD_OUT_EVERY = 25, 5


class NoTwin(Exception):
    """The log does not support a twin. The message says why, in the user's terms."""


class Log:
    """Without the values that are implausible or frozen. Signals and commands together are its channels."""

    def __init__(self, task: type[Task], rows: Array, like: "Log | None" = None) -> None:
        """It takes its channels and their scales from `like`, if given. Raises NoTwin if too little is left."""
        self.values = values = np.array(rows, float)
        for column, signal in zip(values.T, task.signals, strict=False):
            column[(column < signal.low) | (column > signal.high)] = np.nan
            if signal.moved:
                column[_frozen(column)] = np.nan
        known = np.isfinite(values)
        optional = np.array([signal.optional for signal in task.signals] + [False] * len(task.commands))
        mostly_known = 2 * known.sum(axis=0) > known.any(axis=1).sum()
        self.present: Array = like.present if like else ~optional | mostly_known  # the channels that this site has
        self.measured = measured = known[:, self.present].all(axis=1)
        bridged, ticks = ~measured & (run_lengths(measured) <= LONGEST_BRIDGE), np.arange(len(values))
        # For each tick, how many in a row end with it.
        self.unbroken = ticks - np.maximum.accumulate(np.where(measured | bridged, -1, ticks))
        if (count := len(self.steps(4))) < (least := LEAST_REPLAYED_STEPS if like else LEAST_STEPS):
            raise NoTwin(f"the log has {count} usable ticks, and a twin needs {least}")
        for channel in np.flatnonzero(self.present):
            values[bridged, channel] = np.interp(ticks[bridged], ticks[measured], values[measured, channel])

        mean, spread = values[measured].mean(axis=0), values[measured].std(axis=0)
        self.varies: Array = like.varies if like else self.present & (spread > 1e-6 * np.abs(mean))
        self.mean: Array = like.mean if like else np.where(self.present, mean, 0)
        self.spread: Array = like.spread if like else np.where(self.varies, spread, 1)
        self.scaled = np.nan_to_num((values - self.mean) / self.spread * self.varies).astype(np.float32)
        self._sums = np.vstack([np.zeros_like(self.mean), self.scaled.cumsum(axis=0, dtype=float)])

    def steps(self, depth: int) -> Array:
        """The ticks that have `depth` of history, themselves included, and whose change to the next was measured."""
        return np.flatnonzero((self.unbroken[:-1] >= depth) & self.measured[:-1] & self.measured[1:])

    def changes(self, steps: Array, channels: Array) -> Array:
        return (self.scaled[steps + 1] - self.scaled[steps])[:, channels]

    def past(self, steps: Array, edges: Array, channels: Array) -> Array:
        """A row of `window_inputs` for each step. In a gap, the plant is taken to have stood as it did just after."""
        wanted, first = steps + 1 - edges[:, None], steps + 1 - self.unbroken[steps]
        padding = (first - wanted).clip(0)[..., None] * self.scaled[first][:, channels]
        return window_inputs(self._sums[:, channels][np.maximum(wanted, first)] - padding, edges)


def window_inputs(sums: Array, edges: Array) -> Array:
    """The present values, and then how each older window's mean differs from the one after it.

    `sums` are running sums at the windows' edges, as (edges, ..., channels). The result is (..., windows × channels).
    """
    means = ((sums[:-1] - sums[1:]).T / np.diff(edges)).T.astype(np.float32)
    means[1:] = means[1:] - means[:-1]
    return np.moveaxis(means, 0, -2).reshape(*means.shape[1:-1], -1)


def stretches(steps: Array) -> tuple[Array, Array]:
    """The number of each step's stretch of the log, and whether that stretch is held out of every fit."""
    stretch = np.arange(len(steps)) * STRETCHES // len(steps)
    return stretch, stretch % HELD_OUT_EVERY == HELD_OUT_EVERY // 2


def logged_row(task: type[Task], readings: Arrays, commands: Array, now: Moment) -> Array:
    """A simulated tick's row, for each agent."""
    given = readings | {"local_s": np.full((len(commands), 1), now.local_s)}
    extras = [given[name][:, 0] for name in task.twin_extras()]
    return np.column_stack([*(readings[signal.name] for signal in task.signals), commands, *extras])


def readings_of(task: type[Task], rows: Array) -> Arrays:
    return {signal.name: column for signal, column in zip(task.signals, rows.T, strict=False)}


def _run_starts(values: Array) -> Array:
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def run_lengths(values: Array) -> Array:
    """For each entry, the length of the run of equal values that it is in."""
    run = np.cumsum(_run_starts(values))
    return np.bincount(run)[run]


def _frozen(values: Array) -> Array:
    """Runs without a change that are far longer than nearly all others of this signal, from their second value on."""
    lengths, first = run_lengths(values), _run_starts(values)
    usual = np.quantile(lengths[first & np.isfinite(values)], 0.9) if np.isfinite(values).any() else 0
    return ~first & (lengths > max(FROZEN_TICKS, FROZEN_FACTOR * usual))
