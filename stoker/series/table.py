"""The one reader of users' time series: CSV, gzip and xlsx, as exported or as saved again. See docs/files.md."""

import re
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone, tzinfo
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np

from stoker.arrays import Array
from stoker.errors import InputError
from stoker.series.cells import read_cells
from stoker.series.numbers import is_numeric, mark_shown, parse_numbers
from stoker.series.times import naive, read_times
from stoker.settings import suggest

_IDENTIFIER = re.compile(r"(entity|meter|sensor|device|statistic|customer)[ _]?(id|name|no)?|id|name|dwelling", re.I)


@dataclass(frozen=True)
class Reading:
    """The user's options for reading a file that is ambiguous."""

    zone: tzinfo | None = None
    date_order: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Series:
    """One column's numbers, oldest first. Gaps are left out, except where they end a value that would hold."""

    name: str
    unit: str
    utc_s: Array
    wall_s: Array
    values: Array
    zoned: bool
    on_change: bool = False  # a value holds until the next row
    notes: list[str] = field(default_factory=list)

    def moment(self, index: int) -> str:
        offset = timezone(timedelta(seconds=round(self.wall_s[index] - self.utc_s[index])))
        return naive(self.wall_s[index]).replace(tzinfo=offset if self.zoned else None).isoformat()


def celsius(series: Series) -> Series:
    return replace(series, values=(series.values - 32) / 1.8) if series.unit.upper().endswith("F") else series


class TimeTable:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self._reading = path, reading
        self.cells = cells = read_cells(path, reading.encoding)
        self.times = read_times(cells, reading.zone, reading.date_order)
        others = [index for index in range(len(cells.names)) if index not in self.times.columns]
        labels = [index for index in others if _IDENTIFIER.fullmatch(cells.names[index])]
        self._numeric = [i for i in others if i not in labels and is_numeric(cells.columns[i])]
        self._on_change = "last_changed" in map(str.lower, cells.names)
        self._sources: dict[str, tuple[int, Array | None]] = {}  # each series' column, and its rows if not all
        self.owners: list[str] = []  # the meters or dwellings of a long table
        # A long table has a row for each meter and time.
        label = max(labels, key=lambda index: len(set(cells.columns[index])), default=None)
        owners = np.array(cells.columns[label]) if label is not None else np.array([""])
        if 1 < len(distinct := list(dict.fromkeys(owners.tolist()))) <= min(len(owners) // 2, 5000):
            self.owners = distinct
            for column in self._numeric or [i for i in others if cells.names[i].lower() == "state"]:
                for owner in distinct:
                    name = owner if len(self._numeric) <= 1 else f"{owner} {cells.names[column]}"
                    self._add(name, column, np.flatnonzero(owners == owner))
        else:
            for column in self._numeric:
                self._add(cells.names[column], column, None)
        self._alias = {distinct[0].lower(): self.names[0]} if len(distinct) == len(self.names) == 1 else {}

    def _add(self, name: str, column: int, rows: Array | None) -> None:
        self._sources[name if name not in self._sources else f"{name} (column {column + 1})"] = column, rows

    @property
    def names(self) -> list[str]:
        return list(self._sources)

    def matching(self, pattern: str) -> list[str]:
        """Find series by name or glob, in any letter case. A name may leave out a unit that follows in brackets."""
        wanted = " ".join(pattern.lower().split())
        found = (
            [name for name in self.names if name == pattern]
            or [name for name in self.names if name.lower() in (wanted, self._alias.get(wanted, "").lower())]
            or [name for name in self.names if re.sub(r"\s*[\[(].*[\])]$", "", name).lower() == wanted]
        )
        found = found or [name for name in self.names if name.lower().replace(" ", "_") == wanted.replace(" ", "_")]
        return found or [name for name in self.names if fnmatchcase(name.lower(), wanted)]

    def series(self, pattern: str) -> Series:
        if len(found := self.matching(pattern)) != 1:
            listed = ", ".join((found or self.names)[:40]) or "none"
            cause = "names several columns:" if found else "is no column of numbers; those are"
            hint = "" if found else suggest(pattern, self.names)
            raise InputError(f"{self.path}: {pattern!r} {cause} {listed}{hint}")
        (column, rows), cells, times = self._sources[found[0]], self.cells, self.times
        rows = np.arange(len(cells.lines)) if rows is None else rows
        if len(rows) < len(cells.lines):  # other sensors in the column may report words
            cells = cells.only(column, rows)
        mark = self._reading.decimal or mark_shown(cells.columns[column]) or self._usual_mark
        values = parse_numbers(cells, column, mark)
        known, utc_s = ~np.isnan(values), times.utc_s[rows]
        if (skipped := np.isnan(utc_s) & known & (values != 0)).any():
            cause = "the clocks skipped this time; if the file ignores daylight saving, give an offset such as"
            raise cells.refuse(int(skipped.argmax()), f"{cause} --timezone +01:00")
        kept = np.flatnonzero((known | self._on_change) & ~np.isnan(utc_s))
        kept = kept[np.lexsort((times.repeats[rows][kept], utc_s[kept]))]
        repeats = times.repeats[rows][kept]
        twice = np.append(False, (np.diff(utc_s[kept]) == 0) & (repeats[1:] == repeats[:-1]))[: len(kept)]
        if not self._on_change and (clash := twice & (values[kept] != np.roll(values[kept], 1))).any():
            other = cells.lines[kept[clash.argmax() - 1]]
            cause = f"line {other} has the same time and another {found[0]}; if the clocks changed, give --timezone"
            raise cells.refuse(int(kept[clash.argmax()]), cause)
        counts = {
            "rows have no value": int((~known).sum()),
            "repeated rows count once": int(twice.sum()),
            "rows repeat an hour in which clocks go back, and both count; --timezone places them": int(repeats.sum()),
        }
        kept = kept[~twice]
        if np.isnan(values[kept]).all():
            raise InputError(f"{self.path}: {found[0]} holds no number")
        unit = cells.units[column] or "".join(re.findall(r"[\[(]([^\[(]*)[\])]$", cells.names[column]))
        notes = [f"{count:,} {what}" for what, count in counts.items() if count]
        unit, wall_s = unit.strip("[]()"), times.wall_s[rows][kept]
        return Series(found[0], unit, utc_s[kept], wall_s, values[kept], times.zoned, self._on_change, notes)

    def has_numbers(self, pattern: str) -> bool:
        if not (found := self.matching(pattern)):
            return False
        column, rows = self._sources[found[0]]
        texts = self.cells.columns[column]
        return is_numeric(texts if rows is None else tuple(texts[row] for row in rows))

    def counts_rows(self, name: str) -> bool:
        """Whether this column only numbers the rows, and so is not a measurement."""
        some = self.cells.columns[self._sources[name][0]][:50]
        return len(some) > 5 and all(map(str.isdigit, some)) and set(np.diff(list(map(int, some)))) in ({1}, {-1})

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark for a column that shows none: another column's, or a point if commas separate the cells."""
        shown = next(filter(None, (mark_shown(self.cells.columns[index]) for index in self._numeric)), None)
        has_commas = any("," in text for index in self._numeric for text in self.cells.columns[index])
        return shown or ("." if self.cells.separator in (",", "xlsx") and not has_commas else None)
