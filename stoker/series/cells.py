"""A spreadsheet or a text file as rows of cells, and which of its rows are the header and the data."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, time
from pathlib import Path

from stoker.errors import InputError
from stoker.series.stamps import STAMP
from stoker.series.text import MAX_BYTES, read_text

MAX_COLUMNS, MAX_CELLS = 5000, 50_000_000
PREAMBLE, FOOTER = 200, 12  # rows that may come before the data, and after them
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
_UNIT = re.compile(r"[\[(].*[\])]|-+|%|[°º']\s?[CF]|deg ?[CF]|[kMG]?(Wh?|J)|[CFKVA]|m[3³]|l|.{1,4}/.{1,4}", re.I)

Row = tuple[int, list[str]]  # with its line number


@dataclass(frozen=True)
class Cells:
    path: Path
    separator: str  # "xlsx" for a spreadsheet
    names: list[str]
    units: list[str]
    lines: list[int]
    columns: list[tuple[str, ...]]

    def refuse(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}: line {self.lines[row]}: {cause}")

    def only(self, column: int, rows: Iterable[int]) -> "Cells":
        """Keep only these rows of one column. The column keeps its index."""
        lines, texts = zip(*((self.lines[row], self.columns[column][row]) for row in rows), strict=True)
        return replace(self, lines=list(lines), columns=[()] * column + [texts])


def read_cells(path: Path, encoding: str) -> Cells:
    spreadsheet = path.suffix.lower() in (".xlsx", ".xlsm")
    separator, rows = ("xlsx", _sheet(path)) if spreadsheet else _text(path, encoding)
    rows = [(line, cells) for line, cells in rows if any(cells)]
    keys = _key_columns(rows)
    if not keys:
        raise InputError(f"{path}: it holds no table with dates or numbers")

    def is_data(row: Row) -> bool:
        return not row[1][0].startswith("#") and all(i < len(row[1]) and _kind(row[1][i]) == k for i, k in keys.items())

    def names_columns(row: Row) -> bool:
        return not is_data(row) and _filled(row) >= 0.8 * max(map(_filled, rows[: PREAMBLE + 5]))

    # A title can hold a date in the same column as the data, but then the header follows it.
    head = rows[:PREAMBLE]
    start = next((i for i, row in enumerate(head) if is_data(row)), None)
    if start is None:
        raise InputError(f"{path}: no data begin within its first {PREAMBLE} rows")
    if not any(map(names_columns, head[:start])):
        header = next((i for i in range(start, min(start + 6, len(head) - 1)) if names_columns(head[i])), None)
        if header is not None and not any(_kind(cell) == "stamp" for cell in head[header][1]):
            start = next((i for i in range(header, len(head)) if is_data(head[i])), start)
    names, units = _header(rows[:start])
    preamble = {tuple(cells) for _, cells in rows[:start]}  # a file made of several exports repeats these rows
    body = [row for row in rows[start:] if not row[1][0].startswith("#") and tuple(row[1]) not in preamble]
    for _ in range(FOOTER):  # drop totals and notes at the end, but keep a row with a damaged date, to report it
        if body and not is_data(body[-1]) and not re.match(r"\d+[-./]\d", "".join(body[-1][1][min(keys) :][:1])):
            body.pop()
    width = len(names) or max(len(cells) for _, cells in body)
    if width > MAX_COLUMNS or width * len(body) > MAX_CELLS:
        raise InputError(f"{path}: it has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells; split it")
    for line, cells in body:
        if any(cells[width:]):
            raise InputError(
                f"{path}: line {line} has more cells than the header's {width}; "
                "if commas are both separator and decimal mark, save it with semicolons"
            )
    columns = list(zip(*((cells + [""] * (width - len(cells)))[:width] for _, cells in body), strict=True))
    names = [name or f"column {index + 1}" for index, name in enumerate(names or [""] * width)]
    return Cells(path, separator, names, (units + [""] * width)[:width], [line for line, _ in body], columns)


def _text(path: Path, encoding: str) -> tuple[str, list[Row]]:
    text = read_text(path, encoding).replace("\ufeff", "").rstrip("\x1a\x00")
    lines = [line for line in text[:2_000_000].splitlines()[: 2 * PREAMBLE] if line.strip()]
    sample = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines[len(lines) // 2 :]]
    # Try the comma after the other marks, since it may be a decimal mark.
    separator = next((mark for mark in ";\t|, " if 2 * sum(mark in line for line in sample) > len(sample)), ",")
    if separator == " ":  # join each date to its time with a no-break space, so that they stay in one cell
        text = re.sub(r"(?<=\d) (?=\d\d?:\d\d)| (?=[AP]M\b)", "\xa0", text)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}: line {reader.line_num}: {error}; is a quotation mark left open?") from error
    for line, cells in rows[-1:]:
        if any("\n" in cell for cell in cells) and len(rows) > 1 and line - rows[-2][0] > FOOTER:
            raise InputError(f"{path}: line {rows[-2][0] + 1}: a quotation mark is never closed")
    return separator, rows


def _sheet(path: Path) -> list[Row]:
    """Read the sheet that has the most rows."""
    try:
        import openpyxl
    except ImportError as error:
        raise InputError(f"{path}: a light install reads no spreadsheets; save it as CSV") from error

    def text(value: object) -> str:
        return value.isoformat() if isinstance(value, date | time) else "" if value is None else str(value).strip()

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MiB")
        book, sheets = openpyxl.load_workbook(path, read_only=True, data_only=True), []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs write a wrong size
            sheets.append([(n, list(map(text, row))) for n, row in enumerate(sheet.values, 1) if row])
        book.close()
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(f"{path}: not a readable xlsx file: {getattr(error, 'strerror', None) or error}") from error
    return max(sheets, key=len, default=[])


def _kind(cell: str) -> str:
    return "" if not cell else "stamp" if STAMP.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def _filled(row: Row) -> int:
    return sum(map(bool, row[1]))


def _key_columns(rows: list[Row]) -> dict[int, str]:
    """Find the column that marks a row as data, and its kind: the first column of dates, or else of numbers."""
    sample = rows[len(rows) // 2 :][:40]
    kinds = Counter((index, _kind(cell)) for _, cells in sample for index, cell in enumerate(cells[:50]))
    usual = sorted(key for key, count in kinds.items() if 2 * count >= len(sample))
    stamps, numbers = ([key for key in usual if key[1] == kind] for kind in ("stamp", "number"))
    return dict(stamps[:1] or numbers[:1])


def _header(preamble: list[Row]) -> tuple[list[str], list[str]]:
    """The fullest row names the columns. Of equally full ones it is the last that is not a row of units."""

    def is_units(row: Row) -> bool:
        cells = [cell for cell in row[1][1:] if cell]
        return bool(cells) and 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)

    preamble = [row for row in preamble if not any(_kind(cell) == "stamp" for cell in row[1])]
    fullest = [row for row in preamble if _filled(row) == max(map(_filled, preamble))]
    if not fullest or (_filled(fullest[0]) < 2 and len(fullest[-1][1]) < 2):
        return [], []
    header = next((row for row in reversed(fullest) if not is_units(row)), fullest[0])
    units = next((row[1] for row in preamble if row[0] > header[0] and is_units(row)), [])
    return [" ".join(name.removeprefix("#").split()) for name in header[1]], units
