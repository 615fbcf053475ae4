"""A building to simulate: its equipment, its households and its weather."""

from dataclasses import dataclass, field

import numpy as np

from stoker.arrays import Array
from stoker.errors import InputError
from stoker.plants.heating import draws

TRAINING_DAYS = range(90)
TEST_DAYS = range(273, 365)


@dataclass(frozen=True)
class Equipment:
    """What differs from the reference plant. A result with any other values is a sensitivity study.

    Numbers without a unit are factors. A tuple has a value for each dwelling, and is repeated along the circuit.
    """

    heat_pump: float = 1.0
    tanks: float = 1.0
    coils: float | tuple[float, ...] = 1.0
    circuit: float = 1.0  # its heat capacity
    supply_c: float = 65.0
    flow_meters: bool | tuple[bool, ...] = True
    sensor_noise_k: float = 0.0
    sensor_step_k: float = 0.0
    tank_l: tuple[float, ...] = ()  # in place of the reference's sizes
    tank_losses: float | tuple[float, ...] = 1.0
    # Where the sensors are, from 0 in the top layer to 3 in the bottom one.
    top_sensor: float | tuple[float, ...] = 0.0
    lower_sensor: float | tuple[float, ...] = 2.0
    space_heat: float = 1.0
    least_run_min: float = 0.0  # the circuit stays hot, and then cool, for at least this long
    occupants: tuple[int, ...] = draws.OCCUPANTS

    @property
    def full_c(self) -> float:
        """Where the tanks' thermostats are set. An installer lowers them for a cool supply."""
        return min(58.0, self.supply_c - 2)

    @property
    def hot_c(self) -> float:
        """The supply from which a tank accepts heat."""
        return min(55.0, self.supply_c - 5)


@dataclass(frozen=True)
class Building:
    days: range
    flow: Array  # (minutes, dwellings), litres a minute at 40 °C
    outdoor_c: Array  # (minutes,)
    equipment: Equipment = field(default_factory=Equipment)

    @property
    def dwellings(self) -> int:
        return self.flow.shape[1]


def reference_tank_l(occupants: Array | int) -> Array | int:
    return 60 + 15 * occupants


def outdoor_c(minute: Array) -> Array:
    x = minute / draws.DAY_MIN
    turn = 2 * np.pi
    season = 11 - 7.5 * np.cos(turn * (x - 15) / 365) - 2.5 * np.cos(turn * x - np.pi / 4)
    return season + 3 * np.sin(turn * x / 9.3) + 2 * np.sin(turn * x / 23)


def minutes_of(days: range) -> Array:
    return np.arange(days.start * draws.DAY_MIN, days.stop * draws.DAY_MIN)


def reference(dwellings: int, seed: int, days: range = TEST_DAYS) -> Building:
    if not 1 <= dwellings <= draws.MAX_DWELLINGS:
        raise InputError(f"a building has 1 to {draws.MAX_DWELLINGS} dwellings, not {dwellings}")
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be between 0 and {2**32 - 1}, not {seed}")
    return Building(days, draws.regular(seed, dwellings, days), outdoor_c(minutes_of(days)))
