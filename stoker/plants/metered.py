"""Made-up substations and rooms, which take no commands. The shipped forecasts learn from these, and no real data."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S
from stoker.plants import YEAR_START
from stoker.plants.sites import Sites

DAYS = 140


class Metered(Sites):
    """A plant that plays a history, a row for each site, over and over."""

    def __init__(self, signals: Arrays, period_s: float) -> None:
        agents, length = next(iter(signals.values())).shape
        super().__init__(agents, seed=0, test=False)
        self._signals, self.period_s, self._length = signals, period_s, length

    def readings(self) -> Arrays:
        return {name: values[:, (self.ticks - 1) % self._length] for name, values in self._signals.items()}

    def advance(self, commands: Array) -> Array:
        return np.ones(self.agents, bool)

    def history(self, site: int) -> Arrays:
        local_s = YEAR_START.local_s + self.period_s * np.arange(self._length)
        return {name: values[site] for name, values in self._signals.items()} | {"local_s": local_s}


def _lagged(values: Array, steps: Array | float) -> Array:
    result = values.copy()
    for step in range(1, values.shape[1]):
        result[:, step] = result[:, step - 1] + (values[:, step] - result[:, step - 1]) / steps
    return result


def _outdoor_c(sites: int, hours: Array, random: np.random.Generator) -> Array:
    per_hour = 1 / (hours[1] - hours[0])
    noise = random.normal(0, 1, (sites, len(hours))) * (hours > 0)
    weather = _lagged(_lagged(noise, 60 * per_hour), 8 * per_hour) * 45 * per_hour**0.5
    season = random.uniform(-2, 6, (sites, 1)) + 8 * (hours / hours[-1]) ** 2
    return season + weather + random.uniform(1, 4, (sites, 1)) * np.cos((hours - 15) * np.pi / 12)


def _daily(hours: Array, at_h: Array, width_h: float) -> Array:
    """A bump each day, two hours later at weekends."""
    return np.exp(-((((hours - at_h - 2 * (hours // 24 % 7 >= 5) + 12) % 24 - 12) / width_h) ** 2))


def substations(sites: int, seed: int, test: bool = False) -> Metered:
    """Space heating with a night setback, hot water with two peaks, or both."""
    random, hours = np.random.default_rng([seed, test]), np.arange(DAYS * 24.0)

    def trait(low: float, high: float) -> Array:
        return random.uniform(low, high, (sites, 1))

    outdoor_c = _outdoor_c(sites, hours, random)
    heating = np.maximum(trait(16, 20) - _lagged(outdoor_c, trait(1, 10)[:, 0]), 0) / 15
    heating *= 1 - trait(0, 0.4) * _daily(hours, trait(0, 3), 3) + trait(0, 0.3) * _daily(hours, trait(5, 8), 2)
    heating *= 1 + trait(0.05, 0.3) * _lagged(random.normal(0, 1, heating.shape), 4.0)
    taps = (
        trait(0.2, 0.6) + trait(0, 1) * _daily(hours, trait(6, 9), 2) + trait(0.5, 2) * _daily(hours, trait(18, 21), 3)
    )
    shape, share = trait(1, 6) ** 2, trait(-0.5, 1.5).clip(0, 1)
    load = trait(2, 8) ** 2 * (share * heating + (1 - share) * taps * random.gamma(shape, 1 / shape, taps.shape))
    flow = load / (1.163 * (35 - 0.6 * outdoor_c)) * random.normal(1, 0.03, load.shape)
    forecast_c = np.roll(outdoor_c, -24, axis=1) + trait(2, 10) * _lagged(random.normal(0, 1, load.shape), 12.0)
    weather = {"outdoor_c": outdoor_c, "outdoor_in_24h_c": forecast_c}
    return Metered({"heat_kwh": load.clip(0), "flow_m3": flow.clip(0)} | weather, 3600.0)


def rooms(sites: int, seed: int, test: bool = False) -> Metered:
    """Air and walls, a radiator under a timed thermostat, sun and people."""
    random, hours = np.random.default_rng([seed, test]), np.arange(DAYS * DAY_S // 900) / 4
    outdoor_c = _outdoor_c(sites, hours, random)
    loss, coupling, power, set_c, setback_k, wake_h, sun = random.uniform(
        [0.003, 0.05, 0.008, 19, 0, 5, 0], [0.01, 0.2, 0.02, 23, 5, 8, 0.15], (sites, 7)
    ).T
    gains = sun[:, None] * _daily(hours, np.array(13), 3) + 0.1 * _lagged(random.normal(0, 1, outdoor_c.shape), 5.0)
    air_c, wall_c, radiator_c, records = set_c, set_c, set_c, []
    for step, hour in enumerate(hours % 24):
        wanted_c = set_c - setback_k * ((hour < wake_h) | (hour >= 22))
        radiator_c = radiator_c + 0.35 * (air_c + 40 * (wanted_c - air_c + 0.5).clip(0, 1) - radiator_c)
        passed = coupling * (wall_c - air_c)
        air_c = air_c + loss * (outdoor_c[:, step] - air_c) + power * (radiator_c - air_c) + passed + gains[:, step]
        wall_c = wall_c - passed / 8
        records.append((air_c, radiator_c))
    room_c, heating_c = np.array(records).transpose(1, 2, 0)
    room_c = (room_c + random.normal(0, 0.015, room_c.shape)).round(2)
    return Metered({"room_c": room_c, "outdoor_c": outdoor_c, "heating_c": heating_c}, 900.0)
