"""What a home knows of its next 24 hours: the prices that are out, and its own habits. It never leaves the site."""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S
from stoker.control.state import State, stored
from stoker.tasks.arithmetic import known_or
from stoker.tasks.home.limits import EARLY_SLOTS, SLOTS, STEP_H, HomeLimits, usual_car_min_kw

PEAK_KEPT = 0.9  # in a day, of the household's highest load at each time of day
PEAK_SLOTS = 4  # by how much a habit may come earlier or later


@dataclass(frozen=True)
class Outlook:
    """Curves are (homes, slots), from the slot that begins now. What a home lacks, or cannot read, is 0."""

    price: Array  # NaN if the present one is not known; later ones that are not out yet are yesterday's
    load_kw: Array
    solar_kw: Array
    heat_pump_kw: Array
    outdoor_c: Array
    reserve_kw: Array  # to keep free for the household at this time of day
    later_reserve_kw: Array  # and at any
    now: Arrays  # the readings, with the household's own `load_kw`
    car_slots: Array  # until it must be full
    appliance_slots: Array  # until it must start


def present(readings: Arrays) -> Arrays:
    """The readings, with 0 for what is missing, and the usual minimum for a charger that states none."""
    now = {name: known_or(value, 0.0) for name, value in readings.items() if name != "prices"}
    car_min_kw = known_or(readings["car_min_kw"], usual_car_min_kw(now["car_max_kw"]))
    return now | {"car_min_kw": np.minimum(car_min_kw, now["car_max_kw"])}


def _curve(name: str) -> Array:
    return stored(name, np.nan, (SLOTS,), np.float32)


