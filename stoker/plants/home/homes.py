"""A batch of homes. It judges the guarantees by itself. See docs/home-energy.md for its equations."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, Moment
from stoker.plants import Plant
from stoker.plants.home.world import World, held_out_days, made_up
from stoker.tasks.home.limits import EFFICIENCY, SLOTS, STEP_H, HomeLimits

SET_C, BOOST_K, THERMOSTAT_H = 20.5, 2.0, 0.5  # THERMOSTAT_H is the time in which the thermostat closes a gap
PUBLISHED_H = 13  # when tomorrow's prices come out
TRAINING_DAYS = 40
LEAST_A, MAINS_KV = 6, 0.23  # a charger pauses below this current
LIMITS = HomeLimits()
START = datetime(2029, 1, 1, tzinfo=UTC)


def street(agents: int, seed: int, test: bool = False) -> "Homes":
    """For tests, one street through the seasons. For training, each home has a market and a season of its own."""
    random = np.random.default_rng([seed, test])
    days = held_out_days(seed)[None] if test else random.integers(365, size=(agents, 1)) + np.arange(TRAINING_DAYS)
    return Homes(agents, made_up(days, random), random)


class Homes(Plant):
    unsafe_commands = 0

    def __init__(
        self, homes: int, world: World, random: np.random.Generator, copies: int = 1, start: datetime = START
    ) -> None:
        """Each home is there `copies` times. `start` is a midnight, in the zone that the households live by."""
        self.agents, self.ticks, self._start = homes * copies, 0, start
        self.length = world.price.shape[1]
        drawn = _draw(homes, world, random)
        self.home = SimpleNamespace(**{name: np.concatenate([each] * copies) for name, each in drawn.items()})
        self.room_c, self.battery_pct = np.full(self.agents, SET_C), np.full(self.agents, 30.0)
        self._need_kwh, self._leaves, self._loaded, self._by, self._running = np.zeros((5, self.agents))
        flows = ("grid_kw", "solar_kw", "heat_pump_kw", "battery_kw", "car_kw")
        self._flows = {name: np.zeros(self.agents) for name in flows}
        self._begin()

    @property
    def now(self) -> Moment:
        utc = self._start.astimezone(UTC) + timedelta(minutes=15 * self.ticks)
        return Moment.of(utc.astimezone(self._start.tzinfo))

    @property
    def steps_left(self) -> int:
        return self.length - self.ticks

    def _begin(self) -> None:
        """Cars come and go, and appliances are loaded, by the wall clock."""
        h, self._at = self.home, self.ticks % self.length
        self._slot = round((self.now.local_s - Moment.of(self._start).local_s) / 900)
        at = self._slot % self.length
        gone, late = self._slot >= self._leaves, (self._slot + LIMITS.appliance_slots > self._by) & (self._loaded > 0)
        self.unsafe_commands += int(np.count_nonzero(gone & (self._need_kwh > 0.05)) + np.count_nonzero(late))
        self._need_kwh = np.where(h.arrival_kwh[:, at] > 0, h.arrival_kwh[:, at], self._need_kwh * ~gone)
        self._leaves = np.where(h.arrival_kwh[:, at] > 0, self._slot + h.stay[:, at], self._leaves)
        self._loaded = np.where(h.window[:, at] > 0, 1.0, self._loaded * ~late)
        self._by = np.where(h.window[:, at] > 0, self._slot + h.window[:, at], self._by)

    def readings(self) -> Arrays:
        """Powers are means over the period that ended."""
        h, at, hour = self.home, self._at, self.now.local_s % DAY_S / 3600
        known = min(round((24 * (1 + (hour >= PUBLISHED_H)) - hour) / STEP_H), SLOTS, self.length - at)
        prices = np.full((self.agents, SLOTS), np.nan, np.float32)
        prices[:, :known] = h.price[:, at : at + known]
        sizes = ("fuse_kw", "heat_pump_max_kw", "battery_kwh", "battery_max_kw", "car_max_kw", "appliance_kw")
        readings = self._flows | {name: getattr(h, name) for name in sizes}
        return readings | {
            "prices": prices,
            "car_min_kw": h.car_min_kw,
            "import_limit_kw": np.fmin(h.limit_kw[:, at], h.fuse_kw),
            "outdoor_c": h.outdoor_c[:, at],
            "room_c": np.where(h.heat_pump_max_kw > 0, self.room_c, np.nan),
            "battery_pct": self.battery_pct,
            "car_need_kwh": self._need_kwh,
            "departure_h": self._leaves % SLOTS * STEP_H,
            "appliance_ready": self._loaded,
            "appliance_by_h": self._by % SLOTS * STEP_H,
        }

    def step(self, commands: Array) -> None:
        h, at, (boost, least_kw, most_kw, car_kw, start) = self.home, self._at, np.asarray(commands, float).T
        heated = h.heat_pump_max_kw > 0
        wrong = heated & np.where(boost > 0, self.room_c > LIMITS.comfort_high_c, self.room_c < LIMITS.comfort_low_c)
        self.room_c, heat_pump_kw = heat(h, self.room_c, h.outdoor_c[:, at], h.gains_kw[:, at], boost > 0)
        car_kw = np.minimum(np.minimum(car_kw * (car_kw >= h.car_min_kw - 1e-9), h.car_max_kw), self._need_kwh / STEP_H)
        self._need_kwh = (self._need_kwh - STEP_H * car_kw).round(6)
        self._running = np.where(self._loaded * start > 0, LIMITS.appliance_slots, np.maximum(self._running - 1, 0))
        self._loaded = self._loaded * (start <= 0)
        net_kw = h.load_kw[:, at] + heat_pump_kw + car_kw + h.appliance_kw * (self._running > 0) - h.solar_kw[:, at]
        battery_kw = (-net_kw).clip(least_kw, most_kw).clip(-h.battery_max_kw, h.battery_max_kw)
        stored_kwh = STEP_H * battery_kw * np.where(battery_kw > 0, EFFICIENCY, 1 / EFFICIENCY)
        self.battery_pct = self.battery_pct + 100 * stored_kwh / np.maximum(h.battery_kwh, 1e-9)
        wrong |= self.battery_pct < LIMITS.battery_low_pct - 0.01
        wrong |= self.battery_pct > LIMITS.battery_high_pct + 0.01
        self.battery_pct = self.battery_pct.clip(0, 100)
        self.unsafe_commands += int(np.count_nonzero(wrong | (net_kw + battery_kw > h.fuse_kw + 1e-3)))
        flows = net_kw + battery_kw, h.solar_kw[:, at], heat_pump_kw, battery_kw, car_kw
        self._flows = dict(zip(self._flows, flows, strict=True))
        self.ticks += 1
        self._begin()


def cop(outdoor_c: Array) -> Array:
    return (3.2 + 0.08 * outdoor_c).clip(1.5, 5)


def heat(
    h: SimpleNamespace, room_c: Array, outdoor_c: Array, gains_kw: Array, boost: Array | bool
) -> tuple[Array, Array]:
    """The room a period later, and the heat pump's electric power. Its own thermostat is always in charge."""
    lost_kw = h.loss_kw_k * (room_c - outdoor_c) - gains_kw
    wanted_kw = lost_kw + h.mass_kwh_k * (SET_C + BOOST_K * boost - room_c) / THERMOSTAT_H
    heat_kw = np.minimum(np.maximum(wanted_kw, 0), h.heat_pump_max_kw * cop(outdoor_c))
    room_c = np.minimum(room_c + STEP_H * (heat_kw - lost_kw) / h.mass_kwh_k, 25.0)  # above this, people open windows
    return room_c, heat_kw / cop(outdoor_c)


