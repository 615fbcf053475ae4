"""The home's safety filter: a pure function. Guarantees come before the grid operator's limit, and the fuse first.

A tick cannot see what the household will switch on. So the fuse is planned with room for the household's highest load
at this time of day, or `reserve_kw` if that is more; with the heat pump at full power; and without counting on sun or
battery.
"""

from math import inf

from stoker.tasks.home.limits import BOOST_HELD_S, EFFICIENCY, STEP_H, HomeCommands, HomeLimits
from stoker.tasks.home.outlook import Outlook
from stoker.tasks.home.state import HomeState
from stoker.tasks.task import Rule
from stoker.values import (
    Value,
    Values,
    any_agent,
    at_slot,
    first_true,
    fmax,
    fmin,
    known,
    known_or,
    maximum,
    minimum,
    missing,
    not_,
    where,
    within,
)

RULES = (
    Rule("the fuse has no room for more", urgent=True),
    Rule("the room is at the edge of the comfort band", urgent=True),
    Rule("the car must charge to be full in time", intervention=False),
    Rule("the appliance must start to finish in time", intervention=False),
    Rule("the grid operator limits import", intervention=False),
)
WARM_MARGIN_K = 0.3  # what a tick of boost can add
FAINT_KW = 0.01
PROBE_SHARE = 0.01  # of the range of charge, in a tick
UNMETERED_CAR_SHARE = 0.25  # of the fuse, or the charger's minimum if that is more


def filter_home(
    limits: HomeLimits, state: HomeState, outlook: Outlook, readings: Values, proposed: HomeCommands
) -> tuple[HomeCommands, Value]:
    """The commands, and the index of the first of RULES that changed one, or -1."""
    now, limited = outlook.now, known(state.limit_kw)
    unmetered = missing(readings["grid_kw"] + readings["fuse_kw"])
    # What the fuse, and what the grid operator, still leave. Each device in turn takes its share.
    spare_kw = now["fuse_kw"] - now["heat_pump_max_kw"]
    running_kw = now["appliance_kw"] * (state.appliance_left_s > 0)
    free_kw = spare_kw - maximum(outlook.reserve_kw + running_kw, now["load_kw"])
    allowed_kw = known_or(state.limit_kw, inf) - (now["load_kw"] + now["heat_pump_kw"] - now["solar_kw"])

    cold, warm = readings["room_c"] < limits.comfort_low_c, readings["room_c"] > limits.comfort_high_c - WARM_MARGIN_K
    wanted = where(state.boost_held_s < BOOST_HELD_S - 60, state.boosted, proposed.boost >= 0.5)
    wanted &= known(readings["room_c"])
    boosted = cold | (wanted & not_(warm) & not_(limited))

    ready = (now["appliance_ready"] > 0) & (state.appliance_left_s <= 0)
    due, chosen = ready & (outlook.appliance_slots <= 0), ready & (proposed.appliance_start >= 0.5)
    asked = due | (chosen & (now["appliance_kw"] <= allowed_kw))
    started = asked & (now["appliance_kw"] <= free_kw)
    free_kw, allowed_kw = (each - now["appliance_kw"] * started for each in (free_kw, allowed_kw))

    car_kw, must_kw = _car_kw(outlook, proposed.car_set_kw, spare_kw - outlook.later_reserve_kw - now["appliance_kw"])
    obeying_kw = maximum(minimum(car_kw, allowed_kw), must_kw)
    unmetered_kw = maximum(UNMETERED_CAR_SHARE * now["fuse_kw"], now["car_min_kw"])
    car_free_kw = where(unmetered, minimum(free_kw, unmetered_kw), free_kw)
    charging_kw = minimum(obeying_kw, car_free_kw)
    charging_kw = where(charging_kw >= now["car_min_kw"], charging_kw, 0.0)

    out_kw, in_kw = _battery_kw(limits, state, now, readings["battery_pct"])
    probe = state.stuck.probe * missing(readings["battery_pct"])  # it is made even if the policy would hold
    least_kw = where(probe < 0, -out_kw, within(proposed.battery_least_kw, -out_kw, in_kw))
    obeying_least_kw = where(limited, -out_kw, least_kw)
    forced_kw = minimum(obeying_least_kw, maximum(free_kw - charging_kw, 0) * not_(unmetered))
    most_kw = where(probe > 0, in_kw, within(proposed.battery_most_kw, maximum(forced_kw, 0), in_kw))
    sell_kw = within(proposed.battery_sell_kw, 0, out_kw) * (limits.battery_sells & (forced_kw <= 0) & not_(unmetered))
    forced_kw = where(sell_kw > 0, -out_kw, forced_kw)

    car_held_back = obeying_kw > maximum(car_free_kw, 0) + FAINT_KW
    rule = first_true(
        [
            (asked & not_(started)) | car_held_back | ((forced_kw < obeying_least_kw - FAINT_KW) & (sell_kw == 0)),
            (cold & not_(wanted)) | (warm & wanted),
            must_kw > car_kw + FAINT_KW,
            due & not_(chosen),
            (wanted & not_(boosted)) | (chosen & not_(asked)) | (obeying_kw < car_kw) | (obeying_least_kw < least_kw),
        ]
    )
    may_export = not_(at_slot(outlook.sell, 0) < 0)
    return HomeCommands(
        boosted, forced_kw, most_kw, charging_kw, started, sell_kw * may_export, may_export, proposed.hot_water
    ), rule


