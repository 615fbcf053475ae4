"""`evaluate`: one controller on one task's held-out period."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stoker.control.tick import Actor, Control
from stoker.errors import InputError
from stoker.plants.heating import draws
from stoker.plants.heating.building import TEST_DAYS, Building, minutes_of
from stoker.plants.heating.rules import RULES, ReferenceRule
from stoker.plants.heating.variants import VARIANTS, variant
from stoker.policy.folder import policy_for
from stoker.policy.network import forward
from stoker.policy.runtime import Runtime
from stoker.series.draws import read_draws
from stoker.series.weather import read_epw
from stoker.settings import suggest, validate
from stoker.tasks.home.task import HomeEnergy
from stoker.tasks.tank.base import Tank
from stoker.tasks.tank.paper import PaperTank
from stoker.tasks.task import Task
from stoker_lab.benchmarks.home import RIVALS, Street, score_homes
from stoker_lab.benchmarks.process import Tick, by_classical, by_policy, by_users, score_process
from stoker_lab.benchmarks.tank import Driver, ThroughFilter, evaluate_buildings
from stoker_lab.rivals.hand_written import first_weights


@dataclass(frozen=True)
class Case:
    """The reference plant, unless something here says otherwise."""

    building: str = "regular"
    weather: Path | None = None
    draw_files: tuple[Path, ...] = ()
    flow_meter: bool = True
    disinfect: bool = False
    floor_c: float | None = None
    equipped: float = 1.0
    prices: Path | None = None
    year: int | None = None
    timezone: str | None = None
    sensor_noise_k: float = 0.0
    sensor_step_k: float = 0.0

    def buildings(self, dwellings: int, seeds: range) -> list[Building]:
        if self.building not in VARIANTS:
            raise InputError(f"--building: {self.building!r} is not one of {', '.join(VARIANTS)}")
        buildings = [variant(self.building, dwellings, seed, TEST_DAYS) for seed in seeds]
        if self.weather:
            outdoor_c = read_epw(self.weather).outdoor_at(minutes_of(TEST_DAYS))
            buildings = [replace(building, outdoor_c=outdoor_c) for building in buildings]
        if self.draw_files:
            pool = np.vstack([days / days.sum(axis=1).mean() for days in map(read_draws, self.draw_files)])
            flows = [draws.from_days(pool, dwellings, len(TEST_DAYS), np.random.default_rng(seed)) for seed in seeds]
            buildings = [replace(building, flow=flow) for building, flow in zip(buildings, flows, strict=True)]
        sensors = {"sensor_noise_k": self.sensor_noise_k, "sensor_step_k": self.sensor_step_k}
        return [replace(b, equipment=replace(b.equipment, flow_meters=self.flow_meter, **sensors)) for b in buildings]


def controller_for(task: type[Task], policy: str | Actor, agents: int, rules: tuple[str, ...]) -> Tick:
    if not isinstance(policy, str):
        return by_policy(policy)
    if policy == "shipped" or Path(policy).is_dir():
        return by_policy(Runtime(policy_for(task.spec(), None if policy == "shipped" else policy).onnx))
    if ":" in policy:
        return by_users(policy, task, agents)
    if policy in rules:
        return by_classical
    known = ("shipped", *rules)
    raise InputError(
        f"--policy: {policy!r} is not a folder, module:callable or one of {', '.join(known)}{suggest(policy, known)}"
    )


def evaluate_seeds(
    task: type[Task], policy: str | Actor, agents: int, seeds: range, case: Case
) -> list[dict[str, Any]]:
    """The figures for each seed."""
    of_homes = {"prices": case.prices, "year": case.year, "timezone": case.timezone}
    if task is HomeEnergy:
        if case != Case(weather=case.weather, prices=case.prices, year=case.year, timezone=case.timezone):
            raise InputError(f"{task.name} takes none of the options that are for tanks")
        if (case.year or case.timezone) and not case.prices:
            raise InputError("--year and --timezone are for --prices")
        streets = [Street(agents, seed, case.prices, case.year, case.timezone, case.weather) for seed in seeds]
        if policy == "hand-written":  # the rule that the shipped policy's training starts from
            policy = partial(forward, first_weights(np.random.default_rng(0)))
        rival = "rules" if policy == "classical" else policy if isinstance(policy, str) and policy in RIVALS else None
        return [score_homes(each, rival or controller_for(task, policy, agents, RIVALS)) for each in streets]
    if given := [name for name, value in of_homes.items() if value]:
        raise InputError(f"--{given[0]} is for {HomeEnergy.name}")
    if issubclass(task, Tank):
        runs = evaluate_buildings(task, case.buildings(agents, seeds), _tank_driver(task, policy, case), case.equipped)
        return [run | ({"oracle": True} if task is PaperTank and policy not in RULES else {}) for run in runs]
    if case != Case():
        raise InputError(f"{task.name} takes none of the options that are for tanks, or --weather")
    return [score_process(task, controller_for(task, policy, agents, ("classical",)), agents, seed) for seed in seeds]


def _tank_driver(task: type[Task], policy: str | Actor, case: Case) -> Callable[[int], Driver]:
    if isinstance(policy, str) and policy in RULES:
        if case.disinfect or case.floor_c:
            raise InputError(
                f"the rule {policy} runs as specified, without the filter, so without --disinfect or --floor"
            )
        return partial(ReferenceRule, policy)
    changes = {"disinfection": {"owner": "stoker" if case.disinfect else "plant"}}
    limits = validate(
        task.limits_type, changes | ({} if case.floor_c is None else {"floor_c": case.floor_c}), "--floor"
    )

    def driver(agents: int) -> Driver:
        return ThroughFilter(Control(task(agents, limits)), controller_for(task, policy, agents, RULES))

    return driver


def summarise(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Means over seeds, with standard deviations under `spread`. Unsafe commands and alarms are summed."""
    names = [name for name in runs[0] if all(isinstance(run[name], float) for run in runs)]
    result = runs[0] | {name: float(np.mean([run[name] for run in runs])) for name in names}
    result |= {
        name: sum(run[name] for run in runs)
        for name in runs[0]
        if name.endswith(("unsafe_commands", "alarmed_dwellings"))
    }
    if len(runs) > 1:
        result["spread"] = {name: float(np.std([run[name] for run in runs], ddof=1)) for name in names}
    return result
