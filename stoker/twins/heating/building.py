"""A whole building made of some fitted flats. The flats without a log live the others' days, at other hours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoker.arrays import Array
from stoker.plants.heating import draws
from stoker.plants.heating.building import Building, Equipment, reference_tank_l
from stoker.twins.heating.flat import Flat

FEW_FLATS = 5  # fewer do not show the building's mix of households and habits
SHIFT_MIN = 60
OTHER_HALF_OF_DAY = 1 / 3  # the share of made-up households that are moved by twelve hours as well


class Unknowns(NamedTuple):
    """Factors on the reference plant that no tank shows, and on the draws of the flats without a log."""

    heat_pump: float = 1.0
    circuit: float = 1.0
    space_heat: float = 1.0
    others_draws: float = 1.0


@dataclass(frozen=True)
class TwinBuilding:
    flats: Sequence[Flat]
    dwellings: int
    supply_c: float
    least_run_min: float = 0.0

    def sample(self, unknowns: Unknowns, outdoor_c: Array, random: np.random.Generator) -> Building:
        """A building for as many days as `outdoor_c` has, from a Monday on. Its first dwellings are the logged ones."""
        weekend = np.arange(len(outdoor_c) // draws.DAY_MIN) % 7 >= 5
        flats, few = list(self.flats), len(self.flats) < FEW_FLATS
        choices = random.random(len(weekend))  # the logged flats live the same days together, as they did
        flows = [_days(flat, weekend, choices) for flat in flats]
        occupants, tanks_l = [flat.log.occupants for flat in flats], [flat.tank_l for flat in flats]
        for index in range(self.dwellings - len(flats)):
            flat = self.flats[(index + int(choices[0] * len(self.flats))) % len(self.flats)]
            people = draws.OCCUPANTS[index % len(draws.OCCUPANTS)] if few else flat.log.occupants
            flats.append(flat)
            flows.append(unknowns.others_draws * _made_up(flat, people, few, weekend, random))
            occupants.append(people)
            tanks_l.append(float(flat.tank_l * reference_tank_l(people) / reference_tank_l(flat.log.occupants)))
        noise_k, step_k = np.median([flat.log.noise_and_step_k() for flat in self.flats], axis=0)
        equipment = Equipment(
            heat_pump=unknowns.heat_pump,
            circuit=unknowns.circuit,
            space_heat=unknowns.space_heat,
            supply_c=self.supply_c,
            least_run_min=self.least_run_min,
            sensor_noise_k=noise_k,
            sensor_step_k=step_k,
            occupants=tuple(occupants),
            tank_l=tuple(tanks_l),
            flow_meters=tuple(flat.log.metered for flat in flats),
            coils=tuple(flat.coil for flat in flats),
            tank_losses=tuple(flat.losses for flat in flats),
            top_sensor=tuple(flat.top_sensor for flat in flats),
            lower_sensor=tuple(flat.lower_sensor for flat in flats),
        )
        flow = np.minimum(np.stack(flows, axis=1), np.minimum(draws.MAX_FLOW, np.divide(tanks_l, 4)))
        return Building(range(len(weekend)), flow.astype(np.float32), outdoor_c, equipment)


def _days(flat: Flat, weekend: Array, choices: Array) -> Array:
    """Logged days, one after another: working days for working days, where the log has both kinds."""
    whole = flat.log.whole_days
    is_weekend = (flat.log.first_day + whole) % 7 >= 5
    pools = [pool if len(pool) else whole for pool in (whole[~is_weekend], whole[is_weekend])]
    days = [pools[kind][int(choice * len(pools[kind]))] for kind, choice in zip(weekend.tolist(), choices, strict=True)]
    return flat.flow[days].ravel()


def _made_up(flat: Flat, people: int, few: bool, weekend: Array, random: np.random.Generator) -> Array:
    """A larger household is the sum of several such as this flat's."""
    parts = max(round(people / flat.log.occupants), 1)
    flow = np.zeros(len(weekend) * draws.DAY_MIN)
    for _ in range(parts):
        shift = random.integers(-SHIFT_MIN, SHIFT_MIN + 1) + 720 * (few and random.random() < OTHER_HALF_OF_DAY)
        flow += np.roll(_days(flat, weekend, random.random(len(weekend))), shift)
    return flow * people / (parts * flat.log.occupants)
