"""What the product's tank task and the paper's share: the wiring, the fallback and every safety rule."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.lanes import column, columns, larger, where
from stoker.tasks.tank import disinfection, safety
from stoker.tasks.tank.limits import ACCEPT, ASK, DISINFECT, HOT_SUPPLY_C, TankLimits
from stoker.tasks.task import Signal, Span, Task

REST_S = 3600  # after a request that reached `max_request_min`

SIGNALS = (
    # An idle tank cools by about 0.4 K an hour, which even a coarse sensor shows within six.
    Signal("tank_top_c", 1, 99, frozen_s=6 * 3600),
    # The bottom of a tank can sit at room temperature, and a regulated supply at its set point, for half a day.
    Signal("tank_lower_c", 1, 99, frozen_s=18 * 3600),
    Signal("supply_c", 1, 110, frozen_s=24 * 3600),
    Signal("drawn_l", 0, 500, optional=True, counted=True),
    Signal("occupants", 0, 20),
)


class Tank(Task):
    period_s = 300.0
    round_ticks = 288  # a whole day, so that no hour is favoured
    usual_agents, usual_rounds = 20, 178
    commands = (Span("charge", 0, 3),)
    rules = safety.RULES
    parts = ("valve", "heat_request")
    limits_type = TankLimits
    limits: TankLimits

    def __init__(self, agents: int = 1, limits: TankLimits | None = None) -> None:
        super().__init__(agents, limits)
        self.memory = disinfection.new_memory(agents) | {
            "last_lower_c": np.full(agents, np.nan),
            "asked": np.zeros(agents, bool),
            "asking_s": np.zeros(agents),
            "rest_s": np.zeros(agents),
        }

    def guard(self, readings: Arrays, now: Moment, elapsed_s: float) -> None:
        """Advance the timers that the filter reads."""
        m = self.memory
        lower_c = readings["tank_lower_c"]
        disinfection.advance(m, self.limits, readings, m["last_lower_c"] - lower_c, now, elapsed_s)
        m["last_lower_c"] = lower_c
        m["asking_s"] = (m["asking_s"] + elapsed_s) * m["asked"]
        stuck = m["asking_s"] >= self.limits.max_request_min * 60
        m["rest_s"] = where(stuck, REST_S, larger(m["rest_s"] - elapsed_s, 0.0))

    def fallback(self, readings: Arrays, now: Moment) -> Array:
        top_c, lower_c = readings["tank_top_c"], readings["tank_lower_c"]
        return columns([safety.fallback_charge(self.limits, top_c, lower_c, now.local_s)])

    def filter(self, readings: Arrays, proposed: Array) -> tuple[Array, Array]:
        m = self.memory
        top_c, lower_c = readings["tank_top_c"], readings["tank_lower_c"]
        charge, rule = safety.filter_charge(
            self.limits, top_c, lower_c, column(proposed, 0), m["cycle_running"], m["rest_s"] > 0
        )
        m["asked"] = charge == ASK
        return columns([charge]), rule

    def not_written(self, which: Array) -> None:
        for name in ("asked", "cycle_running"):
            self.memory[name] &= ~which

    def split(self, readings: Arrays, commands: Array) -> Arrays:
        charge = commands[:, 0]
        room = ~(readings["tank_lower_c"] >= self.limits.target_c)
        hot = readings["supply_c"] >= min(HOT_SUPPLY_C, self.limits.supply_c - 5)
        return {
            "valve": (charge == DISINFECT) | (room & ((charge == ASK) | ((charge == ACCEPT) & hot))),
            "heat_request": (charge == ASK) | (charge == DISINFECT),
        }

    def doubts(self, readings: Arrays) -> Arrays:
        inverted = readings["tank_lower_c"] > readings["tank_top_c"] + 3
        too_hot = readings["supply_c"] > self.limits.supply_c + 5
        return {
            "tank_lower_c is warmer than tank_top_c: they may be swapped, or the addresses off by one": inverted,
            "supply_c is well above limits.supply_c: set that to what the circuit really reaches": too_hot,
        }

    def alarms(self) -> Arrays:
        m = self.memory
        return {
            "disinfection_overdue": m["cycle_overdue"],
            "disinfection_failed": m["cycle_failed"],
            "heat_request_stuck": m["rest_s"] > 0,
        }
