"""What a home knows of its next 24 hours: the prices that are out, and its own habits. It never leaves the site."""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S
from stoker.tasks.home.limits import EARLY_SLOTS, SLOTS, STEP_H, HomeLimits

_RATES = {"price": 1.0, "load_kw": 0.15, "solar_kw": 0.35, "heat_pump_kw": 0.1, "outdoor_c": 0.5}  # a day


@dataclass(frozen=True)
class Outlook:
    """Curves are (homes, slots), from the slot that begins now. What a home lacks, or cannot read, is 0."""

    price: Array  # NaN if the present one is not known; later ones that are not out yet are yesterday's
    load_kw: Array
    solar_kw: Array
    heat_pump_kw: Array
    outdoor_c: Array
    now: Arrays  # the readings, with `load_kw`
    car_slots: Array  # until it must be full
    appliance_slots: Array  # until it must start


def new_memory(homes: int) -> Arrays:
    curves = {f"usual_{name}": np.full((homes, SLOTS), np.nan, np.float32) for name in _RATES}
    times = {name: np.full(homes, np.nan) for name in ("car_due_s", "appliance_due_s")}
    levels = {name: np.zeros(homes) for name in ("heat_kw", "warmer_k", "load_kw")}
    return curves | times | levels | {"sun_share": np.ones(homes)}


def advance(m: Arrays, limits: HomeLimits, readings: Arrays, local_s: float) -> Outlook:
    """Learn from the quarter of an hour that ended, and look ahead."""
    now = {name: np.where(np.isnan(value), 0.0, value) for name, value in readings.items() if name != "prices"}
    controlled = now["heat_pump_kw"] + now["battery_kw"] + now["car_kw"]
    load_kw = np.maximum(readings["grid_kw"] + now["solar_kw"] - controlled, 0)
    now["load_kw"] = m["load_kw"] = np.where(np.isnan(load_kw), m["load_kw"], load_kw)  # blind, it fears no less
    # A car whose need is unknown charges now, as it would without Stoker.
    now["car_need_kwh"] = np.where(np.isnan(readings["car_need_kwh"]), STEP_H * now["car_max_kw"], now["car_need_kwh"])
    slot = int(local_s % DAY_S // (3600 * STEP_H))
    usual_sun, usual_c = m["usual_solar_kw"][:, slot - 1], m["usual_outdoor_c"][:, slot - 1]
    sunny = usual_sun > 0.2
    m["sun_share"] += np.where(sunny, 0.3, 0.05) * (
        np.where(sunny, now["solar_kw"] / (usual_sun + 1e-9), 1).clip(0, 3) - m["sun_share"]
    )
    m["heat_kw"] += 0.02 * (now["heat_pump_kw"] - m["heat_kw"])
    m["warmer_k"] = np.nan_to_num(readings["outdoor_c"] - usual_c)
    seen = {name: now[name] + 0 * readings["grid_kw"] for name in ("load_kw", "solar_kw", "heat_pump_kw")}
    for name, value in (seen | {"outdoor_c": readings["outdoor_c"], "price": readings["prices"][:, 0]}).items():
        column = m[f"usual_{name}"][:, slot - (name != "price")]
        column[:] = np.where(np.isnan(column), value, column + _RATES[name] * np.nan_to_num(value - column))

    def ahead(name: str, unseen: Array) -> Array:
        usual = m[f"usual_{name}"]
        curve = np.concatenate([usual[:, slot:], usual[:, :slot]], axis=1)
        return np.where(np.isnan(curve), unseen[:, None].astype(np.float32), curve)

    fading = 0.9 ** np.arange(SLOTS, dtype=np.float32)
    prices = readings["prices"]
    price = np.where(np.isnan(prices), ahead("price", prices[:, 0]), prices) + 0 * prices[:, :1]
    solar_kw = ahead("solar_kw", now["solar_kw"] * 0) * (
        1 + (m["sun_share"] - 1).astype(np.float32)[:, None] * fading**0.3
    )
    heat_kw = (ahead("heat_pump_kw", m["heat_kw"]) + m["heat_kw"].astype(np.float32)[:, None]) / 2
    outdoor_c = ahead("outdoor_c", now["outdoor_c"]) + m["warmer_k"].astype(np.float32)[:, None] * fading**0.2
    car_slots = _slots_left(m, "car_due_s", readings["car_need_kwh"], readings["departure_h"], local_s)
    to_start = _slots_left(m, "appliance_due_s", readings["appliance_ready"], readings["appliance_by_h"], local_s)
    curves = price, ahead("load_kw", np.minimum(now["load_kw"], 1)), solar_kw, heat_kw, outdoor_c
    return Outlook(*curves, now, car_slots, to_start - limits.appliance_slots)


def _slots_left(m: Arrays, name: str, wanted: Array, hour: Array, local_s: float) -> Array:
    """A deadline is the first such hour after the need arose, and stays until the need is met. Unknown, it is now."""
    due_s = local_s + (np.nan_to_num(3600 * hour - local_s) - 1) % DAY_S + 1
    kept_s = m[name] + (3600 * hour - m[name] + DAY_S / 2) % DAY_S - DAY_S / 2  # the hour may be changed meanwhile
    due_s = np.where(np.abs(kept_s - local_s) < 2 * DAY_S, np.minimum(kept_s, due_s), due_s)
    m[name] = np.where(wanted == 0, np.nan, np.where(np.isnan(hour + wanted), m[name], due_s))
    return np.where(np.isnan(wanted + m[name]), 0, (m[name] - local_s + 1) // (3600 * STEP_H) - EARLY_SLOTS)
