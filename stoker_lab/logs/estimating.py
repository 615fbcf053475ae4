"""`estimate`: a year under the logged controller, under Stoker and under the Threshold rule, in twins of a building."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, FIRST_MONDAY_S, Moment
from stoker.control.tick import Actor, Control
from stoker.errors import InputError
from stoker.plants.heating import draws, physics
from stoker.plants.heating.building import Building, outdoor_c
from stoker.plants.heating.plant import PRIMARY_FACTOR, HeatingPlant
from stoker.plants.heating.rules import ReferenceRule, Thermostat, thermostat_for
from stoker.series.logs import SiteLog
from stoker.series.weather import Weather
from stoker.tasks.tank.limits import DISINFECT, Disinfection, TankLimits
from stoker.tasks.tank.supply import LEAST_REACH_C
from stoker.tasks.tank.task import HotWaterTank
from stoker.twins.heating.building import TwinBuilding, Unknowns
from stoker.twins.heating.circuit import fit_circuit
from stoker.twins.heating.flat import Flat, fit_flat
from stoker.twins.heating.log import FlatLog
from stoker.twins.heating.thermostat import fit_thermostat
from stoker.twins.log import NoTwin
from stoker_lab.reports.progress import Update

TWINS, FEWEST_TWINS, USUAL_FLATS = 16, 6, 400  # a large building gets fewer twins, so that all have about so many flats
SETTLING_DAYS, SCORED_DAYS = 7, 28  # the scored days take their weather from all over the year
NINETY_PERCENT = 1.645
MODEL_ERROR = 0.06  # a share of the saving, for what all twins get wrong alike; chosen on seeds above 100
WELL_EXPLAINED = 0.8  # of the logged controller's switches
UNEXPLAINED_POINTS = 4.0  # added to the error if none of them is explained


@dataclass(frozen=True)
class Question:
    dwellings: int
    equipped: int
    limits: TankLimits
    heat_pump_kw: float | None = None
    weather: Weather | None = None

    def outdoor_c(self, day_of_year: int) -> Array:
        minutes = day_of_year * draws.DAY_MIN + np.arange(draws.DAY_MIN)
        return self.weather.outdoor_at(minutes) if self.weather else outdoor_c(minutes)


@dataclass(frozen=True)
class Year:
    """A controller's yearly figures, in each twin."""

    kwh: Array  # of electricity, for space heating and hot water
    cold_minutes: Array  # of a flat, with a tap open
    starts_a_day: Array


@dataclass(frozen=True)
class Estimate:
    question: Question
    flats: dict[str, Flat]
    thermostat: Thermostat
    explained: float
    unknowns: list[Unknowns]
    supply_c: float
    years: dict[str, Year]  # of "logged", "stoker" and "threshold"
    doubts: list[str]

    def saving_pct(self, controller: str) -> tuple[float, float]:
        """With half of its 90 % interval."""
        savings = 100 * (1 - self.years[controller].kwh / self.years["logged"].kwh)
        unexplained = UNEXPLAINED_POINTS * max(1 - self.explained / WELL_EXPLAINED, 0)
        error = np.linalg.norm([savings.std(ddof=1), MODEL_ERROR * savings.mean(), unexplained])
        return float(savings.mean()), float(NINETY_PERCENT * error)

    def figures(self, price: float) -> dict[str, Any]:
        (saving, half), logged = self.saving_pct("stoker"), self.years["logged"]
        percents = {"saving": saving, "low": saving - half, "high": saving + half}
        logged_kwh = float(logged.kwh.mean())
        figures: dict[str, Any] = {f"{name}_pct": value for name, value in percents.items()}
        figures |= {f"{name}_kwh": value / 100 * logged_kwh for name, value in percents.items()}
        figures |= {f"{name}_money": value / 100 * logged_kwh * price for name, value in percents.items()}
        threshold_pct = self.saving_pct("threshold")[0]
        figures |= {"price": price, "logged_kwh": logged_kwh, "threshold_saving_pct": threshold_pct}
        cold = self.years["stoker"].cold_minutes
        figures["cold_minutes"] = float(cold.mean())
        figures["low_cold_minutes"] = float(max(cold.mean() - NINETY_PERCENT * cold.std(ddof=1), 0))
        figures["high_cold_minutes"] = float(cold.mean() + NINETY_PERCENT * cold.std(ddof=1))
        figures |= {
            f"{name}_cold_minutes": float(self.years[name].cold_minutes.mean()) for name in ("logged", "threshold")
        }
        figures["starts_a_day"] = float(self.years["stoker"].starts_a_day.mean())
        figures["logged_starts_a_day"] = float(logged.starts_a_day.mean())
        counts = {"dwellings": self.question.dwellings, "equipped": self.question.equipped, "fitted": len(self.flats)}
        return figures | counts | {"doubts": self.doubts}


