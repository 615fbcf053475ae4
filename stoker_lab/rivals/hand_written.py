"""A hand-written rule on the home's margins, as a network. The shipped policy's training starts from it."""

import numpy as np

from stoker.arrays import Arrays
from stoker.policy.network import new_weights
from stoker.tasks.home.task import HomeEnergy

# For each unit: the command that it drives, how strongly, and its weights by feature. "" is its bias.
_RULE: dict[int, tuple[int, float, dict[str, float]]] = {
    0: (0, 0.5, {"heat_dearer_next_12h": 2.0, "heat_above_least_3h": -0.8, "heat_needed_k": 0.6, "": -0.9}),
    12: (1, 0.35, {"battery_hold_share": 4.0, "penalty_next_10h": 3.0}),
    13: (1, 0.3, {"battery_fill_share": 4.0, "penalty_next_3h": 2.0, "": -0.2}),
    17: (2, 0.3, {"battery_sun_share": -3.0, "": 0.6}),
    18: (2, -0.6, {"battery_sell_gain": 6.0}),
    24: (3, 0.45, {"car_margin_slots": 4.0}),
    30: (4, 0.5, {"appliance_margin": 4.0, "": 0.2}),
}


def first_weights(random: np.random.Generator) -> Arrays:
    weights, names = new_weights(HomeEnergy, random), [span.name for span in HomeEnergy.features]
    weights["actor.0.weight"] *= 1.5
    weights["actor.1.weight"][:] = 0
    for unit, (command, strength, inputs) in _RULE.items():
        weights["actor.0.weight"][:, unit] = [inputs.get(name, 0) for name in names]
        weights["actor.0.bias"][unit] = inputs.get("", 0)
        weights["actor.1.weight"][unit, command] = strength
    weights["actor.1.bias"][:] = [0, -0.05, -0.6, 0, 0, *[-0.8] * 5]
    return weights
