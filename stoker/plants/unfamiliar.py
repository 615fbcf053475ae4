"""Fleets that the shipped policies were not trained for: the usual sites, changed by fixed factors."""

from functools import cache
from typing import Literal, TypeVar, cast

from stoker.arrays import Array, Arrays
from stoker.errors import InputError
from stoker.plants.arm import Arm
from stoker.plants.flow_heater import FlowHeater
from stoker.plants.island import Island
from stoker.tasks.task import Model

FleetName = Literal["usual", "unfamiliar"]
M = TypeVar("M", bound=Model)

SENSOR_SHARE = 0.25  # of the way that the heater's outlet sensor moves in a tick


class SlowHeater(FlowHeater):
    """A long pipe, a heavy element, a small chamber, less power and a slow outlet sensor."""

    def __init__(self, agents: int, seed: int, test: bool) -> None:
        super().__init__(agents, seed, test)
        self._pipe_l *= 2.5
        self._element_kj_k *= 2
        self._chamber_l *= 0.7
        self._rated_kw *= 0.9
        self._readings = super().readings()

    def readings(self) -> Arrays:
        return dict(self._readings)

    def step(self, commands: Array) -> None:
        super().step(commands)
        shown_c, self._readings = self._readings["outlet_c"], super().readings()
        self._readings["outlet_c"] = shown_c + SENSOR_SHARE * (self._readings["outlet_c"] - shown_c)


class LightIsland(Island):
    """Half the inertia, and a governor that is twice as slow."""

    def __init__(self, agents: int, seed: int, test: bool) -> None:
        super().__init__(agents, seed, test)
        self._inertia_s *= 0.5
        self._governor_s *= 2


class HeavyArm(Arm):
    def __init__(self, agents: int, seed: int, test: bool) -> None:
        super().__init__(agents, seed, test)
        self._heavy *= 1.5
        self._sagging *= 1.3
        self._viscous *= 2


UNFAMILIAR = {"thermal-process": SlowHeater, "smart-grid": LightIsland, "assembly-line": HeavyArm}


def on_fleet(task: type[M], fleet: FleetName) -> type[M]:
    """The same task, with that fleet as its simulator."""
    return task if fleet == "usual" else cast(type[M], _on_unfamiliar_fleet(cast(type, task)))


@cache
def _on_unfamiliar_fleet(task: type[Model]) -> type:
    if task.name not in UNFAMILIAR:
        raise InputError(f"--fleet: {task.name} has no unfamiliar fleet; only {', '.join(UNFAMILIAR)} have one")
    return type(task.__name__, (task,), {"plant": UNFAMILIAR[task.name]})
