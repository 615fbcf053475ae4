"""A site's log as a twin takes it: a row for each tick, with the signals and then the commands applied from then on.

A value that is not known is NaN, and so is the whole row of a tick that is missing or must not be learned from.
"""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array
from stoker.tasks.task import Task

LONGEST_BRIDGE = 2  # ticks; a gap this short is filled in, so that it does not cost the history around it
FROZEN_TICKS, FROZEN_FACTOR = 20, 10  # see `_frozen`


@dataclass(frozen=True)
class Log:
    values: Array  # (ticks, channels)
    present: Array  # the channels that this site has
    measured: Array  # the ticks in which all of those were known
    unbroken: Array  # for each tick, how many in a row end with it, counting those that were bridged

    @classmethod
    def screened(cls, task: type[Task], rows: Array) -> "Log":
        """Without the values that are implausible or frozen."""
        values = np.array(rows, float)
        for column, signal in zip(values.T, task.signals, strict=False):
            column[(column < signal.low) | (column > signal.high)] = np.nan
            if signal.moved:
                column[_frozen(column)] = np.nan
        known = np.isfinite(values)
        optional = [signal.optional for signal in task.signals] + [False] * len(task.commands)
        present = ~np.array(optional) | (2 * known.sum(axis=0) > known.any(axis=1).sum())
        measured = known[:, present].all(axis=1)
        bridged = ~measured & (_run_lengths(measured) <= LONGEST_BRIDGE) & measured.any()
        ticks = np.arange(len(values))
        for channel in np.flatnonzero(present) if bridged.any() else ():
            values[bridged, channel] = np.interp(ticks[bridged], ticks[measured], values[measured, channel])
        last_break = np.maximum.accumulate(np.where(measured | bridged, -1, ticks))
        return cls(values, present, measured, ticks - last_break)

    def steps(self, depth: int) -> Array:
        """The ticks that have `depth` of history, themselves included, and whose change to the next was measured."""
        return np.flatnonzero((self.unbroken[:-1] >= depth) & self.measured[:-1] & self.measured[1:])


def _run_lengths(values: Array) -> Array:
    """For each entry, the length of the run of equal values that it is in."""
    run = np.cumsum(np.append(False, values[1:] != values[:-1]))[: len(values)]
    return np.bincount(run)[run]


def _frozen(values: Array) -> Array:
    """Runs without a change that are far longer than nearly all others of this signal, from their second value on."""
    lengths = _run_lengths(values)
    first = np.append(True, values[1:] != values[:-1])[: len(values)]
    usual = np.quantile(lengths[first & np.isfinite(values)], 0.9) if np.isfinite(values).any() else 0
    return ~first & (lengths > max(FROZEN_TICKS, FROZEN_FACTOR * usual))
