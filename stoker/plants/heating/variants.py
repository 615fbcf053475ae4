"""Named buildings other than the reference, which controllers are scored on."""

from dataclasses import replace

import numpy as np

from stoker.plants.heating import draws
from stoker.plants.heating.building import Building, Equipment, reference

HABITS = ("regular", "shifted", "irregular", "gentle")
EQUIPPED_OTHERWISE = {
    "big-tanks": Equipment(tanks=1.7),
    "weak-coils": Equipment(tanks=1.4, coils=0.45, circuit=2),
    "big-pump": Equipment(heat_pump=2.5),
    "small-tanks": Equipment(tanks=0.65),
    "mixed-tanks": Equipment(tank_l=(120, 200)),
    "cool-supply": Equipment(supply_c=60),
}
VARIANTS = (*HABITS, *EQUIPPED_OTHERWISE, "shift-workers")


def variant(name: str, dwellings: int, seed: int, days: range) -> Building:
    building = reference(dwellings, seed, days)
    random = np.random.default_rng(seed)
    match name:
        case "shifted":
            return replace(building, flow=draws.shifted(building.flow, 5, random))
        case "irregular":
            return replace(building, flow=draws.irregular(seed, dwellings, len(days), random))
        case "gentle":  # irregular, and spread over quarter hours, as in many published profiles
            flow = draws.irregular(seed, dwellings, len(days), random)
            return replace(building, flow=flow.reshape(-1, 15, dwellings).mean(axis=1).repeat(15, axis=0))
        case "shift-workers":
            return replace(building, flow=np.minimum(1.6 * draws.shifted(building.flow, 12, random), draws.MAX_FLOW))
    return replace(building, equipment=EQUIPPED_OTHERWISE.get(name, Equipment()))