def _draw(homes: int, world: World, random: np.random.Generator) -> Arrays:
    """Four homes in five have each device."""
    steps = world.price.shape[1]
    days, hours = steps // SLOTS, np.arange(steps) % SLOTS * STEP_H

    def between(low: float, high: float, *shape: int) -> Array:
        return random.uniform(low, high, (homes, *shape))

    pump, panels, battery, car, appliance = (between(0, 1, 5) < 0.8).T
    loss_kw_k, battery_kwh = between(0.12, 0.26), between(5, 13) * battery
    breakfast = np.exp(-(((hours - between(6.5, 8.5, 1)) / 1.2) ** 2))
    meals = breakfast + 2 * np.exp(-(((hours - between(18, 20, 1)) / 2) ** 2))
    load_kw = between(0.7, 1.4, 1) * (0.18 + 0.12 * (hours > 7) + 0.3 * meals) * random.gamma(4, 0.25, (homes, steps))
    load_kw += between(1, 2.2, steps) * (between(0, 1, steps) < 0.01 + 0.05 * meals)
    arrival_kwh, stay, window, limit_kw = np.zeros((4, homes, steps))
    rows, midnights = np.arange(homes)[:, None], SLOTS * np.arange(days)
    finishes = np.arange(days) < days - 1
    comes = (between(66, 80, 1) + between(-8, 8, days)).astype(int)
    leaves = SLOTS + (between(26, 34, 1) + 20 * (between(0, 1, days) < 0.25)).astype(int)
    stay[rows, midnights + comes] = leaves - comes
    arrival_kwh[rows, midnights + comes] = between(3, 20, days) * (between(0, 1, days) < 0.8) * car[:, None] * finishes
    mornings = between(0, 1, days) < 0.5
    loads = np.where(mornings, between(28, 36, days), between(76, 88, days)).astype(int)
    used = (between(0, 1, days) < 0.7) * appliance[:, None] * finishes
    window[rows, midnights + loads] = (np.where(mornings, 72, SLOTS + 28) - loads) * used
    events = (random.random((len(world.price), days)) < 0.15).repeat(SLOTS, axis=1) & (hours >= 17) & (hours < 20)
    shared = {name: np.broadcast_to(values, (homes, steps)) for name, values in vars(world).items()}
    drawn = shared | {
        "fuse_kw": random.choice([14.5, 17.3, 22.0], homes),
        "loss_kw_k": loss_kw_k,
        "mass_kwh_k": loss_kw_k * between(35, 70),
        "heat_pump_max_kw": loss_kw_k * between(12, 15) * pump,
        "gains_kw": 0.4 + between(1, 4, 1) * world.sun_kw_m2,
        "solar_kw": between(3, 9, 1) * panels[:, None] * world.sun_kw_m2 * between(0.75, 1.05, steps),
        "load_kw": load_kw,
        "battery_kwh": battery_kwh,
        "battery_max_kw": battery_kwh * between(0.35, 0.5),
        "car_max_kw": random.choice([3.7, 7.4, 11.0], homes) * car,
        "appliance_kw": between(0.7, 1.6) * appliance,
        "arrival_kwh": arrival_kwh,
        "stay": stay,
        "window": window,
        "limit_kw": limit_kw + np.where(events, 3.0, np.nan),
    }
    phases = np.select([drawn["car_max_kw"] >= 11, car], [3, 1])
    return drawn | {"car_min_kw": np.ceil(10 * phases * LEAST_A * MAINS_KV) / 10}
