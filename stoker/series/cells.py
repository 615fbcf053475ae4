"""A table's cells, by column. Each column is kept as one string, which takes a tenth of the memory of its cells."""

import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path

from stoker.errors import InputError
from stoker.series.header import PREAMBLE, Header, find_header, tidy
from stoker.series.rows import Row, check_size, read_rows

FOOTER = 12  # rows that may come after the data
BATCH_CELLS = 100_000
_BETWEEN = "\x00"


@dataclass(frozen=True)
class Cells:
    path: Path
    separator: str  # or "xlsx" or "json"
    titles: list[list[str]]  # the rows before the header
    names: list[str]
    units: list[str]
    lines: Sequence[int]
    packed: list[str]

    @classmethod
    def of(
        cls,
        path: Path,
        separator: str,
        titles: list[list[str]],
        names: list[str],
        units: list[str],
        rows: Iterable[Row],
    ) -> "Cells":
        width, lines, remaining = len(names), array("i"), iter(rows)
        check_size(path, 0, 0, width)
        parts: list[list[str]] = [[] for _ in names]
        while batch := list(islice(remaining, BATCH_CELLS // width)):
            for line, cells in batch:
                if any(cells[width:]):
                    advice = "give each column a name"
                    if separator == ",":
                        advice = "if commas are both separator and decimal mark, save it with semicolons"
                    raise InputError(f"{path}: line {line} has more cells than the header's {width}; {advice}")
                cells += [""] * (width - len(cells))
                lines.append(line)
            check_size(path, len(lines), len(lines) * width)
            for part, column in zip(parts, zip(*(cells for _, cells in batch), strict=False), strict=False):
                part.append(_BETWEEN.join(column))
        if not lines:
            raise InputError(f"{path}: it holds no table with dates or numbers")
        packed = [_BETWEEN.join(parts.pop(0)) for _ in names]
        names = [name or f"column {index + 1}" for index, name in enumerate(names)]
        return cls(path, separator, titles, names, (units + [""] * width)[:width], lines, packed)

    def column(self, index: int) -> list[str]:
        return self.packed[index].split(_BETWEEN)

    @cached_property
    def samples(self) -> list[list[str]]:
        """About twenty cells of each column, from all over it."""
        return [self.column(index)[:: len(self.lines) // 20 + 1] for index in range(len(self.names))]

    def mostly(self, pattern: re.Pattern[str]) -> list[int]:
        """The columns in which most cells are of this form."""
        return [
            i for i, some in enumerate(self.samples) if 2 * sum(map(bool, map(pattern.fullmatch, some))) > len(some)
        ]

    def words(self, index: int) -> str:
        """A column's name and unit, with spaces for underscores and between the parts of a name such as `HourUTC`."""
        return re.sub(r"_|(?<=[a-z]{2})(?=[A-Z])", " ", f"{self.names[index]} {self.units[index]}").strip()

    def titled(self, name: str) -> str:
        """What the titles give for a name: as in `Unit: W`, or under `Unit` in a small table before the header."""
        for title, below in pairwise([*self.titles, []]):
            pair = [part.strip() for cell in title for part in cell.split(":") if part]
            pairs = [pair] if len(pair) == 2 else []
            for key, value in [*pairs, *(zip(title, below, strict=True) if len(title) == len(below) else ())]:
                if re.fullmatch(name, key, re.I):
                    return value
        return ""

    def place(self, row: int) -> str:
        return f"{'entry' if self.separator == 'json' else 'line'} {self.lines[row]}"

    def refuse(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}: {self.place(row)}: {cause}")


def read_cells(path: Path, encoding: str) -> Cells:
    separator, rows = read_rows(path, encoding)
    head = []
    for row in islice(rows, 2 * PREAMBLE):
        check_size(path, 0, 0, len(row[1]) - 1)  # a row may end with a separator
        head.append(row)
    header = find_header(path, head)
    before, first = head[: header.start], head[header.start :]
    names = header.names or [""] * max(len(cells) for _, cells in first)
    titles = [cells for _, cells in before if list(map(tidy, cells)) != names]
    return Cells.of(path, separator, titles, names, header.units, _body(chain(first, rows), before, header))


def _body(rows: Iterable[Row], before: list[Row], header: Header) -> Iterator[Row]:
    repeated = [cells for _, cells in before]  # a file made of several exports repeats these rows
    starts, last = {cells[0] for cells in repeated}, deque[Row]()
    for row in rows:
        if not row[1][0].startswith("#") and not (row[1][0] in starts and row[1] in repeated):
            last.append(row)
        if len(last) > FOOTER:
            yield last.popleft()
    # Totals and notes at the end are dropped. A row with a damaged date is kept, to report it.
    while (
        last
        and not header.is_data(last[-1])
        and not re.match(r"\d+[-./]\d", "".join(last[-1][1][header.key_column :][:1]))
    ):
        last.pop()
    yield from last
