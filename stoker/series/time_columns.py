"""Finds the columns that say when each row was measured, and reads them as the file's own clock shows it."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from stoker.arrays import Array
from stoker.clock import DAY_S
from stoker.errors import CellError
from stoker.series.cells import Cells
from stoker.series.stamps import CLOCK, STAMP, day_number, parse_clocks, parse_stamps
from stoker.series.zones import is_sunday_in

_PARTS = {
    "year": "year|yr|yyyy|jahr|jaar|år|vuosi|año|rok",
    "month": "month|mo|monat|maand|månad|måned|kuukausi|mes",
    "day": "day|day.?(of.)?month|tag|dag|päivä|día",
    "hour": "hours?|hr|hh|he|hour.?(of.)?day|hour.?(ending|beginning)"
    "|stunde|uur|hora|ora|heure|godzina|hodina|timme|tunti",
    "minute": "minutes?|min",
    "period": "(settlement|trading)?.?(period|interval|position|quarter|ptu|periodo)",
    "day_of_year": "day.?of.?year|doy",
    "second_of_day": "seconds?.?of.?day",
}
_START = re.compile(r"\b(start\w*|from|begin\w*|anfang|von|ab|van|d[ée]but|fra|från|desde|in[ií][cz]io|od)\b", re.I)
_END = re.compile(
    r"\b((period|interval)?end(s|ing)?|(perioden|intervall)?ende|eind\w*|stop|(?<!ed )to|until|till?|bis|tot"
    r"|fine?|fim|hasta|slut\w*|loppu\w*|päätty\w*|koni?ec|zakończenie)\b"
    r"|end(time|date|zeit|datum)|^to(date|time)|\bdo$|^HE$",
    re.I,
)
_MOMENT = re.compile(r"time|dat[eua]|epoch|unix|zeit|tijd|yyyy|\b(day|tag|period|interval|utc|ts?)\b|^column 1$", re.I)
_COMPACT = re.compile(r"(?!1\d{9}$)((?:19|20)\d\d[01]\d[0-3]\d)((?:[0-2]\d(?:[0-5]\d){0,2})?)")  # not Unix time
_PLAIN_NUMBER = re.compile(r"\d+([.,]\d*)?([eE]\+?\d\d?)?")
_INTERVAL = re.compile(r"\s(?:[-–]|to|bis)\s\d")
_EXCEL_1970 = 25_569  # days
_FIRST_UNDATED_YEAR = 2001


@dataclass(frozen=True)
class Written:
    wall_s: Array
    offsets: Array  # from UTC; NaN where a row states none
    read: list[int]  # the columns that the times come from
    others: list[int] = field(default_factory=list)  # further columns of times
    texts: list[str] = field(default_factory=list)  # as the file spells them, where it does
    ends: bool = False  # the times end their periods
    elapsed_s: Array | float = 0.0  # since those times; numbered periods count on through a change of the clocks


def read_written(cells: Cells, order: str | None) -> Written:
    """Raises CellError."""
    named = [(index, re.sub(r"\s*[\[(].*", "", name)) for index, name in enumerate(cells.names)][::-1]
    clocks = cells.mostly(CLOCK)
    parts = {part: i for part, words in _PARTS.items() for i, name in named if re.fullmatch(words, name, re.I)}
    counts = {
        part: index for part, index in parts.items() if re.fullmatch(r"\d{1,5}([.,]0*)?(:00)*", cells.samples[index][0])
    }
    has_times = bool(clocks or counts.keys() & {"hour", "period"})
    written = _stamped(cells, order, has_times) or _numbered(cells, counts) or _counted(cells)
    if (written.wall_s % DAY_S == 0).all() and np.isnan(written.offsets).all():
        if clocks and not ("hour" in counts and "25:00" in cells.packed[counts["hour"]]):
            written = _with_clock(written, cells, _earliest(cells, clocks, _is_utc(cells, written.read[0])))
        elif "hour" in counts or "period" in counts:
            written = _with_count(written, cells, counts)
    used = [index for part, index in counts.items() if part != "period"]
    return replace(written, others=[*written.others, *clocks, *used])


def _is_end(cells: Cells, column: int) -> bool:
    return bool(_END.search(words := cells.words(column))) and not _START.search(words)


def _is_utc(cells: Cells, column: int) -> bool:
    return "utc" in cells.names[column].lower()


def _earliest(cells: Cells, columns: list[int], utc: bool = True) -> int:
    """Of several columns of times, one that starts its periods is best, and then one that is in UTC, or is not."""
    return min(columns, key=lambda index: (_is_end(cells, index), _is_utc(cells, index) != utc))


def _is_moment(cells: Cells, column: int) -> bool:
    return any(pattern.search(cells.words(column)) for pattern in (_MOMENT, _START, _END))


def _stamped(cells: Cells, order: str | None, has_times: bool) -> Written | None:
    compact = [index for index in cells.mostly(_COMPACT) if index == 0 or _is_moment(cells, index)]
    if not (dated := cells.mostly(STAMP) or compact):
        return None
    variety = {index: len(set(cells.column(index))) for index in dated} if len(dated) > 1 else {dated[0]: 1}
    # A column that hardly changes is not the rows' time, though the periods of a single day all start on one date.
    first = _earliest(cells, [index for index in dated if 2 * (variety[index] + has_times) > max(variety.values())])
    texts = stamps = cells.column(first)
    if first in compact:
        stamps = [f"{found[1]}T{found[2] or 0}" if (found := _COMPACT.fullmatch(text)) else text for text in texts]
    ends = [text.rpartition(" - ")[2] for column in map(cells.column, dated) for text in (column[0], column[-1])]
    if cells.names[first].startswith("MTU") and " - " in texts[0]:  # ENTSO-E's
        order = order or "dmy"
    wall_s, offsets = parse_stamps(stamps, order, has_times, ends)
    named_end = _is_end(cells, first) or bool(re.search("[ T]24:00", cells.packed[first]))
    return Written(wall_s, offsets, [first], dated, texts, named_end and not _INTERVAL.search(texts[0]))


def _numbered(cells: Cells, parts: dict[str, int]) -> Written | None:
    """From year, month and day, or from a day of the year."""
    offsets = np.full(len(cells.lines), np.nan)
    if parts.keys() >= {"year", "month", "day"}:
        days, columns = [], [parts[part] for part in ("year", "month", "day")]
        for row, ymd in enumerate(zip(*(_numbers(cells, column) for column in columns), strict=True)):
            try:
                days.append(day_number(*map(int, ymd)))
            except (ValueError, OverflowError):
                raise CellError(row, "its year, month and day are no date") from None
        return Written(np.array(days, float) * DAY_S, offsets, columns)
    if parts.keys() >= {"day_of_year", "second_of_day"}:  # the years are not stated, so they are counted
        day, second = (_numbers(cells, parts[part]) for part in ("day_of_year", "second_of_day"))
        years = np.append(0, np.cumsum((np.diff(day) < -180) * np.maximum(day[:-1], 365)))
        start = day_number(_FIRST_UNDATED_YEAR, 1, 1) - 1
        return Written((start + day + years) * DAY_S + second, offsets, [parts["day_of_year"], parts["second_of_day"]])
    return None


def _counted(cells: Cells) -> Written:
    """From Unix time, or from a spreadsheet's serial days."""
    named = [index for index in cells.mostly(_PLAIN_NUMBER) if _is_moment(cells, index)]
    firsts = {
        i: float(cells.samples[i][0].replace(",", ".")) for i in named if _PLAIN_NUMBER.fullmatch(cells.samples[i][0])
    }
    for unit in (1, 1e3, 1e6, 1e9, None):
        low, high = (5e8 * unit, 1.99e9 * unit) if unit else (25_000, 75_000)
        if found := [index for index, value in firsts.items() if low < value < high]:
            values = _numbers(cells, first := _earliest(cells, found))
            wall_s = values / unit if unit else ((values - _EXCEL_1970) * DAY_S).round()
            others = [index for index in found if abs(firsts[index] / firsts[first] - 1) < 0.001]
            return Written(
                wall_s, np.full(len(values), 0.0 if unit else np.nan), [first], others, ends=_is_end(cells, first)
            )
    row = ", ".join(some[0][:30] for some in cells.samples[:4])
    raise CellError(0, f"no column holds dates, such as 2024-01-31 13:00; the row starts with {row}")


