"""From users' files to hourly histories of meters."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, FIRST_MONDAY_S
from stoker.errors import InputError
from stoker.forecasts.days_off import ForecastLimits
from stoker.series import regular
from stoker.series.numbers import only_rises
from stoker.series.table import Reading, Series, TimeTable, celsius
from stoker.series.times import period_before
from stoker.series.units import Amount, amount_in
from stoker.series.zones import naive
from stoker.settings import validate

log = logging.getLogger(__name__)

HOUR_S = 3600
MAX_METERS, MAX_YEARS = 2000, 30
OUTDOOR_NAMES = ("t_out*", "*outdoor*", "*outside*", "t_amb*", "t zewn*", "temp", "temperature", "*temp*")


@dataclass(frozen=True)
class Meter:
    name: str
    utc_s: Array  # of each hour's start
    history: Arrays
    stamps: dict[float, str]  # as the file spells its times

    def until(self, hour: int) -> Arrays:
        return {name: values if name == "holidays" else values[:hour] for name, values in self.history.items()}

    @property
    def is_oracle(self) -> bool:
        """Its weather forecast is the weather that came."""
        forecast_c, came_c = self.history["outdoor_in_24h_c"][:-24], self.history["outdoor_c"][24:]
        known = np.isfinite(forecast_c + came_c)
        return bool(known.any() and np.allclose(forecast_c[known], came_c[known]))

    def stamp(self, hour: int) -> str:
        return self.stamps.get(self.utc_s[hour]) or str(naive(self.history["local_s"][hour] + FIRST_MONDAY_S))


@dataclass(frozen=True)
class Sources:
    files: Sequence[Path]
    reading: Reading = Reading()  # noqa: RUF009  (it is frozen)
    columns: Sequence[str] = ()
    weather: Path | None = None
    outdoor: str | None = None
    flow: str | None = None
    cumulative: bool = False
    span_s: tuple[float, float] = (-np.inf, np.inf)  # on the files' own clock
    holidays: str | None = None  # a place, as in a site file
    outdoor_forecast: str | None = None  # a column with what was forecast for each hour, a day before it


def grid(table: TimeTable, step_s: float, span_s: tuple[float, float] = (-np.inf, np.inf)) -> tuple[Array, Array]:
    """The edges of regular steps over a file's rows, and each step's `local_s`."""
    times = table.times
    rows = np.flatnonzero(np.isfinite(times.utc_s) & (times.wall_s >= span_s[0]) & (times.wall_s < span_s[1]))
    if len(rows) < 2:
        raise InputError(f"{table.path}: it has fewer than two rows in the period")
    rows = rows[np.argsort(times.utc_s[rows], kind="stable")]
    utc_s, offsets = times.utc_s[rows], (times.wall_s - times.utc_s)[rows]
    if utc_s[-1] - utc_s[0] > MAX_YEARS * 365 * DAY_S:
        raise table.cells.refuse(rows[0], f"its rows span more than {MAX_YEARS} years; is this time wrong?")
    earliest_s = utc_s[0] - table.ends * period_before(np.unique(utc_s))[0]
    first_s = (earliest_s + offsets[0]) // step_s * step_s - offsets[0]
    edges = first_s + step_s * np.arange((utc_s[-1] - first_s) // step_s + 2)
    offset = offsets[np.maximum(np.searchsorted(utc_s, edges[:-1], "right") - 1, 0)]
    return edges, edges[:-1] + offset - FIRST_MONDAY_S


def read_meters(sources: Sources) -> list[Meter]:
    weather = TimeTable(sources.weather, sources.reading) if sources.weather else None
    calendar = validate(ForecastLimits, {"holidays": sources.holidays}, "--holidays").calendar()
    meters: list[Meter] = []
    for path in sources.files:
        table = TimeTable(path, sources.reading)
        edges, local_s = grid(table, HOUR_S, sources.span_s)
        outdoor = _outdoor(weather or table, sources.outdoor) if weather or sources.outdoor else None
        flow = table.series(sources.flow) if sources.flow else None
        forecast = (weather or table).series(sources.outdoor_forecast) if sources.outdoor_forecast else None
        taken = {each.name for each in ((flow,) if weather else (flow, outdoor, forecast)) if each}
        names = [name for pattern in sources.columns for name in table.matching(pattern)]
        names = names if sources.columns else [name for name in table.names if not table.counts_rows(name)]
        if not (names := [name for name in dict.fromkeys(names) if name not in taken]):
            raise InputError(f"{path}: it has no meter; its columns of numbers are {', '.join(table.names) or 'none'}")
        if flow and len(names) > 1:
            raise InputError(f"{path}: --flow belongs to one meter; pick it with --column from {', '.join(names[:20])}")
        if len(meters) + len(names) > MAX_METERS:
            raise InputError(f"{path}: there are more than {MAX_METERS} meters; pick some with --column")
        shared = {"local_s": local_s, "outdoor_c": np.full(len(local_s), np.nan)}
        shared["flow_m3"] = _hourly(flow, edges, sources.cumulative, path) if flow else shared["outdoor_c"]
        shared |= {"outdoor_in_24h_c": shared["outdoor_c"]} | calendar
        if forecast and not outdoor:
            raise InputError("--outdoor-forecast needs the measured temperature too; name it with --outdoor")
        if forecast:
            shared["outdoor_in_24h_c"] = regular.means(celsius(forecast), edges + DAY_S)
        if outdoor:
            if outdoor.zoned != table.times.zoned:
                raise InputError(f"only one of {path} and {sources.weather} states a zone; give --timezone")
            shared["outdoor_c"] = regular.means(celsius(outdoor), edges)
            if weather and np.isnan(shared["outdoor_c"]).all():
                raise InputError(f"{weather.path}: it has no hourly temperature in the period of {path}")
        stamps = dict(zip(table.times.utc_s.tolist(), table.written.texts, strict=False))
        for name in names:
            load = _hourly(table.series(name), edges, sources.cumulative, path)
            known = {meter.name for meter in meters}
            unique = next((each for each in (name, f"{path.name}: {name}") if each not in known), f"{path}: {name}")
            meters.append(Meter(unique, edges[:-1], shared | {"heat_kwh": load}, stamps))
    return meters


def _outdoor(table: TimeTable, name: str | None) -> Series:
    guesses = [table.names, *map(table.matching, OUTDOOR_NAMES)]
    if not (name := name or next((found[0] for found in guesses if len(found) == 1), None)):
        raise InputError(f"{table.path}: name the outdoor temperature with --outdoor: {', '.join(table.names)}")
    return table.series(name)


def _hourly(series: Series, edges: Array, cumulative: bool, path: Path) -> Array:
    """kWh or m³ in each hour. Rows under an hour apart are added up, unless their unit is a power or a rate."""
    step_s = regular.usual_step_s(series)
    if step_s > 1.5 * HOUR_S and not series.on_change:
        log.warning(
            "%s: %s is read only every %.0f hours, which gives no hourly load", path, series.name, step_s / 3600
        )
        return np.full(len(edges) - 1, np.nan)
    words = [series.unit, series.heading, series.name]
    unit = next(filter(None, (amount_in(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", each)) for each in words)), None)
    factor, rate = unit or Amount(1.0, bool(re.search(r"power|/h\b", " ".join(words), re.I)))
    if cumulative or (not (unit and rate) and only_rises(series.values)):
        return factor * regular.amounts(series, edges)
    values = factor * regular.means(series, edges) * (1 if rate or series.on_change else max(round(HOUR_S / step_s), 1))
    return np.where(values >= 0, values, np.nan)
