"""Dates and times as people and programs spell them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cache

import numpy as np

from stoker.arrays import Array
from stoker.clock import DAY_S

_MONTHS = "jan feb|fév|fev mar|mär|mrz|mrt apr|avr may|mai|mei jun|juin jul|juil aug|aoû sep oct|okt nov dec|dez|déc"
_MONTH = rf"(?:{_MONTHS.replace(' ', '|')})[a-zéû]*\.?"
_DATE = rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?(?P<date>
    \d{{4}}(?P<a>[-./])\d\d?(?P=a)\d\d? | \d\d?(?P<b>[-./])\s?\d\d?(?P=b)\s?(?:\d{{4}}|\d\d)
  | (?:19|20)\d\d[01]\d[0-3]\d(?=[T\s:]\d) | \d{{4}}[-\s]{_MONTH}[-\s]\d\d?
  | \d\d?(?:st|nd|rd|th|\.)?[-\s/]?{_MONTH}[-\s/,]*(?:\d{{4}}|\d\d) | {_MONTH}\s\d\d?(?:st|nd|rd|th)?,?\s\d{{4}})"""
_CLOCK = r"""(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?
    (?:\s*(?P<half>[ap])\.?m\.?)?(?:\s*Uhr)?"""
_ZONE = r"(?:\s*\(?(?P<zone>Z|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|UTC|GMT|CES?T)\)?)?"
_UNTIL = r"(?:\s+(?:[-–]|to)\s+\d.*|/\d{4}-.*)?"  # an interval counts from its start
STAMP = re.compile(rf"'?{_DATE}(?:(?:[T_:]|,?\s+(?:at\s+)?){_CLOCK}{_ZONE})?{_UNTIL}", re.I | re.X)
CLOCK = re.compile(r"\d\d?(?:[:h]\d\d|\s*[ap]m).*", re.I)
_OFFSETS_H = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2}
_EPOCH = date(1970, 1, 1).toordinal()


class StampError(ValueError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def parse_stamps(texts: Sequence[str], order: str | None) -> tuple[Array, Array]:
    """Seconds since 1970 on the file's own clock, and each row's offset from UTC, or NaN where it states none."""
    dates, seconds, offsets = [], [], []
    for row, text in enumerate(texts):
        found = STAMP.fullmatch(text)
        hour, minute = (int(found[name] or 0) if found else 99 for name in ("hour", "minute"))
        if not found or hour > (12 if found["half"] else 24) or minute > 59:
            raise StampError(row, f"{text[:40]!r} is not a date and time")
        if found["half"]:
            hour = hour % 12 + (12 if found["half"] in "pP" else 0)
        dates.append(found["date"].lower())
        seconds.append(3600 * hour + 60 * minute + float((found["second"] or "0").replace(",", ".")))
        offsets.append(offset_s(found["zone"]) if found["zone"] else np.nan)
    return _days(dates, order, any(seconds)) * DAY_S + seconds, np.array(offsets)


@cache
def offset_s(zone: str) -> float:
    """The offset from UTC of a zone such as `CET` or `+01:00`."""
    if found := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return (-1 if found[1] == "-" else 1) * (3600.0 * int(found[2]) + 60 * int(found[3] or 0))
    return 3600.0 * _OFFSETS_H[zone.upper()]


def day_number(year: int, month: int, day: int) -> int:
    return date(year + (2000 if year < 70 else 1900 if year < 100 else 0), month, day).toordinal() - _EPOCH


def _days(dates: list[str], order: str | None, has_times: bool) -> Array:
    """Days since 1970. Without `order`, use the one that gives real dates, or else clearly the shortest span."""
    distinct = list(dict.fromkeys(dates))
    readings: dict[str, list[int | None]] = {}
    for each in [order] if order else ["dmy", "mdy", "ymd"]:
        days = [_day(text, each, order_given=bool(order)) for text in distinct]
        if days not in readings.values():
            readings[each] = days
    whole = {each: np.array(days) for each, days in readings.items() if None not in days}
    if not whole:
        first = max(days.index(None) for days in readings.values())
        raise StampError(dates.index(distinct[first]), f"{distinct[first]!r} is no date, in the order of the others")
    best, *others = sorted(whole, key=lambda each: np.ptp(whole[each]))
    if not has_times or len(distinct) == 1:  # a year comes first only where the run of the dates shows it
        best, *others = [each for each in whole if each != "ymd"] or ["ymd"]
    if others and not (has_times and 3 * np.ptp(whole[best]) < np.ptp(whole[others[0]])):
        text = distinct[int(np.argmax(whole[best] != whole[others[0]]))]
        cause = f"the order of day and month in {text!r} is not clear; give --date-order {best} or {others[0]}"
        raise StampError(dates.index(text), cause)
    day_of = dict(zip(distinct, whole[best].tolist(), strict=True))
    return np.array([day_of[text] for text in dates], float)


def _day(text: str, order: str, order_given: bool) -> int | None:
    numbers = re.findall(r"\d+", text)
    if name := re.search(_MONTH, text):
        month = next(n for n, names in enumerate(_MONTHS.split(), 1) if re.match(names, name[0]))
        numbers, order = [numbers[0], str(month), numbers[1]], "ymd" if len(numbers[0]) == 4 else "dmy"
    elif len(numbers) == 1:
        numbers, order = [text[:4], text[4:6], text[6:]], "ymd"
    elif len(numbers[0]) == 4:
        order = "ymd"
    elif not order_given and (("." in text and order == "mdy") or (order == "ymd" and len(numbers[2]) == 4)):
        order = "dmy"
    with suppress(ValueError):
        return day_number(*(int(numbers[order.index(part)]) for part in "ymd"))
    return None
