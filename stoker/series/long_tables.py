"""A long table has a row for each series and time. This finds the columns that say which series a row belongs to."""

import re

import numpy as np

from stoker.arrays import Array
from stoker.series.cells import Cells
from stoker.series.header import tidy

MAX_SERIES = 5000
# Such a column is never a measurement, even if it holds numbers.
IDENTIFIER = re.compile(
    r"(entity|meter|sensor|device|statistic|customer|series|channel)[ _-]?(id|name|no|number|serial)?|id|name|dwelling"
    r"|ean([ _-]?code)?|mpan|obis([ _-]?code)?|table|sequence|_field|_measurement",
    re.I,
)
_KEY_IF_TEXT = re.compile(r"register|tag([ _]?name)?|variable|parameter|metric|field|point|item|(price ?)?area", re.I)
UNIT_COLUMN = re.compile(
    r"(price[ _]?)?units?([ _]of[ _]\w+)?|uom|(ma(ß|ss))?einheit|eenheid|enh[ea][dt]|unit[éeà]|unidad|yksikkö", re.I
)


def split_rows(cells: Cells, texts: list[int], numbers: list[int], wall_s: Array) -> tuple[list[int], list[Array]]:
    """The key columns, and the rows of each series. `texts` and `numbers` are the columns of each kind."""
    keys, group, rows = list[int](), np.zeros(len(wall_s), int), len(wall_s)
    moment = np.unique(wall_s, return_inverse=True)[1]

    def with_key(column: int) -> Array | None:
        """The groups that it would give, if they are more and not too many."""
        labels, codes = cells.column(column), dict[str, int]()
        code_of = {label: codes.setdefault(tidy(label), len(codes)) for label in dict.fromkeys(labels)}
        own = np.fromiter(map(code_of.get, labels), int)
        finer = np.unique(group * len(codes) + own, return_inverse=True)[1]
        return finer if group.max() < finer.max() < min(rows // 2, MAX_SERIES) else None

    def repeated(groups: Array) -> int:
        return rows - len(np.unique(groups * rows + moment))

    named = [i for i in texts if IDENTIFIER.fullmatch(cells.names[i]) or _KEY_IF_TEXT.fullmatch(cells.names[i])]
    for column in sorted(named, key=lambda i: (-len(set(cells.column(i))), cells.samples[i][0].isdigit())):
        if (finer := with_key(column)) is not None:
            keys, group = [*keys, column], finer

    # Any other column is a key if it tells rows with the same time apart. The hour that clocks repeat is too few.
    whole = [index for index in numbers if len(numbers) > 1 and all(map(str.isdigit, cells.samples[index]))]
    while (before := repeated(group)) > rows / 10:
        options = {index: finer for index in (*texts, *whole[:20]) if (finer := with_key(index)) is not None}
        left = {index: repeated(finer) for index, finer in options.items()}
        if not (useful := [index for index in options if left[index] < (0.9 if index in texts else 0.1) * before]):
            break
        column = min(
            useful,
            key=lambda i: (i not in texts, left[i], bool(UNIT_COLUMN.fullmatch(cells.names[i])), options[i].max()),
        )
        keys, group = [*keys, column], options[column]

    # Failing those, it is one whose values run side by side. Whole numbers count only beside a single column of values.
    candidates = [*texts, *whole] if len(numbers) == 2 else texts
    for column in () if keys else candidates:
        if (finer := with_key(column)) is not None and _run_side_by_side(finer, wall_s):
            keys, group = [column], finer
            break
    return sorted(keys, key=lambda index: (cells.names[index].lower() != "dwelling", index)), _rows_of(group)


def _rows_of(group: Array) -> list[Array]:
    """In the order of their first rows."""
    order = np.argsort(group, kind="stable")
    return sorted(np.split(order, np.flatnonzero(np.diff(group[order])) + 1), key=lambda rows: rows[0])


def _run_side_by_side(group: Array, wall_s: Array) -> bool:
    """Whether these are series over the same time, rather than remarks on the rows of one.

    Then two of them span most of it, and each is either one block of the file, or has a steady step without gaps.
    """
    series = 0
    for rows in _rows_of(group):
        steps = np.diff(np.sort(wall_s[rows]))
        if len(steps) >= 2 and steps.sum() > np.ptp(wall_s) / 2:
            is_regular = np.abs(steps / max(np.median(steps), 1e-9) - 1).mean() < 0.1
            series += bool(is_regular or rows[-1] - rows[0] == len(steps))
    return series >= 2 and 2 * series > group.max()
