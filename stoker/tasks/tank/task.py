"""`hot-water-tank`: when to ask a shared circuit for heat, from what one dwelling can measure.

The policy sees no clock, only its own habits, so it suits any hours. The supply temperature is all that it knows of
its neighbours, and is enough to join a charge that one of them starts.
"""

from typing import Any, ClassVar

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, Moment
from stoker.lanes import columns, larger, missing, no, where
from stoker.tasks.tank import habits, safety
from stoker.tasks.tank.base import SIGNALS, Tank
from stoker.tasks.tank.limits import ACCEPT, ASK, HOT_SUPPLY_C, MAINS_C, TAP_C, TankLimits
from stoker.tasks.task import Span

WARM_SUPPLY_C = HOT_SUPPLY_C - 2  # open valves hold a charging circuit just under HOT_SUPPLY_C
RISING_K = 1.5  # in a tick; more than sensor noise
DRAW_FALL_K = 0.3  # in a tick; more than standing loss and sensor noise
COLD_PRICE = 6.0  # ticks of hot supply that a cold shower minute is worth; at less, learning trades comfort away


class HotWaterTank(Tank):
    name = "hot-water-tank"
    plant = "stoker.plants.heating.plant:reference_plant"
    signals = SIGNALS
    features = (
        Span("top_c", 30, 60),
        Span("lower_c", 10, 60),
        Span("supply_c", 33, 67),
        Span("supply_rise_k", -12, 12),
        Span("asked", 0, 1),
        Span("asking_min", 0, 40),
        Span("neighbour_asks", 0, 1),
        Span("warm_supply_min", 0, 50),
        Span("cool_supply_min", 0, 480),
        Span("drawn_l", 0, 40),
        Span("drawn_lately_l", 0, 120),
        Span("occupants", 0, 5),
        Span("usual_past_2h_l", 0, 100),
        Span("usual_next_45min_l", 0, 50),
        Span("usual_45min_to_2h_l", 0, 80),
        Span("usual_2h_to_5h_l", 0, 120),
        Span("usual_warm_next_45min_min", 0, 30),
        Span("usual_warm_45min_to_2h_min", 0, 45),
        Span("own_starts_share", 0, 0.5),
        Span("neighbour_starts_a_day", 0, 10),
        Span("cold_draws_share", 0, 0.2),
        Span("usual_draw_l", 0, 20),
        Span("long_draws_share", 0, 0.8),
    )
    choices = ("accept", "ask")
    in_lanes = True
    hidden = (16,)
    refinement = 0.05
    tuning: ClassVar[dict[str, Any]] = {"gamma": 0.98, "rate": 0.005, "entropy": 0.0}

    def __init__(self, agents: int = 1, limits: TankLimits | None = None) -> None:
        super().__init__(agents, limits)
        self.memory |= habits.new_memory(agents)
        self.memory |= {name: np.full(agents, np.nan) for name in ("last_tank_c", "last_supply_c")}
        self.memory |= {name: np.zeros(agents) for name in ("warm_s", "cool_s", "lately_l", "drawn_l", "cold_l")}
        self.memory |= {"was_rising": np.zeros(agents, bool)}
        # Sums over about a week, which start from a typical building's.
        weekly = {"week_own_starts": 1.0, "week_neighbour_starts": 7.0, "week_cold_l": 15.0, "week_l": 300.0}
        weekly |= {"week_draws": 25.0, "week_long_draws": 5.0, "week_s": 1.5 * DAY_S}
        self.memory |= {name: np.full(agents, start) for name, start in weekly.items()}

    def observe(self, readings: Arrays, now: Moment, elapsed_s: float) -> list[Array]:
        self.guard(readings, now, elapsed_s)
        m = self.memory
        top_c, lower_c, supply_c = readings["tank_top_c"], readings["tank_lower_c"], readings["supply_c"]
        drew_before = m["drawn_l"] > 0
        self._follow_tank(readings, elapsed_s)
        draws = m["drawn_l"] > 0
        rise_k = self._follow_supply(supply_c, elapsed_s)
        seen_s = elapsed_s * no(missing(top_c + lower_c + supply_c))
        habits.advance(m, m["drawn_l"], supply_c >= WARM_SUPPLY_C, now.local_s, seen_s)
        rising = rise_k > RISING_K
        start = rising & no(m["was_rising"]) & (m["warm_s"] <= elapsed_s)
        m["was_rising"] = rising
        keep = 1 - elapsed_s / (7 * DAY_S)
        for name, amount in (
            ("week_own_starts", start & m["asked"]),
            ("week_neighbour_starts", start & no(m["asked"])),
            ("week_cold_l", m["cold_l"]),
            ("week_l", m["drawn_l"]),
            ("week_draws", draws),
            ("week_long_draws", draws & drew_before),
            ("week_s", elapsed_s),
        ):
            m[name] = m[name] * keep + amount
        return [
            top_c,
            lower_c,
            supply_c,
            rise_k,
            m["asked"],
            m["asking_s"] / 60,
            rising & no(m["asked"]),
            m["warm_s"] / 60,
            m["cool_s"] / 60,
            m["drawn_l"],
            m["lately_l"],
            readings["occupants"],
            *(m["outlook"].T if m["outlook"].ndim > 1 else m["outlook"].tolist()),
            m["week_own_starts"] / (m["week_own_starts"] + m["week_neighbour_starts"] + 1e-3),
            m["week_neighbour_starts"] / m["week_s"] * DAY_S,
            m["week_cold_l"] / (m["week_l"] + 1),
            m["week_l"] / (m["week_draws"] + 0.1),
            m["week_long_draws"] / (m["week_draws"] + 0.1),
        ]

    def _follow_tank(self, readings: Arrays, elapsed_s: float) -> None:
        """Litres drawn, and those drawn cold. Without a meter, they follow from the heat that left a usual tank."""
        m = self.memory
        tank_c = (readings["tank_top_c"] + readings["tank_lower_c"]) / 2
        fall_k = (m["last_tank_c"] - tank_c) * (elapsed_s > 0)
        m["last_tank_c"] = tank_c
        tank_l = 60 + 15 * larger(readings["occupants"], 1)
        guess_l = where(fall_k > DRAW_FALL_K, fall_k * tank_l / (TAP_C - MAINS_C), 0.0)
        m["drawn_l"] = where(missing(readings["drawn_l"]), guess_l, readings["drawn_l"])
        m["cold_l"] = m["drawn_l"] * (readings["tank_top_c"] < TAP_C)
        m["lately_l"] = m["lately_l"] * (1 - elapsed_s / 7200) + m["drawn_l"]

    def _follow_supply(self, supply_c: Array, elapsed_s: float) -> Array:
        """Time the circuit's phases, and return its rise in this tick."""
        m = self.memory
        rise_k = supply_c - m["last_supply_c"]
        m["last_supply_c"] = supply_c
        warm = supply_c >= WARM_SUPPLY_C
        m["warm_s"] = (m["warm_s"] + elapsed_s) * warm
        m["cool_s"] = (m["cool_s"] + elapsed_s) * no(warm)
        return where(missing(rise_k) | (elapsed_s == 0), 0.0, rise_k)

    def reward(self, readings: Arrays) -> Array:
        lift = ((readings["supply_c"] - 35) / 30).clip(0, 1)
        return -lift - COLD_PRICE * self.memory["cold_l"] / 8

    def mask(self, readings: Arrays) -> Array:
        top_c = readings["tank_top_c"]
        full = safety.is_full(self.limits, top_c, readings["tank_lower_c"])
        return columns([no(top_c < self.limits.floor_c), no(full)])

    def command(self, action: Array) -> Array:
        return columns([where(action == 1, float(ASK), float(ACCEPT))])

    def indicators(self, readings: Arrays) -> Arrays:
        return {"cold": readings["tank_top_c"] < TAP_C, "hot_supply": readings["supply_c"] >= HOT_SUPPLY_C}
