"""Scores a controller on the collective-heating plant, against the RBC on the same draws."""

from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np

from stoker.control.tick import Actor, Control
from stoker.errors import InputError
from stoker.plants.heating import draws
from stoker.plants.heating.building import TEST_DAYS, Building, minutes_of
from stoker.plants.heating.plant import HeatingPlant, Indicators
from stoker.plants.heating.rules import RULES, ReferenceRule, run_rbc
from stoker.plants.heating.variants import VARIANTS, variant
from stoker.series.draws import read_draws
from stoker.series.weather import read_epw
from stoker.settings import validate
from stoker.tasks.tank.base import Tank
from stoker_lab.benchmarks.benchmark import Benchmark, Case, Figures, OwnController

_OF_BUILDINGS = ("building", "weather", "draw_files", "flow_meter", "sensor_noise_k", "sensor_step_k", "min_run_min")


class TankBenchmark(Benchmark[Tank]):
    options = (*_OF_BUILDINGS, "disinfect", "floor_c", "equipped")
    rules = RULES
    headline = "saving_pct"
    training_limits: ClassVar[dict[str, Any]] = {"disinfection": {"owner": "plant"}}

    def evaluate(self, policy: str | Actor, agents: int, seeds: range, case: Case) -> list[Figures]:
        """Each seed is a building. The dwellings that are not equipped stay on the RBC."""
        buildings = _buildings(case, agents, seeds)
        oracle = any(signal.name == "demand_flag" for signal in self.task.signals)
        plant = HeatingPlant(buildings, oracle=oracle)
        if policy in RULES and (case.disinfect or case.floor_c):
            raise InputError(f"the rule {policy} runs without the filter, so it takes no --disinfect or --floor")
        limits: dict[str, Any] = {"disinfection": {"owner": "stoker" if case.disinfect else "plant"}}
        limits["min_run_min"] = case.min_run_min
        limits |= {} if case.floor_c is None else {"floor_c": case.floor_c}
        control = Control(self.task(plant.agents, validate(self.task.limits_type, limits, "--floor")))
        controller = ReferenceRule(str(policy), plant.agents) if policy in RULES else self.decider(policy)

        equipped = plant.spread_evenly(case.equipped)
        rbc, alarmed = ReferenceRule("rbc", plant.agents), np.zeros(plant.agents, bool)
        while plant.steps_left:
            readings = plant.readings()
            if isinstance(controller, ReferenceRule):
                commands = controller(readings, plant.now)
            else:
                commands, _ = controller(control, readings, plant.now)
                alarmed |= np.any(list(control.task.alarms().values()), axis=0)
            plant.step(np.where(equipped[:, None], commands, rbc(readings, plant.now)))

        # The baseline has clean sensors, so that savings with different sensors can be compared.
        clean = [replace(b, equipment=replace(b.equipment, sensor_noise_k=0.0, sensor_step_k=0.0)) for b in buildings]
        runs = list(map(against, plant.indicators(), run_rbc(clean).indicators()))
        for name, counts in (("unsafe_commands", plant.totals().unsafe), ("alarmed_dwellings", alarmed & equipped)):
            for run, count in zip(runs, np.bincount(plant.circuit_of, counts), strict=True):
                run[name] = int(count)
        return [run | {"oracle": True} for run in runs] if oracle and policy not in RULES else runs

    def own_controller(self, agents: int) -> OwnController:
        rbc = ReferenceRule("rbc", agents)
        return lambda readings, now, handover: rbc(readings, now)


class HotWaterBenchmark(TankBenchmark):
    recipe = "stoker_lab.recipes.tank:tank_policy"


def _buildings(case: Case, dwellings: int, seeds: range) -> list[Building]:
    if case.building not in VARIANTS:
        raise InputError(f"--building: {case.building!r} is not one of {', '.join(VARIANTS)}")
    buildings = [variant(case.building, dwellings, seed, TEST_DAYS) for seed in seeds]
    if case.weather:
        outdoor_c = read_epw(case.weather).outdoor_at(minutes_of(TEST_DAYS))
        buildings = [replace(building, outdoor_c=outdoor_c) for building in buildings]
    if case.draw_files:
        pool = np.vstack([days / days.sum(axis=1).mean() for days in map(read_draws, case.draw_files)])
        flows = [draws.from_days(pool, dwellings, len(TEST_DAYS), np.random.default_rng(seed)) for seed in seeds]
        buildings = [replace(building, flow=flow) for building, flow in zip(buildings, flows, strict=True)]
    changes: dict[str, Any] = {
        "flow_meters": case.flow_meter,
        "sensor_noise_k": case.sensor_noise_k,
        "sensor_step_k": case.sensor_step_k,
        "least_run_min": case.min_run_min,
    }
    return [replace(building, equipment=replace(building.equipment, **changes)) for building in buildings]


def against(result: Indicators, baseline: Indicators) -> Figures:
    figures = asdict(result)
    return {
        "primary_kwh": figures.pop("primary_kwh"),
        "saving_pct": 100 * (1 - result.primary_kwh / baseline.primary_kwh),
        "corrected_saving_pct": 100 * (1 - figures.pop("corrected_kwh") / baseline.corrected_kwh),
        **figures,
        "baseline_primary_kwh": baseline.primary_kwh,
        "baseline_starts_a_day": baseline.starts_a_day,
        "baseline_discomfort_pct": baseline.discomfort_pct,
        "baseline_worst_discomfort_pct": baseline.worst_discomfort_pct,
    }
