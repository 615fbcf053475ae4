"""One flat's log, as its twin takes it."""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array
from stoker.clock import DAY_S
from stoker.tasks.tank.base import SIGNALS, Tank
from stoker.twins.log import NoTwin, run_lengths

DAY_TICKS = int(DAY_S / Tank.period_s)
LEAST_DAYS, MOST_DAYS = 5, 56  # of a longer log, the latest are used
WHOLE_DAY = 0.9  # of its ticks
METERED = 0.8  # of the ticks must have `drawn_l`
USUAL_OCCUPANTS = 2
FROZEN_TICKS = DAY_TICKS  # even an idle tank cools by more than a coarse sensor's step in a day


@dataclass(frozen=True)
class FlatLog:
    """Arrays have an entry for each tick of whole local days. What is not known is NaN."""

    sensors_c: Array  # (ticks, 3): top, lower and supply
    drawn_l: Array  # since the tick before; all NaN without a flow meter
    charge: Array  # from this tick on
    occupants: int
    first_day: int  # counted from a Monday, as `Moment.local_s` is

    @classmethod
    def of(cls, rows: Array, local_s: Array) -> "FlatLog":
        """`rows` have the task's signals and then its command. Raises NoTwin if too few days are whole."""
        rows, local_s = rows[np.isfinite(local_s)], local_s[np.isfinite(local_s)]
        ticks = np.round(local_s / Tank.period_s).astype(int)
        end_day = ticks.max(initial=0) // DAY_TICKS + 1
        first_day = max(ticks.min(initial=ticks.max(initial=0)) // DAY_TICKS, end_day - MOST_DAYS)
        values = np.full(((end_day - first_day) * DAY_TICKS, rows.shape[1]), np.nan)
        kept = ticks >= first_day * DAY_TICKS
        values[ticks[kept] - first_day * DAY_TICKS] = rows[kept]
        for column, signal in zip(values.T, SIGNALS, strict=False):
            column[(column < signal.low) | (column > signal.high)] = np.nan
        for column in values.T[:2]:
            known = np.flatnonzero(np.isfinite(column))  # a gap does not end a run
            column[known[run_lengths(column[known]) >= FROZEN_TICKS]] = np.nan
        sensors_c, (drawn_l, occupants, charge) = values[:, :3], values[:, 3:].T
        seen = np.isfinite(sensors_c).all(axis=1)
        if np.isfinite(drawn_l[seen]).sum() < METERED * seen.sum() or not np.nansum(drawn_l) > 0:
            drawn_l[:] = np.nan
        people = np.nanmedian(occupants) if np.isfinite(occupants).any() else USUAL_OCCUPANTS
        charge[~np.isin(charge, (0, 1, 2, 3))] = np.nan
        log = cls(np.ascontiguousarray(sensors_c), drawn_l.copy(), charge.copy(), max(round(people), 1), int(first_day))
        if (days := len(log.whole_days)) < LEAST_DAYS:
            raise NoTwin(f"the log has {days} whole days with all three temperatures, and a twin needs {LEAST_DAYS}")
        return log

    @property
    def whole_days(self) -> Array:
        """Their places in the log."""
        seen = np.isfinite(self.sensors_c).all(axis=1).reshape(-1, DAY_TICKS)
        return np.flatnonzero(seen.mean(axis=1) >= WHOLE_DAY)

    @property
    def metered(self) -> bool:
        return bool(np.isfinite(self.drawn_l).any())

    def noise_and_step_k(self) -> tuple[float, float]:
        """Of the top sensor, which mostly stands still."""
        changes_k = np.diff(self.sensors_c[:, 0])
        sizes_k, bends_k = np.abs(changes_k[np.isfinite(changes_k)]), np.abs(np.diff(changes_k))
        noise_k = float(np.nanmedian(bends_k)) / 1.65  # the median bend of white noise
        smallest_k = float(np.quantile(sizes_k[sizes_k > 0], 0.05))
        return noise_k, smallest_k if np.mean(sizes_k == 0) > 0.2 else 0.0