def estimate(sites: Mapping[str, SiteLog], question: Question, actor: Actor, seed: int, update: Update) -> Estimate:
    """Raises InputError if no log gives a twin."""
    random, limits = np.random.default_rng(seed), question.limits
    flats, supply_c, doubts = _fit_flats(sites, limits, update)
    logs = [flat.log for flat in flats.values()]
    thermostat, explained = fit_thermostat(logs) or (thermostat_for(supply_c), 1.0)
    if not any(np.isfinite(log.charge).any() for log in logs):
        doubts.append("the logs have no `charge`, so the present controller is taken to be the usual thermostat (RBC)")
    elif explained < WELL_EXPLAINED:
        doubts.append(
            f"a thermostat explains only {max(explained, 0):.0%} of the logged requests; the interval is wider"
        )
    if question.dwellings == 1:
        doubts.append("the flat is taken to be alone on its circuit; if it is not, give --dwellings")
    if any((log.charge == DISINFECT).any() for log in logs):  # both controllers then pay for it
        limits = limits.model_copy(update={"disinfection": Disinfection(owner="plant")})

    update(0.3, "fitting the circuit")
    twin = TwinBuilding(list(flats.values()), question.dwellings, supply_c, limits.min_run_min)
    heat_pump = question.heat_pump_kw and 1000 * question.heat_pump_kw / float(physics.heat_pump_w(question.dwellings))
    unknowns = fit_circuit(twin, thermostat, lambda day: question.outdoor_c(_day_of_year(day)), heat_pump, random)

    update(0.6, "running a year")
    count = min(max(USUAL_FLATS // question.dwellings, FEWEST_TWINS), TWINS)
    buildings = [twin.sample(each, _short_year(question, random), random) for each in unknowns[:count]]
    agents = count * question.dwellings
    control, threshold = Control(HotWaterTank(agents, limits)), ReferenceRule("threshold", agents)
    controllers: dict[str, Callable[[Arrays, Moment], Array]] = {
        "logged": ReferenceRule("rbc", agents, thermostat),
        "stoker": lambda readings, now: control.step(readings, now, actor).commands,
        "threshold": threshold,
    }
    years = {name: _year(buildings, each, thermostat, question.equipped) for name, each in controllers.items()}
    return Estimate(question, flats, thermostat, explained, unknowns, supply_c, years, doubts)


def _fit_flats(
    sites: Mapping[str, SiteLog], limits: TankLimits, update: Update
) -> tuple[dict[str, Flat], float, list[str]]:
    """With the temperature that the supply reaches, and why any flat was left out."""
    logs, flats, doubts = {}, {}, []
    for name, site in sites.items():
        try:
            logs[name] = FlatLog.of(site.rows, site.wall_s - FIRST_MONDAY_S)
        except NoTwin as error:
            doubts.append(f"{name}: {error}")
    supply_c = limits.supply_c
    if logs and "supply_c" not in limits.model_fields_set:
        supply_c = round(float(np.median([_highest_c(log) for log in logs.values()])), 1)
        if supply_c < LEAST_REACH_C:
            raise InputError(
                f"supply_c reaches only {supply_c:g} °C in the logs, which heats no tank; check its column"
            )
    for done, (name, log) in enumerate(logs.items()):
        update(0.3 * done / len(logs), "fitting the flats")
        try:
            flats[name] = fit_flat(log, supply_c, limits.tank_l)
        except NoTwin as error:
            doubts.append(f"{name}: {error}")
    if not flats:
        raise InputError("; ".join(doubts[:5]))
    return flats, supply_c, doubts


def _highest_c(log: FlatLog) -> float:
    """The level at which the supply stays when it is hottest, without the peaks of its noise."""
    supply_c = log.sensors_c[:, 2]
    return float(np.median(supply_c[supply_c >= np.nanquantile(supply_c, 0.995) - 1]))


def _day_of_year(day: int) -> int:
    return datetime.fromtimestamp(FIRST_MONDAY_S + day * DAY_S, UTC).timetuple().tm_yday - 1


def _short_year(question: Question, random: np.random.Generator) -> Array:
    """Outdoor temperatures for the settling days, and then for days that are spread evenly over a year."""
    days = (np.arange(-SETTLING_DAYS, SCORED_DAYS) + random.random()) / SCORED_DAYS % 1 * 365
    return np.concatenate([question.outdoor_c(int(day)) for day in days])


def _year(
    buildings: list[Building], controller: Callable[[Arrays, Moment], Array], thermostat: Thermostat, equipped: int
) -> Year:
    """The controller runs in the first `equipped` flats, and the logged one in the others."""
    plant = HeatingPlant(buildings)
    logged, has_it = ReferenceRule("rbc", plant.agents, thermostat), plant.position[:, None] < equipped
    while plant.steps_left:
        readings = plant.readings()
        plant.step(np.where(has_it, controller(readings, plant.now), logged(readings, plant.now)))
        if plant.minute == SETTLING_DAYS * draws.DAY_MIN:
            plant.start_scoring()
    indicators, to_year = plant.indicators(), 365 / SCORED_DAYS
    return Year(
        kwh=np.array([each.primary_kwh for each in indicators]) / PRIMARY_FACTOR * to_year,
        cold_minutes=plant.totals().cold_min.reshape(len(buildings), -1).mean(axis=1) * to_year,
        starts_a_day=np.array([each.starts_a_day for each in indicators]),
    )
