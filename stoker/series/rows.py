"""A text file or a spreadsheet as a stream of rows. One that is too large is refused before it is parsed."""

import csv
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import Any

from stoker.errors import InputError
from stoker.series.stamps import STAMP
from stoker.series.text import PIECE_BYTES, pieces

MAX_COLUMNS, MAX_ROWS, MAX_CELLS = 5000, 5_000_000, 50_000_000
MAX_SHEET_BYTES = 256 * 1024 * 1024  # after unpacking
SAMPLE_LINES, LONGEST_CELL_LINES = 400, 12
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")

Row = tuple[int, list[str]]  # with its line number


def kind(cell: str) -> str:
    return "" if not cell else "stamp" if STAMP.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def check_size(path: Path, rows: int, cells: int, columns: int = 0) -> None:
    sizes = {"rows": (rows, MAX_ROWS), "cells": (cells, MAX_CELLS), "columns": (columns, MAX_COLUMNS)}
    for name, (size, most) in sizes.items():
        if size > most:
            raise InputError(f"{path}: it has more than {most:,} {name}; split it")


def read_rows(path: Path, encoding: str) -> tuple[str, Iterator[Row]]:
    """The separator, which is "xlsx" for a spreadsheet, and the rows that are not empty."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return "xlsx", _sheet_rows(path)
    lines = [line for line in islice(_lines(path, encoding), SAMPLE_LINES) if line.strip()]
    separator = _separator([line[:2000] for line in lines[len(lines) // 2 :][:20]])
    rows = cells = 0
    for piece in pieces(path, encoding):
        rows += piece.count("\n")
        if separator != " ":  # several spaces may stand between two cells
            cells += piece.count(separator)
        check_size(path, rows, rows + cells)
    return separator, _text_rows(path, _lines(path, encoding), separator)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    rest = ""
    for piece in pieces(path, encoding):
        *whole, rest = (rest + piece).replace("\ufeff", "").replace("\x00", "").split("\n")
        if len(rest) > PIECE_BYTES:
            raise InputError(f"{path}: a line is longer than {PIECE_BYTES >> 20} MiB")
        yield from (line + "\n" for line in whole)
    yield rest.rstrip("\x1a")


def _separator(sample: list[str]) -> str:
    """The first mark that sets a date apart, or else a number. The comma is late, since it may be a decimal mark."""
    marks = [mark for mark in ";\t|, " if 2 * sum(mark in line.strip(" \n") for line in sample) > len(sample)]
    for wanted in ("stamp", "number"):
        for mark in marks:
            rows: list[list[str]] = [next(_split([line], mark), []) for line in sample]
            found = sum(len(row) > 1 and any(kind(cell.strip()) == wanted for cell in row[:50]) for row in rows)
            # A space would split the date off any time, so it counts only if the other marks give no numbers either.
            if 2 * found > len(sample) and (mark != " " or wanted == "number"):
                return mark
    return marks[0] if marks else ","


def _split(lines: Iterator[str] | list[str], separator: str) -> Any:
    if separator == " ":  # join each date to its time with a no-break space, so that they stay in one cell
        lines = (re.sub(r"(?<=\d) (?=\d\d?:\d\d)| (?=[AP]M\b)", "\xa0", line) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _text_rows(path: Path, lines: Iterator[str], separator: str) -> Iterator[Row]:
    reader, last = _split(lines, separator), 0
    try:
        for cells in reader:
            if reader.line_num - last > LONGEST_CELL_LINES:
                raise InputError(f"{path}: line {last + 1}: a quotation mark is never closed")
            last = reader.line_num
            if any(cells := list(map(str.strip, cells))):
                yield last, cells
    except csv.Error as error:
        raise InputError(f"{path}: line {last + 1}: {error}; is a quotation mark left open?") from error


def _sheet_rows(path: Path) -> Iterator[Row]:
    """Of the sheet that has the most rows."""
    try:
        import openpyxl
    except ImportError as error:
        raise InputError(f"{path}: a light install reads no spreadsheets; save it as CSV") from error

    def text(value: object) -> str:
        return value.isoformat() if isinstance(value, date | time) else "" if value is None else str(value).strip()

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_SHEET_BYTES >> 20} MiB; save it as CSV")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = book.worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs write a wrong size
            sheet = max(sheets, key=lambda each: sum(map(bool, each.values))) if len(sheets) > 1 else sheets[0]
            for number, row in enumerate(sheet.values, 1):
                if any(cells := list(map(text, row))):
                    yield number, cells
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(f"{path}: not a readable xlsx file: {getattr(error, 'strerror', None) or error}") from error
