"""The weekly Legionella cycle. It starts at one local time everywhere, so that a building heats up only once."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, WEEK_S, Moment
from stoker.lanes import missing, no, some, where
from stoker.tasks.tank.limits import TankLimits

GIVE_UP_S = 3 * 3600  # without being at temperature
LONGEST_S = 8 * 3600  # in all, however often draws restart the hold
OVERDUE_S = 8 * DAY_S
SETTLE_S = 15 * 60  # the water under the lower sensor lags it by about this much
UNMETERED_DROP_K = 0.25  # a fall of the lower sensor that means a draw


def new_memory(agents: int) -> Arrays:
    """Times are local seconds; NaN until the first tick."""
    times = ("cycle_owed_from_s", "cycle_confirmed_s", "cycle_not_before_s")
    timers = ("cycle_run_s", "cycle_cold_s", "cycle_held_s")
    flags = ("cycle_running", "cycle_warm", "cycle_failed", "cycle_overdue")
    return (
        {name: np.full(agents, np.nan) for name in times}
        | {name: np.zeros(agents) for name in timers}
        | {name: np.zeros(agents, bool) for name in flags}
    )


def advance(
    m: Arrays, limits: TankLimits, readings: Arrays, lower_fall_k: Array, now: Moment, elapsed_s: float
) -> None:
    """Start, continue or end each tank's cycle. `elapsed_s` is 0 after a gap, in which anything may have happened."""
    cycle, t = limits.disinfection, now.local_s
    if cycle.owner == "plant":
        for name in ("cycle_running", "cycle_failed", "cycle_overdue"):
            m[name] &= False
        return
    top_c, lower_c, next_slot_s = readings["tank_top_c"], readings["tank_lower_c"], t + (cycle.week_s - t) % WEEK_S
    # A first tick, or a clock that went back by more than daylight saving: count from now.
    m["cycle_confirmed_s"] = where(m["cycle_confirmed_s"] <= t + DAY_S, m["cycle_confirmed_s"], t)
    m["cycle_not_before_s"] = where(m["cycle_not_before_s"] <= t + 2 * DAY_S, m["cycle_not_before_s"], t)
    m["cycle_owed_from_s"] = where(m["cycle_owed_from_s"] <= next_slot_s, m["cycle_owed_from_s"], next_slot_s)
    m["cycle_overdue"] = t - m["cycle_confirmed_s"] > OVERDUE_S
    running = (t >= m["cycle_owed_from_s"]) & (t >= m["cycle_not_before_s"])
    if limits.supply_c >= limits.scald_c:  # such a supply can scald, so never open the valve unwatched
        running &= no(missing(top_c) & missing(lower_c))
    if not some(running):
        m["cycle_running"] = running
        return

    step_s = where(m["cycle_running"], elapsed_s, 0.0)
    warm = (lower_c >= cycle.temperature_c) & no(top_c < cycle.temperature_c)
    # A draw cools the bottom of the tank, which no sensor sees, so the hold starts again.
    drew = (readings["drawn_l"] > 0) | (lower_fall_k > UNMETERED_DROP_K)
    holding = warm & m["cycle_warm"] & no(drew) & (step_s > 0)
    m["cycle_held_s"] = where(holding, m["cycle_held_s"] + step_s, 0.0)
    m["cycle_cold_s"] = where(warm, 0.0, m["cycle_cold_s"] + step_s)
    m["cycle_run_s"] += step_s
    m["cycle_warm"] = warm
    # Without a meter one short draw can pass unseen; twice the hold leaves a whole one on one side of it.
    hold_s = cycle.hold_min * 60 * where(missing(readings["drawn_l"]), 2, 1) + SETTLE_S
    confirmed = running & (m["cycle_held_s"] >= hold_s)
    failed = running & no(confirmed) & ((m["cycle_cold_s"] >= GIVE_UP_S) | (m["cycle_run_s"] >= LONGEST_S))

    m["cycle_confirmed_s"] = where(confirmed, t, m["cycle_confirmed_s"])
    m["cycle_owed_from_s"] = where(confirmed, t + WEEK_S - (t - cycle.week_s) % WEEK_S, m["cycle_owed_from_s"])
    m["cycle_overdue"] &= no(confirmed)
    m["cycle_failed"] = (m["cycle_failed"] | failed) & no(confirmed)
    # Retry at the usual time of day, which neighbours share, and not within a day of this start.
    earliest_s = t - m["cycle_run_s"] + DAY_S - 1800
    m["cycle_not_before_s"] = where(failed, earliest_s + (cycle.week_s - earliest_s) % DAY_S, m["cycle_not_before_s"])
    going_on = no(confirmed | failed)
    m["cycle_run_s"], m["cycle_cold_s"] = m["cycle_run_s"] * going_on, m["cycle_cold_s"] * going_on
    m["cycle_running"] = running & going_on