def _car_kw(outlook: Outlook, proposed_kw: Value, later_kw: Value) -> tuple[Value, Value]:
    """The proposal, held to what the car needs; and the least that still fills it, with `later_kw` from then on."""
    now = outlook.now
    least_kw, most_kw, needed_kw = now["car_min_kw"], now["car_max_kw"], now["car_need_kwh"] / STEP_H
    if not any_agent(needed_kw != 0):
        return needed_kw, needed_kw
    later_kw = where(later_kw >= least_kw, minimum(later_kw, most_kw), 0.0)
    must_kw = needed_kw - later_kw * maximum(outlook.car_slots - 1, 0)
    must_kw = where(must_kw > FAINT_KW, within(must_kw, least_kw, most_kw), 0.0)
    return within(proposed_kw, 0, minimum(most_kw, maximum(needed_kw, least_kw) * (needed_kw > 0))), must_kw


def _battery_kw(limits: HomeLimits, state: HomeState, now: Values, battery_pct: Value) -> tuple[Value, Value]:
    """The most that the battery may give, and take, before the next tick.

    Without a state of charge it may only go back to the last one that was read. If that seems frozen, it may also
    creep towards the middle of its range. That frees a healthy sensor, even where the battery rests at a limit.
    """
    stuck, low_pct, high_pct = state.stuck, limits.battery_low_pct, limits.battery_high_pct
    unseen_pct, least_pct, read_pct = stuck.unseen_pct, stuck.least_unseen_pct, stuck.read_pct
    kw_per_pct = now["battery_kwh"] / 100 / state.lasts_h
    above_pct = battery_pct + minimum(least_pct, 0) - low_pct
    below_pct = high_pct - battery_pct - maximum(unseen_pct, 0)
    if any_agent(missing(battery_pct)):
        probe_pct = PROBE_SHARE * (high_pct - low_pct) * stuck.probe
        above_pct = known_or(above_pct, fmax(fmin(least_pct, read_pct - low_pct), -probe_pct))
        below_pct = known_or(below_pct, fmax(fmin(-unseen_pct, high_pct - read_pct), probe_pct))
    out_kw = within(above_pct * kw_per_pct * EFFICIENCY, 0, now["battery_max_kw"])
    return out_kw, within(below_pct * kw_per_pct / EFFICIENCY, 0, now["battery_max_kw"])