class HomeHabits(State):
    usual_price: Array = _curve("usual_price")
    usual_load_kw: Array = _curve("usual_load_kw")
    usual_solar_kw: Array = _curve("usual_solar_kw")
    usual_heat_pump_kw: Array = _curve("usual_heat_pump_kw")
    usual_outdoor_c: Array = _curve("usual_outdoor_c")
    load_kw: Array = stored("load_kw")
    highest_load_kw: Array = stored("highest_load_kw", 0.0, (SLOTS,))
    heat_kw: Array = stored("heat_kw")  # the heat pump's mean over about half a day
    warmer_k: Array = stored("warmer_k")  # than usual, outdoors
    sun_share: Array = stored("sun_share", 1.0)  # of the usual
    car_due_s: Array = stored("car_due_s", np.nan)  # in local seconds
    appliance_due_s: Array = stored("appliance_due_s", np.nan)

    def advance(self, limits: HomeLimits, readings: Arrays, appliance_runs: Array, local_s: float) -> Outlook:
        """Learn from the quarter of an hour that ended, and look ahead."""
        now = present(readings)
        controlled_kw = now["heat_pump_kw"] + now["battery_kw"] + now["car_kw"]
        load_kw = np.maximum(readings["grid_kw"] + now["solar_kw"] - controlled_kw, 0)
        # Without a meter reading, keep the last measured load.
        now["load_kw"] = self.load_kw = known_or(load_kw, self.load_kw)
        # A car whose need is unknown charges now, as it would without Stoker.
        now["car_need_kwh"] = known_or(readings["car_need_kwh"], STEP_H * now["car_max_kw"])
        slot = int(local_s % DAY_S // (3600 * STEP_H))
        self._learn(readings, now, slot)
        own_kw = load_kw - now["appliance_kw"] * appliance_runs
        self.highest_load_kw[:, slot - 1] = np.fmax(PEAK_KEPT * self.highest_load_kw[:, slot - 1], own_kw)
        around = np.arange(slot - PEAK_SLOTS, slot + PEAK_SLOTS + 1) % SLOTS

        def ahead(usual: Array, unseen: Array) -> Array:
            curve = np.concatenate([usual[:, slot:], usual[:, :slot]], axis=1)
            return known_or(curve, _column(unseen))

        fading, prices = 0.9 ** np.arange(SLOTS, dtype=np.float32), readings["prices"]
        need_kwh = readings["car_need_kwh"]
        self.car_due_s, car_slots = _deadline(self.car_due_s, need_kwh, readings["departure_h"], local_s)
        ready, by_h = readings["appliance_ready"], readings["appliance_by_h"]
        self.appliance_due_s, appliance_slots = _deadline(self.appliance_due_s, ready, by_h, local_s)
        return Outlook(
            price=np.where(np.isnan(prices[:, :1]), np.nan, known_or(prices, ahead(self.usual_price, prices[:, 0]))),
            load_kw=ahead(self.usual_load_kw, np.minimum(now["load_kw"], 1)),
            solar_kw=ahead(self.usual_solar_kw, np.zeros(1)) * (1 + _column(self.sun_share - 1) * fading**0.3),
            heat_pump_kw=(ahead(self.usual_heat_pump_kw, self.heat_kw) + _column(self.heat_kw)) / 2,
            outdoor_c=ahead(self.usual_outdoor_c, now["outdoor_c"]) + _column(self.warmer_k) * fading**0.2,
            reserve_kw=np.maximum(self.highest_load_kw[:, around].max(axis=1), limits.reserve_kw),
            later_reserve_kw=np.maximum(self.highest_load_kw.max(axis=1), limits.reserve_kw),
            now=now,
            car_slots=car_slots,
            appliance_slots=appliance_slots - limits.appliance_slots,
        )

    def _learn(self, readings: Arrays, now: Arrays, slot: int) -> None:
        usual_sun_kw = self.usual_solar_kw[:, slot - 1]
        sunny = usual_sun_kw > 0.2
        sun_share = np.where(sunny, now["solar_kw"] / (usual_sun_kw + 1e-9), 1).clip(0, 3)
        self.sun_share += np.where(sunny, 0.3, 0.05) * (sun_share - self.sun_share)
        self.heat_kw += 0.02 * (now["heat_pump_kw"] - self.heat_kw)
        self.warmer_k = known_or(readings["outdoor_c"] - self.usual_outdoor_c[:, slot - 1], 0.0)
        unmetered = np.isnan(readings["grid_kw"])
        for usual, value, rate_a_day in (
            (self.usual_price[:, slot], readings["prices"][:, 0], 1.0),
            (self.usual_load_kw[:, slot - 1], np.where(unmetered, np.nan, now["load_kw"]), 0.15),
            (self.usual_solar_kw[:, slot - 1], np.where(unmetered, np.nan, now["solar_kw"]), 0.35),
            (self.usual_heat_pump_kw[:, slot - 1], np.where(unmetered, np.nan, now["heat_pump_kw"]), 0.1),
            (self.usual_outdoor_c[:, slot - 1], readings["outdoor_c"], 0.5),
        ):
            usual[:] = np.where(np.isnan(usual), value, usual + rate_a_day * known_or(value - usual, 0.0))


def _column(values: Array) -> Array:
    return values.astype(np.float32)[:, None]


def _deadline(kept_s: Array, wanted: Array, hour: Array, local_s: float) -> tuple[Array, Array]:
    """The deadline, and the slots until it.

    It is the first such hour after the need arose, and stays until the need is met. If it is unknown, it is now.
    """
    next_s = local_s + (known_or(3600 * hour - local_s, 0.0) - 1) % DAY_S + 1
    moved_s = kept_s + (3600 * hour - kept_s + DAY_S / 2) % DAY_S - DAY_S / 2  # the hour may be changed meanwhile
    due_s = np.where(np.abs(moved_s - local_s) < 2 * DAY_S, np.minimum(moved_s, next_s), next_s)
    due_s = np.where(wanted == 0, np.nan, np.where(np.isnan(hour + wanted), kept_s, due_s))
    return due_s, np.where(np.isnan(wanted + due_s), 0, (due_s - local_s + 1) // (3600 * STEP_H) - EARLY_SLOTS)