def _with_clock(dates: Written, cells: Cells, column: int) -> Written:
    clocks = cells.column(column)
    seconds, offsets = parse_clocks(clocks)
    days = (re.sub(r"[T ]00:00(:00)?$", "", text) for text in dates.texts)  # a spreadsheet adds midnight to a date
    texts = [f"{day} {clock}" for day, clock in zip(days, clocks, strict=False)]
    as_24 = np.where(seconds == 0, DAY_S, seconds)  # a day's last period may end at 00:00, under that day's date
    if _detour_s(dates.wall_s + as_24) < _detour_s(dates.wall_s + seconds) / 2:
        seconds, texts = as_24, []
    ends = _is_end(cells, column) or (dates.ends and not _START.search(cells.words(column)))
    ends = (ends and not _INTERVAL.search(clocks[0])) or bool(seconds.max() == DAY_S and seconds.min() > 0)
    return Written(dates.wall_s + seconds, offsets, [*dates.read, column], dates.others, texts, ends)


def _detour_s(wall_s: Array) -> float:
    """How far the times go back and forth. It is zero if they are in order."""
    return float(np.abs(np.diff(wall_s)).sum() - np.ptp(wall_s))


def _with_count(dates: Written, cells: Cells, parts: dict[str, int]) -> Written:
    """The time of day as an hour and perhaps a minute, or as a period that is numbered from 1."""
    count = _numbers(cells, column := parts.get("hour", parts.get("period", 0)))
    read, others = [*dates.read, column], dates.others
    if "hour" not in parts or count.max() == 25 or _has_23_hours(dates.wall_s, count):
        if not (step_s := next((DAY_S / each for each in (24, 48, 96, 288) if 0.9 < count.max() / each < 1.05), 0)):
            raise CellError(
                0, f"{cells.names[column]} counts to {count.max():g}, so the length of a period is not clear"
            )
        return Written(dates.wall_s, dates.offsets, read, others, elapsed_s=(count - min(count.min(), 1)) * step_s)
    from_one = count.min() >= 1 and count.max() == 24  # hours numbered 1 to 24 are named by their ends
    if "minute" in parts:
        seconds = 3600 * (count - from_one) + 60 * _numbers(cells, parts["minute"])
        return Written(dates.wall_s + seconds, dates.offsets, [*read, parts["minute"]], others)
    return Written(dates.wall_s + 3600 * count, dates.offsets, read, others, ends=from_one or _is_end(cells, column))


def _has_23_hours(days_s: Array, hours: Array) -> bool:
    """Whether the hours of a Sunday in March, when clocks go forward, are numbered from 1 to 23."""
    sundays = np.unique(days_s[is_sunday_in(days_s, (3,))])
    return hours.min() == 1 and any(set(hours[days_s == day]) == set(range(1, 24)) for day in sundays)


def _numbers(cells: Cells, column: int) -> Array:
    values = []
    for row, text in enumerate(cells.column(column)):
        if not _PLAIN_NUMBER.fullmatch(number := re.sub(r"(:00)+$", "", text) if ":" in text else text):
            raise CellError(row, f"{cells.names[column]} is {text[:40]!r}, and no part of a time")
        values.append(float(number.replace(",", ".")))
    return np.array(values)
