"""`evaluate`: one controller on one task's held-out period."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hil_tests.experiments.tank import Driver, evaluate_buildings, tank_limits, through_filter
from stoker.control import Actor
from stoker.errors import InputError
from stoker.plants.heating import draws
from stoker.plants.heating.building import TEST_DAYS, Building, minutes_of
from stoker.plants.heating.rules import RULES, ReferenceRule
from stoker.plants.heating.variants import VARIANTS, variant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.series.draws import read_draws
from stoker.series.weather import read_epw
from stoker.settings import suggest, validate
from stoker.tasks.tank.paper import PaperTank
from stoker.tasks.task import Task


@dataclass(frozen=True)
class TankCase:
    """The reference plant, unless something here says otherwise."""

    building: str = "regular"
    weather: Path | None = None
    draw_files: tuple[Path, ...] = ()
    flow_meter: bool = True
    disinfect: bool = False
    floor_c: float | None = None
    equipped: float = 1.0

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
        return [replace(b, equipment=replace(b.equipment, flow_meters=self.flow_meter)) for b in buildings]

    def driver(self, task: type[Task], actor: Actor) -> Callable[[int], Driver]:
        changes = tank_limits(task, self.disinfect).model_dump() | ({"floor_c": self.floor_c} if self.floor_c else {})
        limits = validate(task.limits_type, changes, "--floor")
        return lambda agents: through_filter(task(agents, limits), actor)


def load_actor(task: type[Task], policy: str, rules: tuple[str, ...]) -> Actor:
    if policy != "shipped" and not Path(policy).is_dir():
        known = ("shipped", *rules)
        raise InputError(f"--policy: {policy!r} is not a folder or one of {', '.join(known)}{suggest(policy, known)}")
    return Runtime(policy_for(task.spec(), None if policy == "shipped" else policy).onnx)


def tank_runs(
    task: type[Task], policy: str | Actor, dwellings: int, seeds: range, case: TankCase
) -> list[dict[str, Any]]:
    """The figures for each seed."""
    if isinstance(policy, str) and policy in RULES:
        if case.disinfect or case.floor_c:
            raise InputError(
                f"the rule {policy} runs as specified, without the filter, so without --disinfect or --floor"
            )
        rule = policy
        return evaluate_buildings(
            task, case.buildings(dwellings, seeds), lambda n: ReferenceRule(rule, n), case.equipped
        )
    driver = case.driver(task, load_actor(task, policy, RULES) if isinstance(policy, str) else policy)
    runs = evaluate_buildings(task, case.buildings(dwellings, seeds), driver, case.equipped)
    return [run | ({"oracle": True} if task is PaperTank else {}) for run in runs]


def summarise(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Means over seeds, with standard deviations under `spread`. Unsafe commands are summed."""
    names = [name for name, value in runs[0].items() if isinstance(value, float)]
    result = runs[0] | {name: float(np.mean([run[name] for run in runs])) for name in names}
    result["unsafe_commands"] = sum(run["unsafe_commands"] for run in runs)
    if len(runs) > 1:
        result["spread"] = {name: float(np.std([run[name] for run in runs], ddof=1)) for name in names}
    return result
