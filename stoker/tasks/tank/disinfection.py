"""The weekly Legionella cycle. It starts at one local time everywhere, so that a building heats up only once."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, WEEK_S, Moment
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
    cycle = limits.disinfection
    if cycle.owner == "plant":
        m["cycle_running"][:] = m["cycle_failed"][:] = m["cycle_overdue"][:] = False
        return
    t = now.local_s
    next_slot_s = t + (cycle.week_s - t) % WEEK_S
    # A first tick, or a clock that went back by more than daylight saving: count from now.
    unset = ~(m["cycle_confirmed_s"] <= t + DAY_S)
    m["cycle_confirmed_s"][unset] = t
    m["cycle_not_before_s"][~(m["cycle_not_before_s"] <= t + 2 * DAY_S)] = t
    m["cycle_owed_from_s"] = np.fmin(m["cycle_owed_from_s"], next_slot_s)
    m["cycle_overdue"] = t - m["cycle_confirmed_s"] > OVERDUE_S
    running = (t >= m["cycle_owed_from_s"]) & (t >= m["cycle_not_before_s"])
    if limits.supply_c >= limits.scald_c:  # such a supply can scald, so never open the valve unwatched
        running &= ~(np.isnan(readings["tank_top_c"]) & np.isnan(readings["tank_lower_c"]))
    if not running.any():
        m["cycle_running"] = running
        return

    step_s = np.where(m["cycle_running"], elapsed_s, 0.0)
    warm = (readings["tank_lower_c"] >= cycle.temperature_c) & ~(readings["tank_top_c"] < cycle.temperature_c)
    # A draw cools the bottom of the tank, which no sensor sees, so the hold starts again.
    drew = (readings["drawn_l"] > 0) | (lower_fall_k > UNMETERED_DROP_K)
    holding = warm & m["cycle_warm"] & ~drew & (step_s > 0)
    m["cycle_held_s"] = np.where(holding, m["cycle_held_s"] + step_s, 0.0)
    m["cycle_cold_s"] = np.where(warm, 0.0, m["cycle_cold_s"] + step_s)
    m["cycle_run_s"] += step_s
    m["cycle_warm"] = warm
    # Without a meter one short draw can pass unseen; twice the hold leaves a whole one on one side of it.
    hold_s = cycle.hold_min * 60 * np.where(np.isnan(readings["drawn_l"]), 2, 1) + SETTLE_S
    confirmed = running & (m["cycle_held_s"] >= hold_s)
    failed = running & ~confirmed & ((m["cycle_cold_s"] >= GIVE_UP_S) | (m["cycle_run_s"] >= LONGEST_S))

    m["cycle_confirmed_s"][confirmed] = t
    m["cycle_owed_from_s"][confirmed] = t + WEEK_S - (t - cycle.week_s) % WEEK_S
    m["cycle_overdue"] &= ~confirmed
    m["cycle_failed"] = (m["cycle_failed"] | failed) & ~confirmed
    # Retry at the usual time of day, which neighbours share, and not within a day of this start.
    earliest_s = t - m["cycle_run_s"] + DAY_S - 1800
    m["cycle_not_before_s"][failed] = (earliest_s + (cycle.week_s - earliest_s) % DAY_S)[failed]
    ended = confirmed | failed
    m["cycle_run_s"][ended] = m["cycle_cold_s"][ended] = 0.0
    m["cycle_running"] = running & ~ended
