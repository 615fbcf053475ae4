"""Buildings other than the reference: the range that the shipped policy trains on, and three outside it."""

from dataclasses import replace

import numpy as np

from stoker.plants.heating import draws
from stoker.plants.heating.building import Building, Equipment, reference

HABITS = ("regular", "shifted", "irregular", "gentle")
# Fixed before any policy was trained. Each leaves the training range in one way.
UNFAMILIAR = ("big-pump", "small-tanks", "shift-workers")
VARIANTS = (*HABITS, *UNFAMILIAR)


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
        case "big-pump":
            return replace(building, equipment=Equipment(heat_pump=2.5))
        case "small-tanks":
            return replace(building, equipment=Equipment(tanks=0.65))
        case "shift-workers":
            return replace(building, flow=np.minimum(1.6 * draws.shifted(building.flow, 12, random), draws.MAX_FLOW))
    return building


def randomised(habits: str, dwellings: int, days: range, random: np.random.Generator) -> Building:
    """A building from the training range. Its seed is never a reporting seed."""
    building = variant(habits, dwellings, int(random.integers(1000, 2**31)), days)
    flow = building.flow
    equipment = Equipment(flow_meters=random.random() < 0.7)
    if random.random() < 0.5:
        flow = np.minimum(flow * random.uniform(0.75, 1.25, dwellings), draws.MAX_FLOW).astype(np.float32)
        equipment = replace(
            equipment,
            heat_pump=random.uniform(0.8, 1.5),
            tanks=random.uniform(0.85, 1.25),
            coils=random.uniform(0.8, 1.2),
            circuit=random.uniform(0.7, 1.3),
            sensor_noise_k=random.uniform(0, 0.15),
        )
    return Building(days, flow, building.outdoor_c + random.uniform(0, 7), equipment)
