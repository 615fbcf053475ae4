"""The reference rules, exactly as specified: no mask and no filter. Latches start off."""

from typing import NamedTuple

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, Moment
from stoker.plants.heating.building import Building, Equipment
from stoker.plants.heating.plant import HeatingPlant

RULES = ("rbc", "lazy", "threshold", "timetable", "always-hot")
_WINDOWS_MIN = ((355, 415, 95), (460, 505, 95), (1170, 1250, 0))  # start, end, and how much later at weekends


class Thermostat(NamedTuple):
    """It asks for heat by the top sensor, and accepts heat by the lower one."""

    ask_below_c: float = 40.0
    ask_until_c: Array | float = 58.0
    accept_below_c: float = 45.0
    accept_until_c: Array | float = 58.0


RBC = Thermostat()


class ReferenceRule:
    def __init__(self, name: str, agents: int, thermostat: Thermostat = RBC) -> None:
        """`thermostat` gives `rbc` other levels."""
        self._thermostat = thermostat
        self._choose = getattr(self, "_" + name.replace("-", "_"))
        self._latches = np.zeros((2, agents), bool)

    def __call__(self, readings: Arrays, now: Moment) -> Array:
        return self._choose(readings, now).astype(float)[:, None]

    def fork(self, rows: Array) -> None:
        """As `Control.fork`."""
        self._latches = self._latches[:, rows]

    def _latch(self, index: int, value: Array, set_below: float, clear_from: Array | float) -> Array:
        self._latches[index] = (self._latches[index] | (value < set_below)) & (value < clear_from)
        return self._latches[index]

    def _rbc(self, readings: Arrays, now: Moment) -> Array:
        levels = self._thermostat
        urgent = self._latch(0, readings["tank_top_c"], levels.ask_below_c, levels.ask_until_c)
        willing = self._latch(1, readings["tank_lower_c"], levels.accept_below_c, levels.accept_until_c)
        return np.where(urgent, 1, 2 * willing)

    def _always_hot(self, readings: Arrays, now: Moment) -> Array:
        return np.ones_like(readings["tank_top_c"])

    def _lazy(self, readings: Arrays, now: Moment) -> Array:
        return np.where(readings["tank_top_c"] < 45, 1, 2)

    def _threshold(self, readings: Arrays, now: Moment) -> Array:
        return np.where(self._latch(0, readings["tank_top_c"], 42, 44), 1, 2)

    def _timetable(self, readings: Arrays, now: Moment) -> Array:
        day, second = divmod(now.local_s, DAY_S)
        weekend = day % 7 >= 5
        window = any(start <= second / 60 - later * weekend < end for start, end, later in _WINDOWS_MIN)
        wanted = self._latch(0, readings["tank_top_c"], 24, 40) | (window & (readings["tank_lower_c"] < 51))
        return np.where(wanted & (readings["supply_c"] < 63), 1, 2)


def thermostat_for(supply_c: float) -> Thermostat:
    """The RBC's levels at a circuit's supply temperature."""
    full_c = Equipment(supply_c=supply_c).full_c
    return Thermostat(ask_until_c=full_c, accept_until_c=full_c)


def rbc_of(plant: HeatingPlant) -> ReferenceRule:
    """A supply under 60 °C lowers the levels at which it stops, or it would never stop asking."""
    full_c = plant.tanks["full_c"].copy()
    return ReferenceRule("rbc", plant.agents, Thermostat(ask_until_c=full_c, accept_until_c=full_c))


def run_rbc(buildings: list[Building]) -> HeatingPlant:
    """The buildings after all their days under the RBC."""
    plant = HeatingPlant(buildings)
    rbc = rbc_of(plant)
    while plant.steps_left:
        plant.step(rbc(plant.readings(), plant.now))
    return plant
