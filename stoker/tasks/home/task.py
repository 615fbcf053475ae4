"""The task. A home's sizes are signals, given as constants, so that one policy suits any home."""

from typing import Any, ClassVar

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.tasks.home import outlook, safety
from stoker.tasks.home.features import FEATURES, features
from stoker.tasks.home.limits import LEAST_CAR_KW, SLOTS, STEP_H, HomeLimits
from stoker.tasks.process import within
from stoker.tasks.task import Feed, Signal, Span, Task

BATTERY_KW, CAR_KW = 30.0, 22.0
SUNNY_KW = 1.5  # of surplus, at which the rules use it


class HomeEnergy(Task):
    name = "home-energy"
    period_s = 900.0
    plant = "stoker.plants.home.homes:street"
    signals = (
        Signal("grid_kw", -100, 100),  # import is positive
        Signal("fuse_kw", 1, 100),
        Signal("import_limit_kw", 0, 100, optional=True),  # from the grid operator; none, if not below the fuse
        Signal("solar_kw", -1, 100, optional=True),
        Signal("outdoor_c", -60, 60, optional=True),
        Signal("room_c", 1, 50, optional=True),
        Signal("heat_pump_kw", -1, 50, optional=True),  # electric
        Signal("heat_pump_max_kw", 0, 50, optional=True),
        Signal("battery_pct", 0, 100, optional=True),
        Signal("battery_kw", -BATTERY_KW, BATTERY_KW, optional=True),  # charging is positive
        Signal("battery_kwh", 0, 200, optional=True),
        Signal("battery_max_kw", 0, BATTERY_KW, optional=True),
        Signal("car_need_kwh", 0, 200, optional=True),  # 0 while it is away or full
        Signal("car_kw", -1, 2 * CAR_KW, optional=True),
        Signal("car_max_kw", 0, CAR_KW, optional=True),
        Signal("departure_h", 0, 24, optional=True),  # local time of day
        Signal("appliance_ready", 0, 1, optional=True),  # loaded, and waiting for its start
        Signal("appliance_kw", 0, 20, optional=True),
        Signal("appliance_by_h", 0, 24, optional=True),
    )
    feeds = (Feed("prices", SLOTS, -10, 50),)
    features = FEATURES
    # The battery holds the meter at zero by itself, as far as the window from least to most lets it.
    commands = (
        Span("boost", 0, 1),
        Span("battery_least_kw", -BATTERY_KW, BATTERY_KW),
        Span("battery_most_kw", 0, BATTERY_KW),
        Span("car_set_kw", 0, CAR_KW),
        Span("appliance_start", 0, 1),
    )
    equipment = (
        ("boost", "room_c", "heat_pump_max_kw"),
        ("battery_least_kw", "battery_most_kw", "battery_pct", "battery_kw", "battery_kwh", "battery_max_kw"),
        ("car_set_kw", "car_need_kwh", "car_kw", "car_max_kw", "departure_h"),
        ("appliance_start", "appliance_ready", "appliance_kw", "appliance_by_h"),
    )
    rules = safety.RULES
    limits_type = HomeLimits
    limits: HomeLimits
    hidden = (32,)
    round_ticks, usual_agents, refinement = 2 * SLOTS, 6, 0.02
    tuning: ClassVar[dict[str, Any]] = {"gamma": 0.98, "rate": 0.004, "entropy": 0.0, "hindsight": 0.1, "stride": 3}

    def __init__(self, agents: int = 1, limits: HomeLimits | None = None) -> None:
        super().__init__(agents, limits)
        self.memory = outlook.new_memory(agents) | {
            "boosted": np.zeros(agents, bool),
            "boost_held_s": np.full(agents, float(safety.BOOST_HELD_S)),
            "appliance_left_s": np.zeros(agents),
            "last_price": np.zeros(agents),
            "last_limit_kw": np.full(agents, np.nan),
        }

    def observe(self, readings: Arrays, now: Moment, elapsed_s: float) -> list[Array]:
        m = self.memory
        limit_kw = readings["import_limit_kw"]
        readings["import_limit_kw"] = np.where(limit_kw < readings["fuse_kw"], limit_kw, np.nan)
        # After a start, the next tick may be up to two periods away.
        m["lasts_h"] = np.full(self.agents, STEP_H * (1 if elapsed_s else 2))
        m["boost_held_s"] += elapsed_s
        m["appliance_left_s"] = np.maximum(m["appliance_left_s"] - elapsed_s, 0)
        self._cost = self.limits.cost(readings["grid_kw"], m["last_price"], m["last_limit_kw"], readings["room_c"])
        m["last_price"], m["last_limit_kw"] = np.nan_to_num(readings["prices"][:, 0]), readings["import_limit_kw"]
        self.outlook = outlook.advance(m, self.limits, readings, now.local_s)
        at = self.outlook.now
        self._surplus_kw = at["solar_kw"] - at["load_kw"] - at["heat_pump_kw"]
        usual_kw = self.outlook.load_kw[:, 0] + at["heat_pump_kw"] - at["solar_kw"]
        self._calm_kw = self.limits.peak_kw - usual_kw - at["appliance_kw"] * (m["appliance_left_s"] > 0)
        return features(self.limits, self.outlook, m["boosted"], ~np.isnan(readings["import_limit_kw"]), now.local_s)

    def reward(self, readings: Arrays) -> Array:
        return -self._cost

    def mask(self, readings: Arrays) -> Array:
        return np.ones((self.agents, 1), bool)

    def command(self, action: Array) -> Array:
        """Powers rest on the levels that matter: none, the sun's surplus, all that avoids a peak, and the most."""
        at, (boost, least, most, car, start) = self.outlook.now, action.T
        sun_kw = within(self._surplus_kw, 0, at["car_max_kw"])
        calm_kw = within(self._calm_kw, sun_kw, at["car_max_kw"])
        car_kw = sun_kw * _ramp(car, -0.9, -0.6) + (calm_kw - sun_kw) * _ramp(car, -0.1, 0.1)
        car_kw += (at["car_max_kw"] - calm_kw) * _ramp(car, 0.7, 1)
        most_kw = at["battery_max_kw"]
        calm_kw = within(self._calm_kw - np.minimum(car_kw, 4 * at["car_need_kwh"]), 0, most_kw)
        least_kw = most_kw * (_ramp(least, -0.5, -0.2) ** 0.5 - 1) + calm_kw * _ramp(least, 0.1, 0.5)
        least_kw += (most_kw - calm_kw) * _ramp(least, 0.8, 1)
        return np.column_stack([boost > 0, least_kw, most_kw * _ramp(most, -0.4, 0), car_kw, start > 0])

    def fallback(self, readings: Arrays, now: Moment) -> Array:
        """Self-consumption. The battery follows the meter, the car charges at once without a peak, and sun is used."""
        ahead, at = self.outlook, self.outlook.now
        sunny = (
            self._surplus_kw + at["heat_pump_kw"] * self.memory["boosted"] - np.maximum(at["battery_kw"], 0) > SUNNY_KW
        )
        coming = (ahead.solar_kw - ahead.load_kw > SUNNY_KW) & (np.arange(SLOTS) < ahead.appliance_slots[:, None])
        start = (self._surplus_kw > SUNNY_KW) | ~coming.any(axis=1)
        car_kw = np.maximum(self._calm_kw, LEAST_CAR_KW)
        return np.column_stack([sunny, -at["battery_max_kw"], at["battery_max_kw"], car_kw, start])

    def filter(self, readings: Arrays, proposed: Array) -> tuple[Array, Array]:
        m = self.memory
        commands, rule = safety.filter_home(self.limits, self.outlook, readings, m, proposed)
        m["boost_held_s"] = m["boost_held_s"] * (m["boosted"] == commands[:, 0])
        m["boosted"], self._started = commands[:, 0] > 0, commands[:, 4] > 0
        m["appliance_left_s"] = np.where(
            self._started, self.limits.appliance_slots * self.period_s, m["appliance_left_s"]
        )
        return commands, rule

    def not_written(self, which: Array) -> None:
        self.memory["appliance_left_s"] *= ~(which & self._started)

    def doubts(self, readings: Arrays) -> Arrays:
        return {
            "fuse_kw, less heat_pump_max_kw and limits.reserve_kw, leaves the car or the appliance no room": _cramped(
                self.limits, {name: np.nan_to_num(values) for name, values in readings.items()}
            )
        }

    def alarms(self) -> Arrays:
        if not hasattr(self, "outlook"):
            return {}
        ahead, at = self.outlook, self.outlook.now
        return {
            "car_not_full_in_time": (at["car_need_kwh"] > 0) & (ahead.car_slots < 0),
            "appliance_not_started_in_time": (at["appliance_ready"] > 0) & (ahead.appliance_slots < -1),
            "fuse_leaves_no_room": _cramped(self.limits, at),
        }

    def indicators(self, readings: Arrays) -> Arrays:
        return {
            "cold": readings["room_c"] < self.limits.comfort_low_c,
            "peak": readings["grid_kw"] > self.limits.peak_kw,
        }


def _ramp(action: Array, low: float, high: float) -> Array:
    return within((action - low) / (high - low), 0, 1)


def _cramped(limits: HomeLimits, now: Arrays) -> Array:
    needed_kw = np.maximum(now["appliance_kw"], LEAST_CAR_KW * (now["car_max_kw"] > 0))
    return (needed_kw > 0) & (safety.spare_kw(limits, now) < needed_kw)
