"""Fits what no tank shows, the heat pump and the circuit, to the logged supply temperature.

Many twins with different values run under the logged controller. Each is then moved towards the values whose supply
rises, falls and stays hot as the real one did. This is ensemble Kalman inversion (Emerick and Reynolds, 2013). What
the log cannot tell stays as widely spread as it began.
"""

from collections.abc import Callable

import numpy as np

from stoker.arrays import Array
from stoker.plants.heating.plant import HeatingPlant
from stoker.plants.heating.rules import ReferenceRule, Thermostat, thermostat_for
from stoker.tasks.tank.limits import ASK
from stoker.twins.heating.building import TwinBuilding, Unknowns
from stoker.twins.heating.log import DAY_TICKS

MEMBERS, ROUNDS, MOST_DAYS = 40, 3, 14
PRIOR_SPREAD = np.array(Unknowns(heat_pump=0.5, circuit=0.45, space_heat=0.3, others_draws=0.25))  # of each logarithm
MODEL_ERROR = 0.03  # of each trait
PLANT_TRAITS, PLANT_DAYS = 3, 2  # the first traits hardly depend on the controller, and show in a short run
START_K, COOL_C = 2.5, 42.0


def fit_circuit(
    twin: TwinBuilding,
    thermostat: Thermostat | None,
    outdoor_of_day: Callable[[int], Array],
    heat_pump: float | None,
    equipped: float,
    random: np.random.Generator,
) -> list[Unknowns]:
    """Equally likely values. `outdoor_of_day` gives the minutes of a day that is counted as in `FlatLog`.

    Without a `thermostat` that acts like the logged controller, how often and how long the supply is hot is not used.
    Such a controller may join its neighbours' charges, which slows the supply's rise as a weak heat pump would. So the
    twins' flats join as often as the logged ones did, as far as they have it; `equipped` is that share.
    """
    log = max((flat.log for flat in twin.flats), key=lambda log: len(log.whole_days))
    used, most_days = (slice(None), MOST_DAYS) if thermostat else (slice(PLANT_TRAITS), PLANT_DAYS)
    joining = 0.0 if thermostat else equipped * _joining(twin)
    thermostat = thermostat or thermostat_for(twin.supply_c)
    days = log.whole_days[np.linspace(0, len(log.whole_days) - 1, min(most_days, len(log.whole_days))).astype(int)]
    outdoor_c = np.concatenate([outdoor_of_day(log.first_day + day) for day in (days[0], *days)])
    logged_c = log.sensors_c[:, 2].reshape(-1, DAY_TICKS)[log.whole_days]
    seen = _traits(logged_c.reshape(-1, 1), twin.supply_c)[used, 0]
    resampled = [logged_c[random.integers(len(logged_c), size=len(logged_c))].ravel() for _ in range(30)]
    error = np.hypot(_traits(np.transpose(resampled), twin.supply_c)[used].std(axis=1), MODEL_ERROR)

    members = PRIOR_SPREAD * random.standard_normal((MEMBERS, len(PRIOR_SPREAD)))
    if heat_pump:
        members[:, 0] = np.log(heat_pump)
    for _ in range(ROUNDS):
        plant = HeatingPlant([twin.sample(Unknowns(*np.exp(member)), outdoor_c, random) for member in members])
        traits = _traits(_supply_c(plant, thermostat, joining)[DAY_TICKS:], twin.supply_c)[used].T
        covariance = np.cov(members.T, traits.T)
        cross, own = np.vsplit(covariance[:, members.shape[1] :], [members.shape[1]])
        targets = seen + ROUNDS**0.5 * error * random.standard_normal(traits.shape)
        members += (targets - traits) @ np.linalg.solve(own + ROUNDS * np.diag(error**2), cross.T)
        members = members.clip(-4 * PRIOR_SPREAD, 4 * PRIOR_SPREAD)
    return [Unknowns(*np.exp(member).tolist()) for member in members]


def _joining(twin: TwinBuilding) -> float:
    """The share of the logged flats that ask for heat in the tick after the supply starts to rise."""
    logs = [flat.log for flat in twin.flats]
    asked = [log.charge[1:][_starts(log.sensors_c[:-1, 2], log.sensors_c[1:, 2])] == ASK for log in logs]
    return float(sum(map(np.sum, asked)) / max(sum(map(len, asked)), 1))


def _starts(before_c: Array, after_c: Array) -> Array:
    return (before_c < COOL_C) & (after_c - before_c > START_K)


def _supply_c(plant: HeatingPlant, thermostat: Thermostat, joining: float) -> Array:
    """(ticks, buildings)."""
    rule, joins = ReferenceRule("rbc", plant.agents, thermostat), plant.spread_evenly(joining)
    last_c, supply_c = plant.readings()["supply_c"], []
    while plant.steps_left:
        readings = plant.readings()
        supply_c.append(readings["supply_c"][plant.circuits["first"]])
        joined, last_c = joins & _starts(last_c, readings["supply_c"]), readings["supply_c"]
        plant.step(np.where(joined[:, None], ASK, rule(readings, plant.now)))
    return np.array(supply_c)


def _traits(supply_c: Array, reach_c: float) -> Array:
    """Logarithms, as (traits, buildings), of the supply's rises and falls, and of how often and long it is hot."""
    before_c, change_k = supply_c[:-1], np.diff(supply_c, axis=0)
    starting = _starts(before_c, supply_c[1:])
    second = np.roll(starting, 1, axis=0)
    cooling = (before_c > COOL_C) & (before_c < reach_c - 14) & (change_k < START_K / 2)
    ticks = np.isfinite(change_k).sum(axis=0)

    def mean(values: Array, where: Array) -> Array:
        return np.where(where, np.nan_to_num(values), 0).sum(axis=0) / where.sum(axis=0).clip(1)

    traits = [
        mean(change_k, starting) + 0.5,
        mean(before_c + change_k, second) - 30,
        0.05 - mean(change_k, cooling).clip(max=0),
        starting.sum(axis=0) / ticks * DAY_TICKS + 0.3,
        (before_c > reach_c - 12).sum(axis=0) / ticks + 0.01,
        (before_c > reach_c - 2).sum(axis=0) / ticks + 0.03,
    ]
    return np.log(np.clip(traits, 1e-3, None))
