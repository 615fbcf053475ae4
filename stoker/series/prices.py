"""Day-ahead prices, such as ENTSO-E's exports: hourly or quarter-hourly, and negative too."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stoker.arrays import Array
from stoker.errors import InputError
from stoker.series.table import Reading, Series, TimeTable

_PER_KWH = {r"mwh": 0.001, r"(ct|cents?|\bc|\bp|öre|øre)\W*(per\W*)?kwh": 0.01, r"kwh": 1.0}


@dataclass(frozen=True)
class Prices:
    source: str
    series: Series  # for a kWh

    @property
    def holds_s(self) -> Array:
        """How long each price holds: as long as its nearest neighbour is away, and an hour at most."""
        gaps = np.diff(self.series.utc_s, prepend=-np.inf, append=np.inf)
        return np.minimum(np.minimum(gaps[:-1], gaps[1:]), 3600)

    def at(self, utc_s: Array) -> Array:
        """NaN where no price holds."""
        times = self.series.utc_s
        rows = np.searchsorted(times, utc_s, "right") - 1
        return np.where((rows >= 0) & (utc_s - times[rows] < self.holds_s[rows]), self.series.values[rows], np.nan)

    def rows_on_wall_clock(self, wall_s: Array) -> Array:
        """The row whose price holds at each local time. Raises InputError where none does.

        Simulated days all have 24 hours, so a price also holds through the hour that the clocks skip after it.
        """
        series, offsets = self.series, self.series.wall_s - self.series.utc_s
        # Without a zone, the clocks may have changed after any row.
        skipped_s = np.diff(offsets, append=offsets[-1]).clip(0) if series.zoned else 3600
        rows = (np.searchsorted(np.maximum.accumulate(series.wall_s), wall_s, "right") - 1).clip(0)
        if (gaps := wall_s - series.wall_s[rows] >= (self.holds_s + skipped_s)[rows]).any():
            raise InputError(f"{self.source}: prices are missing on {np.datetime64(int(wall_s[gaps.argmax()]), 's')}")
        return rows


def read_prices(path: Path, reading: Reading, column: str | None = None) -> Prices:
    table = TimeTable(path, reading)
    guess = next(
        (found[0] for each in ("*day*ahead*", "*price*", "*") if len(found := table.matching(each)) == 1), None
    )
    if not (column := column or guess):
        raise InputError(f"{path}: it is not clear which column is the price: {', '.join(table.names) or 'none'}")
    series = table.series(column)
    words, usual = f"{series.name} {series.unit}".lower().replace("_", " "), np.nanmedian(np.abs(series.values))
    factor = next((factor for unit, factor in _PER_KWH.items() if re.search(unit, words)), None)
    if not (factor := factor or (1.0 if usual < 1.5 else 0.001 if usual > 50 else None)):
        raise InputError(f"{path}: the unit of {series.name} is not clear; add [EUR/MWh] or [ct/kWh] to its name")
    return Prices(str(path), replace(series, values=series.values * factor))
