"""Scores a controller on the collective-heating plant, against the RBC on the same draws."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.control.tick import Control
from stoker.plants.heating.building import Building
from stoker.plants.heating.plant import HeatingPlant, Indicators
from stoker.plants.heating.rules import ReferenceRule
from stoker.tasks.tank.paper import PaperTank
from stoker.tasks.task import Task
from stoker_lab.benchmarks.process import Tick

Driver = Callable[[Arrays, Moment], Array]  # readings -> commands
Figures = dict[str, float]


class ThroughFilter:
    """A driver that runs the task's whole tick, and notes which dwellings ever raise an alarm."""

    def __init__(self, control: Control, tick: Tick) -> None:
        self._control, self._tick = control, tick
        self.alarmed = np.zeros(control.task.agents, bool)

    def __call__(self, readings: Arrays, now: Moment) -> Array:
        commands, _ = self._tick(self._control, readings, now)
        for raised in self._control.task.alarms().values():
            self.alarmed |= raised
        return commands


def evaluate_buildings(
    task: type[Task], buildings: Sequence[Building], driver_for: Callable[[int], Driver], equipped: float = 1.0
) -> list[Figures]:
    """`driver_for` is given the number of dwellings. Those that are not `equipped` stay on the RBC."""
    plant = HeatingPlant(buildings, oracle=task is PaperTank)
    # The baseline has clean sensors, so that savings with different sensors can be compared.
    clean = [replace(b, equipment=replace(b.equipment, sensor_noise_k=0.0, sensor_step_k=0.0)) for b in buildings]
    baseline = HeatingPlant(clean)
    driver, others, rbc = (
        driver_for(plant.agents),
        ReferenceRule("rbc", plant.agents),
        ReferenceRule("rbc", plant.agents),
    )
    ours = (np.ceil((plant.position + 1) * equipped) > np.ceil(plant.position * equipped))[:, None]  # evenly spread
    while plant.steps_left:
        readings = plant.readings()
        commands = driver(readings, plant.now)
        plant.step(commands if equipped == 1 else np.where(ours, commands, others(readings, plant.now)))
        baseline.step(rbc(baseline.readings(), baseline.now))
    unsafe = np.bincount(plant.circuit_of, plant.tanks["unsafe"])
    alarmed = np.bincount(plant.circuit_of, ours[:, 0] & (isinstance(driver, ThroughFilter) and driver.alarmed))
    return [
        against(result, reference) | {"unsafe_commands": int(unsafe[index]), "alarmed_dwellings": int(alarmed[index])}
        for index, (result, reference) in enumerate(zip(plant.indicators(), baseline.indicators(), strict=True))
    ]


def against(result: Indicators, baseline: Indicators) -> Figures:
    figures = asdict(result)
    return {
        "primary_kwh": figures.pop("primary_kwh"),
        "saving_pct": 100 * (1 - result.primary_kwh / baseline.primary_kwh),
        "corrected_saving_pct": 100 * (1 - figures.pop("corrected_kwh") / baseline.corrected_kwh),
        **figures,
        "baseline_primary_kwh": baseline.primary_kwh,
        "baseline_discomfort_pct": baseline.discomfort_pct,
        "baseline_worst_discomfort_pct": baseline.worst_discomfort_pct,
    }
