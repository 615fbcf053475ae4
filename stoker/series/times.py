"""When each row of a table was measured: which columns say so, in which zone, and what daylight saving did."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from stoker.arrays import Array
from stoker.clock import DAY_S
from stoker.errors import InputError
from stoker.series.cells import Cells
from stoker.series.stamps import CLOCK, STAMP, StampError, day_number, offset_s, parse_stamps
from stoker.settings import suggest

_PARTS = {
    "year": "year|yr|yyyy|jahr|jaar",
    "month": "month|mo|monat|maand",
    "day": "day|day.?(of.)?month|tag|dag",
    "hour": "hour|hr|hh|hour.?(of.)?day|hour.ending|stunde|uur",
    "minute": "minutes?|min",
    "day_of_year": "day.?of.?year|doy",
    "second_of_day": "seconds?.?of.?day",
    "moment": ".*(time|date|epoch|unix).*|ts?",
}
_NAMED_ZONES = {r"CET ?/ ?CEST": "Europe/Brussels", r"EET ?/ ?EEST": "Europe/Athens", r"WET ?/ ?WEST": "Europe/Lisbon"}
_EXCEL_1970 = 25_569  # days
_FIRST_UNDATED_YEAR = 2001


@dataclass(frozen=True)
class Times:
    """The time of each row. If no zone is known, `utc_s` and `wall_s` both hold the time as the file writes it."""

    columns: list[int]
    utc_s: Array  # NaN for a time that the clocks skipped
    wall_s: Array
    zoned: bool
    repeats: Array  # the second pass through an hour, where no zone tells the two apart
    texts: list[str]


def zone_named(name: str) -> tzinfo:
    try:
        if re.fullmatch(r"(UTC|GMT)?[-+]\d\d?(:?\d\d)?", name, re.I):
            return timezone(timedelta(seconds=offset_s(name)))
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"unknown time zone {name!r}{suggest(name, available_timezones())}") from None


def naive(wall_s: float) -> datetime:
    return datetime.fromtimestamp(wall_s, UTC).replace(tzinfo=None)


def read_times(cells: Cells, zone: tzinfo | None, order: str | None) -> Times:
    try:
        columns, texts, wall_s, offsets = _written(cells, order) or _counted(cells)
    except StampError as error:
        raise cells.refuse(error.row, str(error)) from None
    if (odd := ~((wall_s > -70 * 365 * DAY_S) & (wall_s < 230 * 365 * DAY_S))).any():
        raise cells.refuse(int(odd.argmax()), "its time is not between 1900 and 2200")
    title = f"{cells.names[columns[0]]} {cells.units[columns[0]]}".replace("_", " ")
    own: tzinfo | None = next(
        (ZoneInfo(name) for words, name in _NAMED_ZONES.items() if re.search(words, title, re.I)), None
    )
    if found := re.search(r"\b(UTC|GMT)([-+]\d\d?(:?\d\d)?)?\b", title, re.I):
        own = zone_named(found[0].upper())
    again, bare = _second_passes(wall_s), np.isnan(offsets)
    if (own or zone) and bare.any():
        offsets[bare] = list(map(_offset_finder(own or zone), wall_s[bare].tolist(), again[bare].tolist()))
    elif bare.all():
        return Times(columns, wall_s, wall_s, False, again & _clocks_go_back(wall_s), texts)
    elif bare.any():
        raise cells.refuse(int(bare.argmax()), "this time has no zone, and others have; give --timezone")
    utc_s = wall_s - offsets
    if zone:
        wall_s = wall_at(np.where(np.isnan(utc_s), wall_s, utc_s), zone)
    return Times(columns, utc_s, wall_s, True, np.zeros(len(utc_s), bool), texts)


def wall_at(utc_s: Array, zone: tzinfo) -> Array:
    quarters, index = np.unique(utc_s // 900, return_inverse=True)  # clocks change on a quarter of an hour
    offsets = [datetime.fromtimestamp(900 * quarter, zone).utcoffset() or timedelta() for quarter in quarters.tolist()]
    return utc_s + np.array([offset.total_seconds() for offset in offsets])[index]


def _written(cells: Cells, order: str | None) -> tuple[list[int], list[str], Array, Array] | None:
    """Read times from a column of dates, with the time of day in it or in another. None if there is no such column."""

    def mostly(pattern: re.Pattern[str]) -> list[int]:
        samples = (column[:: len(column) // 20 + 1] for column in cells.columns)
        return [i for i, some in enumerate(samples) if 2 * sum(bool(pattern.fullmatch(c)) for c in some) > len(some)]

    if not (dated := mostly(STAMP)):
        return None
    variety = [len(set(cells.columns[index])) for index in dated]
    first = next(index for index, count in zip(dated, variety, strict=True) if 2 * count > max(variety))
    texts, parts, clocks = list(cells.columns[first]), _parts(cells), mostly(CLOCK)
    days = [re.sub(r"[T ]00:00(:00)?$", "", text) for text in texts]  # a spreadsheet adds midnight to a date
    dates_only = not any(found and found["hour"] for found in map(STAMP.fullmatch, set(days)))
    if dates_only and clocks:
        clock = (re.sub(r"(?<=:\d\d)[-–](?=\d\d?:\d\d$)", " - ", text) for text in cells.columns[clocks[0]])
        texts = [f"{day} {time}" for day, time in zip(days, clock, strict=True)]
    wall_s, offsets = parse_stamps(texts, order)
    if dates_only and not clocks and "hour" in parts:
        wall_s, texts = wall_s + _time_of_day_s(cells, parts), []
    return [first, *dated, *clocks, *(i for part, i in parts.items() if part != "moment")], texts, wall_s, offsets


def _counted(cells: Cells) -> tuple[list[int], list[str], Array, Array]:
    """Read times from numbers: year, month and day; a day of the year; Unix time; or a spreadsheet's serial days."""
    parts, offsets = _parts(cells), np.full(len(cells.lines), np.nan)
    used = [index for part, index in parts.items() if part != "moment"]
    if parts.keys() >= {"year", "month", "day"}:
        days = []
        for row, ymd in enumerate(zip(*(_numbers(cells, parts[p]) for p in ("year", "month", "day")), strict=True)):
            try:
                days.append(day_number(*map(int, ymd)))
            except (ValueError, OverflowError):
                raise StampError(row, "its year, month and day are no date") from None
        return used, [], np.array(days) * DAY_S + _time_of_day_s(cells, parts), offsets
    if parts.keys() >= {"day_of_year", "second_of_day"}:  # the years are not stated, so they are counted
        day = _numbers(cells, parts["day_of_year"])
        years = np.append(0, np.cumsum((np.diff(day) < -180) * np.maximum(day[:-1], 365)))
        start = day_number(_FIRST_UNDATED_YEAR, 1, 1) - 1
        return used, [], (start + day + years) * DAY_S + _numbers(cells, parts["second_of_day"]), offsets
    if "moment" in parts and re.fullmatch(r"[\d.,eE+]+", cells.columns[parts["moment"]][0]):
        values = _numbers(cells, parts["moment"])
        if 25_000 < values[0] < 75_000:
            return [parts["moment"]], [], ((values - _EXCEL_1970) * DAY_S).round(), offsets
        for unit in (1, 1e3, 1e6, 1e9):
            if 5e8 < values[0] / unit < 1.99e9:
                return [parts["moment"]], [], values / unit, np.zeros(len(values))
    first = ", ".join(column[0][:30] for column in cells.columns[:4])
    raise StampError(0, f"no column holds dates, such as 2024-01-31 13:00; the row starts with {first}")


