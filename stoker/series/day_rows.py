"""Turns a table with a day in each row, and its periods in columns, into one with a period in each row."""

import re
from collections.abc import Collection

from stoker.series.cells import Cells
from stoker.series.stamps import CLOCK, STAMP

_NUMBERED = re.compile(r"[^\W\d]{0,10}[ _]?(\d{1,3})(?:\.0)?")
PERIODS_A_DAY = (24, 25, 48, 50, 96, 100)  # with the extra hour in autumn


def by_period(cells: Cells) -> Cells:
    """Any other table is returned as it is."""
    if not (found := _periods(cells)):
        return cells
    name, labels = found
    others = [index for index in range(len(cells.names)) if index not in labels]
    others = [index for index in others if not re.match(r"total|sum|average|mean|min|max", cells.names[index], re.I)]
    fixed, values = (zip(*map(cells.column, indexes), strict=True) for indexes in (others, labels))
    rows = (
        (line, [*same, label, value])
        for line, same, day in zip(cells.lines, fixed, values, strict=False)
        for label, value in zip(labels.values(), day, strict=True)
    )
    names, units = ([each[index] for index in others] for each in (cells.names, cells.units))
    unit = cells.units[next(iter(labels))]
    return Cells.of(cells.path, cells.separator, cells.titles, [*names, name, "value"], [*units, "", unit], rows)


def _periods(cells: Cells) -> tuple[str, dict[int, str]] | None:
    """What to call the column of periods, and each period's label by its column."""
    clocks = {index: name for index, name in enumerate(cells.names) if CLOCK.fullmatch(name)}
    if len(clocks) >= 12:
        if re.fullmatch(r"0?0:00(:00)?", clocks[last := max(clocks)]):  # the times end their periods
            clocks[last] = "24:00"
        return "time", clocks
    numbers = {index: int(found[1]) for index, name in enumerate(cells.names) if (found := _NUMBERED.fullmatch(name))}
    first = min(numbers.values(), default=0)
    in_order = first <= 1 and list(numbers.values()) == list(range(first, first + len(numbers)))
    # Numbered columns are meters if the rows have a time of day.
    if in_order and len(numbers) in PERIODS_A_DAY and not cells.mostly(CLOCK) and _has_a_row_a_day(cells, numbers):
        return "period", {index: str(number + 1 - first) for index, number in numbers.items()}
    return None


def _has_a_row_a_day(cells: Cells, periods: Collection[int]) -> bool:
    others = [index for index in range(len(cells.names)) if index not in periods]
    if any(re.fullmatch(r"hour|hr|hh|uur|stunde|period", cells.names[index], re.I) for index in others):
        return False
    dates = [cells.column(index)[:3] for index in cells.mostly(STAMP)]
    return bool(dates) and all(
        found and not int(found["hour"] or 0) and not int(found["minute"] or 0)
        for found in map(STAMP.fullmatch, dates[0])
    )
