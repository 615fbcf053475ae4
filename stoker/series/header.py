"""Finds where a table's data begin, and which of the rows before them name its columns and their units."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from stoker.errors import InputError
from stoker.series.rows import Row, kind

PREAMBLE = 200  # rows that may come before the data
COVERED = 0.8  # of the data's columns must have a name in a header
_UNIT = re.compile(r"[\[(].*[\])]|-+|%|[°º']\s?[CF]|deg ?[CF]|[kMG]?(Wh?|J)|[CFKVA]|m[3³]|l|.{1,5}/.{1,4}", re.I)
_TYPE = re.compile(r"counter|analog|status|avg|smp|tot|string|long|double|boolean|datetime\S*", re.I)
_TIME_NAME = re.compile(r"(date|horo|time|stamp|datum|zeit|punkt|tijd|day|start|[ _/])+(\(.*\))?|t", re.I)


@dataclass(frozen=True)
class Header:
    start: int  # the first row of data
    key_column: int  # a row is data if its cell there is of the `key_kind`
    key_kind: str
    names: list[str]
    units: list[str]

    def is_data(self, row: Row) -> bool:
        return not _is_comment(row) and kind(_cell(row, self.key_column)) == self.key_kind


def find_header(path: Path, rows: list[Row]) -> Header:
    """`rows` are the file's first, up to twice PREAMBLE."""
    sample = rows[len(rows) // 2 :][:40]
    kinds = Counter((index, kind(cell)) for _, cells in sample for index, cell in enumerate(cells[:50]))
    usual = sorted(key for key, count in kinds.items() if 2 * count >= len(sample))
    if not (keys := [key for wanted in ("stamp", "number") for key in usual if key[1] == wanted]):
        raise InputError(f"{path}: it holds no table with dates or numbers")
    key, head, is_data = keys[0][0], rows[:PREAMBLE], Header(0, *keys[0], [], []).is_data
    filled = Counter(index for row in sample if is_data(row) for index, cell in enumerate(row[1]) if cell)
    columns = [index for index in filled if index != key] or [key]

    def covers(row: Row) -> bool:
        named = sum(bool(_cell(row, index)) for index in columns)
        return not is_data(row) and named >= COVERED * len(columns) and "stamp" not in map(kind, row[1])

    start = next((index for index, row in enumerate(head) if is_data(row)), None)
    if start is None:
        raise InputError(f"{path}: no data begin within its first {PREAMBLE} rows")
    # A title can hold a date in the same column as the data, but then the header follows it.
    late = next((index for index in range(start, min(start + 6, len(head) - 1)) if covers(head[index])), None)
    earlier = list(filter(covers, head[:start]))
    named = any(_names_time(row, key) for row in earlier)
    if late is not None and not named and (_names_time(head[late], key) or not earlier):
        start = next((index for index in range(late, len(head)) if is_data(head[index])), start)
    before = [row for row in head[:start] if "stamp" not in map(kind, row[1])]
    fullest = [row for row in before if len(row[1]) > 1 and _filled(row) == max(map(_filled, before))]
    if not (candidates := list(filter(covers, before)) or fullest):
        return Header(start, *keys[0], [], [])
    header = _pick(candidates, key)
    units = next((row[1] for row in reversed(before) if row[0] > header[0] and _is_mostly(_UNIT, row)), [])
    return Header(start, *keys[0], [tidy(name.removeprefix("#")) for name in header[1]], units)


def tidy(name: str) -> str:
    """With plain brackets and single plain spaces."""
    return " ".join(name.replace("（", "(").replace("）", ")").split())


def _pick(candidates: list[Row], key: int) -> Row:
    """The last row that is not a comment, and does not hold the units or types of the row before it."""
    *earlier, row = [each for each in candidates if not _is_comment(each) or _names_time(each, key)] or candidates
    for above in reversed(earlier):
        describes_above = _is_mostly(_UNIT, row) or _is_mostly(_TYPE, row) or _is_serial_numbers(row, above, key)
        describes_above &= COVERED * _filled(above) <= _filled(row) + 1
        if not describes_above or (_names_time(row, key) and _cell(above, key) not in ("", _cell(row, key))):
            break
        row = above
    return row


def _is_serial_numbers(row: Row, above: Row, key: int) -> bool:
    return not _cell(row, key) and bool(_cell(above, key)) and all(kind(cell) != "text" for cell in row[1])


def _is_mostly(pattern: re.Pattern[str], row: Row) -> bool:
    cells = [cell for cell in row[1][1:] if cell]
    return bool(cells) and 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) >= len(cells)


def _names_time(row: Row, key: int) -> bool:
    return bool(_TIME_NAME.fullmatch(_cell(row, key).lstrip("# ")))


def _is_comment(row: Row) -> bool:
    return row[1][0].startswith("#")


def _cell(row: Row, column: int) -> str:
    return row[1][column] if column < len(row[1]) else ""


def _filled(row: Row) -> int:
    return sum(map(bool, row[1]))
