"""A battery's losses, from the energy that went in and out."""

from math import inf, nan

from stoker.control.state import State, stored
from stoker.tasks.home.limits import EFFICIENCY, SLOTS, STEP_H
from stoker.values import (
    Value,
    Values,
    Vector,
    elements,
    elementwise,
    known_or,
    maximum,
    sqrt,
    vector,
    where,
    within,
)

USUAL_CYCLES = 2  # the usual efficiency counts as much as so many full cycles
KEPT = 1 - 1 / (90 * SLOTS)  # of the sums, in a tick


def energies_kwh(battery_kw: Value, change_pct: Value, size_kwh: Value | float) -> Vector:
    """For each period, what went in, what came out, and the change of charge. All are 0 where one is not known."""
    energies = [STEP_H * maximum(battery_kw, 0), STEP_H * maximum(-battery_kw, 0), change_pct / 100 * size_kwh]
    counts = abs(battery_kw + change_pct + size_kwh) < inf
    return vector([where(counts, each, 0.0) for each in energies])


def efficiency(sums_kwh: Vector, size_kwh: Value | float) -> Value:
    """Each way, such that the sums of `energies_kwh` add up."""
    in_kwh, out_kwh, change_kwh = elements(sums_kwh)
    usual_kwh = USUAL_CYCLES * maximum(size_kwh, 1e-3)
    in_kwh, out_kwh = in_kwh + usual_kwh / EFFICIENCY, out_kwh + usual_kwh * EFFICIENCY
    return within((change_kwh + sqrt(change_kwh**2 + 4 * in_kwh * out_kwh)) / (2 * in_kwh), 0.8, 0.99)


class BatteryLosses(State):
    last_pct: Value = stored("battery_last_pct", nan)
    sums_kwh: Vector = stored("battery_sums_kwh", 0.0, 3)

    def advance(self, readings: Values, follows: bool) -> Value:
        """Takes in a tick, which `follows` the last by a period or not, and returns the efficiency."""
        pct, size_kwh = readings["battery_pct"], known_or(readings["battery_kwh"], 0.0)
        if follows:
            new_kwh = energies_kwh(readings["battery_kw"], pct - self.last_pct, size_kwh)
            self.sums_kwh = elementwise(lambda total, new: KEPT * total + new, self.sums_kwh, new_kwh)
        self.last_pct = pct
        return efficiency(self.sums_kwh, size_kwh)