def _parts(cells: Cells) -> dict[str, int]:
    named = list(enumerate(cells.names))[::-1]  # the first of its kind counts
    return {part: i for part, words in _PARTS.items() for i, name in named if re.fullmatch(words, name, re.I)}


def _numbers(cells: Cells, column: int) -> Array:
    values = []
    for row, text in enumerate(cells.columns[column]):
        if not re.fullmatch(r"\d+([.,]\d*)?([eE]\+?\d\d?)?(:00)*", text):
            raise StampError(row, f"{cells.names[column]} is {text[:40]!r}, and no part of a time")
        values.append(float(text.partition(":")[0].replace(",", ".")))
    return np.array(values)


def _time_of_day_s(cells: Cells, parts: dict[str, int]) -> Array:
    hour, minute = (_numbers(cells, parts[p]) if p in parts else np.zeros(len(cells.lines)) for p in ("hour", "minute"))
    first_hour = 1 if hour.min() >= 1 and hour.max() == 24 else 0  # hours numbered 1 to 24 are named by their ends
    return 3600 * (hour - first_hour) + 60 * minute


def _second_passes(wall_s: Array) -> Array:
    """Rows that come after a later or equal time, as when the clocks go back. The file may run either way."""
    way = -1 if np.median(np.diff(wall_s, append=wall_s[-1])) < 0 else 1
    forward = wall_s[::way]
    behind_s = np.append(-np.inf, np.maximum.accumulate(forward)[:-1]) - forward
    seen = np.ones(len(forward), bool)
    seen[np.unique(forward, return_index=True)[1]] = False
    return (seen | ((behind_s > 0) & (behind_s < 3600)))[::way]


def _clocks_go_back(wall_s: Array) -> Array:
    """Which times may be in an hour that clocks repeat: early on a Sunday in autumn, in either hemisphere."""
    month = wall_s.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1
    return (wall_s // DAY_S % 7 == 3) & np.isin(wall_s % DAY_S // 3600, (1, 2, 3)) & np.isin(month, (4, 10, 11))


def _offset_finder(zone: tzinfo | None) -> Callable[[float, bool], float]:
    def offset(wall_s: float, again: bool) -> float:
        moment = naive(wall_s).replace(tzinfo=zone)
        first, second = (each.utcoffset() or timedelta() for each in (moment, moment.replace(fold=1)))
        return np.nan if first < second else (second if again else first).total_seconds()

    return offset
