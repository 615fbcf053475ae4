"""EnergyPlus weather (EPW) files."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stoker.arrays import Array
from stoker.errors import InputError
from stoker.series.text import read_text

_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_COLUMNS = {"temperature": (6, -70, 70), "irradiance": (13, 0, 2000)}  # outside these, EPW means "missing"
LONGEST_GAP_H = 24


@dataclass(frozen=True)
class Weather:
    """A year of 8760 hours in local standard time. Each value belongs to the end of its hour."""

    outdoor_c: Array
    irradiance_w_m2: Array  # global horizontal, over that hour

    def outdoor_at(self, minute: Array) -> Array:
        return np.interp(minute / 60, np.arange(1, 8761), self.outdoor_c, period=8760)


def read_epw(path: Path) -> Weather:
    lines = read_text(path, errors="replace").splitlines()  # only place names can be other than ASCII
    first = next((line for line in lines if line.strip()), "").lstrip('" ')
    if not first.upper().startswith("LOCATION"):
        raise InputError(f"{path}: not an EPW file: it does not start with LOCATION")
    sums, counts = np.zeros((2, len(_COLUMNS), 8760))
    separator = ";" if ";" in first[:12] else ","
    for number, line in enumerate(lines, 1):
        # Each line is split by itself, since a comment may leave a quotation mark open.
        row = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))
        if not row or not row[0].strip().isdigit():
            continue
        try:
            month, day, hour = (int(cell) for cell in row[1:4])
            values = [float(row[column].replace(",", ".")) for column, _, _ in _COLUMNS.values()]
            if not (1 <= month <= 12 and 1 <= day <= 31 and 1 <= hour <= 24):
                raise ValueError
        except (ValueError, IndexError):
            raise InputError(f"{path}: line {number} is not an EPW record: {','.join(row)[:60]}") from None
        if (month, day) != (2, 29):
            at = (_MONTH_STARTS[month - 1] + day - 1) * 24 + hour - 1
            for index, (value, (_, low, high)) in enumerate(zip(values, _COLUMNS.values(), strict=True)):
                if low <= value <= high:
                    sums[index, at] += value
                    counts[index, at] += 1
    outdoor_c, irradiance_w_m2 = (_filled(path, name, sums[i], counts[i]) for i, name in enumerate(_COLUMNS))
    return Weather(outdoor_c, irradiance_w_m2)


def _filled(path: Path, name: str, sums: Array, counts: Array) -> Array:
    known = np.flatnonzero(counts)
    gaps = np.diff(known, prepend=-1, append=8760) - 1
    if gaps.max() > LONGEST_GAP_H:
        day = (known[gaps.argmax() - 1] + 1) // 24 + 1 if gaps.argmax() else 1
        raise InputError(f"{path}: the {name} is missing for {gaps.max()} hours from day {day}; a whole year is needed")
    return np.interp(np.arange(8760), known, sums[known] / counts[known])
