"""The range of buildings that the shipped policy trains on. Their seeds are never reporting seeds."""

from dataclasses import replace

import numpy as np

from stoker.plants.heating import draws
from stoker.plants.heating.building import Building, Equipment
from stoker.plants.heating.variants import variant

KINDS = ("reference", "usual", "large tanks", "small tanks", "weak coils", "strong pump", "weak pump", "cool", "any")


def randomised(kind: str, habits: str, dwellings: int, days: range, random: np.random.Generator) -> Building:
    building = variant(habits, dwellings, int(random.integers(1000, 2**31)), days)
    building = replace(building, outdoor_c=building.outdoor_c + random.uniform(0, 7))
    if kind == "reference":
        return replace(building, equipment=Equipment(flow_meters=random.random() < 0.75))
    flow = np.minimum(building.flow * random.uniform(0.75, 1.25, dwellings), draws.MAX_FLOW).astype(np.float32)
    return replace(building, flow=flow, equipment=_with_sensors(_equipment(kind, dwellings, random), random))


def _equipment(kind: str, dwellings: int, random: np.random.Generator) -> Equipment:
    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    def sizes(low_l: float, high_l: float) -> tuple[float, ...]:
        """A building has up to three sizes, whatever its households need."""
        return tuple(random.choice([between(low_l, high_l) for _ in range(3)], dwellings))

    usual = Equipment(
        heat_pump=between(0.8, 1.4),
        tanks=between(0.85, 1.25),
        coils=between(0.8, 1.25),
        circuit=between(0.7, 1.4),
        tank_losses=between(0.7, 1.6),
        least_run_min=int(random.choice([0, 10, 15], p=[0.65, 0.3, 0.05])),
    )
    match kind:
        case "large tanks":
            by_household = replace(usual, tanks=between(1.4, 2.2))
            return by_household if random.random() < 0.4 else replace(usual, tanks=1.0, tank_l=sizes(110, 300))
        case "small tanks":
            by_household = replace(usual, tanks=between(0.6, 0.85))
            return by_household if random.random() < 0.6 else replace(usual, tanks=1.0, tank_l=sizes(60, 100))
        case "weak coils":
            return replace(usual, coils=between(0.35, 0.7), tanks=between(1, 1.8), circuit=between(1, 2.4))
        case "strong pump":
            return replace(usual, heat_pump=between(1.5, 3), coils=between(0.8, 1.8))
        case "weak pump":
            return replace(usual, heat_pump=between(0.55, 0.85))
        case "cool":
            return replace(usual, supply_c=int(random.choice([55, 58, 60, 60, 62])), tanks=between(0.9, 1.6))
        case "any":
            usual = replace(usual, heat_pump=between(0.7, 2.5), coils=between(0.45, 1.8), circuit=between(0.6, 2))
            return replace(usual, tanks=1.0, tank_l=sizes(60, 300), supply_c=random.uniform(58, 70))
    return usual


def _with_sensors(equipment: Equipment, random: np.random.Generator) -> Equipment:
    if random.random() < 0.35:
        equipment = replace(equipment, top_sensor=random.uniform(0, 0.5), lower_sensor=random.uniform(1.5, 2.6))
    if random.random() < 0.4:
        step_k = random.choice([0, 0.1, 0.5, 1], p=[0.4, 0.2, 0.3, 0.1])
        equipment = replace(equipment, sensor_noise_k=random.uniform(0, 0.3), sensor_step_k=float(step_k))
    return replace(equipment, flow_meters=random.random() < 0.65)
