"""The home's safety filter: a pure function. Guarantees come before the grid operator's limit, and the fuse first.

A tick cannot see what the household will switch on, so the fuse is planned with a reserve for that, with the heat
pump at full power, and without counting on sun or battery.
"""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.tasks.home.limits import EFFICIENCY, LEAST_CAR_KW, STEP_H, HomeLimits
from stoker.tasks.home.outlook import Outlook
from stoker.tasks.process import within
from stoker.tasks.task import Rule

RULES = (
    Rule("the fuse has no room for more", urgent=True),
    Rule("the room is at the edge of the comfort band", urgent=True),
    Rule("the car must charge to be full in time", intervention=False),
    Rule("the appliance must start to finish in time", intervention=False),
    Rule("the grid operator limits import", intervention=False),
)
BOOST_HELD_S = 3600  # spares the compressor, and the memory that the setting is stored in
WARM_MARGIN_K = 0.3  # what a tick of boost can add
FAINT_KW = 0.01


def spare_kw(limits: HomeLimits, now: Arrays) -> Array:
    """What the fuse leaves for car, appliance and battery."""
    return now["fuse_kw"] - now["heat_pump_max_kw"] - limits.reserve_kw


def filter_home(
    limits: HomeLimits, outlook: Outlook, readings: Arrays, m: Arrays, proposed: Array
) -> tuple[Array, Array]:
    """The commands, and the index of the first of RULES that changed one, or -1."""
    now, (boost, least_kw, most_kw, car_kw, start) = outlook.now, np.nan_to_num(proposed, posinf=1e3, neginf=-1e3).T
    blind = np.isnan(readings["grid_kw"] + readings["fuse_kw"])
    limit_kw = np.where(np.isnan(readings["import_limit_kw"]), np.inf, readings["import_limit_kw"])
    running_kw = now["appliance_kw"] * (m["appliance_left_s"] > 0)
    free_kw = now["fuse_kw"] - now["heat_pump_max_kw"] - np.maximum(limits.reserve_kw + running_kw, now["load_kw"])
    allowed_kw = limit_kw - (now["load_kw"] + now["heat_pump_kw"] - now["solar_kw"])

    cold, warm = readings["room_c"] < limits.comfort_low_c, readings["room_c"] > limits.comfort_high_c - WARM_MARGIN_K
    wanted = np.where(m["boost_held_s"] < BOOST_HELD_S - 60, m["boosted"], boost >= 0.5) & ~np.isnan(readings["room_c"])
    boosted = cold | (wanted & ~warm & np.isinf(limit_kw))

    ready = (now["appliance_ready"] > 0) & (m["appliance_left_s"] <= 0)
    due, chosen = ready & (outlook.appliance_slots <= 0), ready & (start >= 0.5)
    asked = due | (chosen & (now["appliance_kw"] <= allowed_kw))
    started = asked & (now["appliance_kw"] <= free_kw)
    free_kw, allowed_kw = (each - now["appliance_kw"] * started for each in (free_kw, allowed_kw))

    sure_kw = spare_kw(limits, now) - now["appliance_kw"]
    needed_kw = now["car_need_kwh"] / STEP_H
    must_kw = needed_kw - within(sure_kw, 0, now["car_max_kw"]) * np.maximum(outlook.car_slots - 1, 0)
    must_kw = np.where(must_kw > FAINT_KW, within(must_kw, LEAST_CAR_KW, now["car_max_kw"]), 0.0)
    car_kw = within(car_kw, 0, np.minimum(now["car_max_kw"], np.maximum(needed_kw, LEAST_CAR_KW) * (needed_kw > 0)))
    obeying_kw = np.maximum(np.minimum(car_kw, allowed_kw), must_kw)
    charging_kw = np.minimum(obeying_kw, free_kw)
    charging_kw = np.where(charging_kw >= LEAST_CAR_KW, charging_kw, 0.0)

    size_kw = now["battery_kwh"] / 100 / m["lasts_h"]
    out_kw = within((readings["battery_pct"] - limits.battery_low_pct) * size_kw * EFFICIENCY, 0, now["battery_max_kw"])
    in_kw = within((limits.battery_high_pct - readings["battery_pct"]) * size_kw / EFFICIENCY, 0, now["battery_max_kw"])
    least_kw = within(least_kw, -out_kw, in_kw)
    obeying_least_kw = np.where(np.isinf(limit_kw), least_kw, -out_kw)
    forced_kw = np.minimum(obeying_least_kw, np.maximum(free_kw - charging_kw, 0) * ~blind)
    most_kw = within(most_kw, np.maximum(forced_kw, 0), in_kw)

    applies = (
        (asked & ~started)
        | (obeying_kw > np.maximum(free_kw, 0) + FAINT_KW)
        | (forced_kw < obeying_least_kw - FAINT_KW),
        (cold & ~wanted) | (warm & wanted),
        must_kw > car_kw + FAINT_KW,
        due & ~chosen,
        (wanted & ~boosted) | (chosen & ~asked) | (obeying_kw < car_kw) | (obeying_least_kw < least_kw),
    )
    rule = np.full(len(proposed), -1)
    for index in reversed(range(len(RULES))):
        rule[applies[index]] = index
    return np.column_stack([boosted, forced_kw, most_kw, charging_kw, started]) + 0.0, rule
