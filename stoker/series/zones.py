"""Time zones: their names in options and headers, and what daylight saving does to a file's local times."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from stoker.arrays import Array
from stoker.clock import DAY_S
from stoker.errors import InputError
from stoker.series.stamps import OFFSET, offset_s
from stoker.settings import suggest

# Publishers write CET where they mean CET and CEST.
_ABBREVIATIONS = {
    "CES?T|MES?Z": "Europe/Brussels",
    "EES?T|OES?Z": "Europe/Athens",
    "WET": "Europe/Lisbon",
    "BST|UK": "Europe/London",
    "E[SDP]T": "America/New_York",
    "C[SDP]T": "America/Chicago",
    "M[SDP]T": "America/Denver",
    "P[SDP]T": "America/Los_Angeles",
    "AEST": "Australia/Brisbane",
    "JST": "Asia/Tokyo",
}


def zone_named(name: str) -> tzinfo:
    try:
        if re.fullmatch(OFFSET, name, re.I):
            return timezone(timedelta(seconds=offset_s(name)))
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"unknown time zone {name!r}{suggest(name, available_timezones())}") from None


def zone_in(words: str, given: tzinfo | None) -> tzinfo | None:
    """The zone that a header names. A `given` fixed offset says that one such as CET has no daylight saving."""
    for region, city in re.findall(r"\b([A-Z][a-z]+)/([A-Z][a-z]+(?:[ _-][A-Z][a-z]+)?)", words):
        for name in (city.replace(" ", "_"), city.split()[0]):
            with suppress(KeyError, ValueError, OSError):
                return ZoneInfo(f"{region}/{name}")
    for letters, name in _ABBREVIATIONS.items():
        if re.search(rf"\b({letters})\b", words.upper()):
            return given if isinstance(given, timezone) and given.utcoffset(None) else ZoneInfo(name)
    if found := re.search(r"(?:\b|time|date)(?:UTC|GMT|(?-i:TU))(?:time|date)*\s?([-+]\d\d?(:?\d\d)?)?\b", words, re.I):
        return zone_named(found[1] or "+0")
    return None


def naive(wall_s: float) -> datetime:
    return datetime.fromtimestamp(wall_s, UTC).replace(tzinfo=None)


def wall_at(utc_s: Array, zone: tzinfo) -> Array:
    quarters, index = np.unique(utc_s // 900, return_inverse=True)  # clocks change on a quarter of an hour
    offsets = [datetime.fromtimestamp(900 * quarter, zone).utcoffset() or timedelta() for quarter in quarters.tolist()]
    return utc_s + np.array([offset.total_seconds() for offset in offsets])[index]


def offsets_at(wall_s: Array, again: Array, zone: tzinfo) -> Array:
    """Each local time's offset from UTC, or NaN if the clocks skipped it. `again` marks an hour's second pass."""
    quarters, index = np.unique(wall_s // 900, return_inverse=True)
    moments = [naive(900 * quarter).replace(tzinfo=zone) for quarter in quarters.tolist()]
    first, second = (
        np.array([(moment.replace(fold=fold).utcoffset() or timedelta()).total_seconds() for moment in moments])[index]
        for fold in (0, 1)
    )
    return np.where(first < second, np.nan, np.where(again, second, first))


def second_passes(wall_s: Array) -> Array:
    """Rows that come after a later or equal time, as when the clocks go back. The file may run either way."""
    way = -1 if np.median(np.diff(wall_s, append=wall_s[-1])) < 0 else 1
    forward = wall_s[::way]
    behind_s = np.append(-np.inf, np.maximum.accumulate(forward)[:-1]) - forward
    seen = np.ones(len(forward), bool)
    seen[np.unique(forward, return_index=True)[1]] = False
    return (seen | ((behind_s > 0) & (behind_s < 3600)))[::way]


def clocks_go_back(wall_s: Array) -> Array:
    """Which times may be in an hour that clocks repeat: early on a Sunday in autumn, in either hemisphere."""
    return is_sunday_in(wall_s, (4, 10, 11)) & np.isin(wall_s % DAY_S // 3600, (1, 2, 3))


def is_sunday_in(wall_s: Array, months: tuple[int, ...]) -> Array:
    month = wall_s.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1
    return (wall_s // DAY_S % 7 == 3) & np.isin(month, months)  # 1970 began on a Thursday
