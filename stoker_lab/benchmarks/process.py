"""Scores a controller on a task with a cost, against its tuned classical controller on the same episodes."""

from collections import deque
from functools import cache
from typing import Any, cast

import numpy as np

from stoker.arrays import Array
from stoker.control.tick import Actor, Control
from stoker.errors import InputError
from stoker.plants import make_plant
from stoker.plants.unfamiliar import UNFAMILIAR
from stoker.tasks.task import Task
from stoker_lab.benchmarks.benchmark import Benchmark, Case, Figures
from stoker_lab.benchmarks.deciders import Decider, by_classical

# The classical controllers' best gains on the unfamiliar fleets, from `stoker-bench study tuning`.
RETUNED: dict[str, dict[str, float]] = {
    "thermal-process": {"feedforward": 1.09, "proportional": 0.853, "integral": 0.0149, "derivative": 1.83},
    "assembly-line": {"stiffness": 34.2, "damping": 9.86, "gravity": 1.31},
    "smart-grid": {"droop_pu_hz": 2.83, "integral_pu_hz_s": 0.487, "inertia_pu_s_hz": 0.288, "dead_band_pu": 0.00781},
}


class ProcessBenchmark(Benchmark[Task]):
    rules: tuple[str, ...] = ("classical",)
    scores_against_classical = True

    def __init__(self, task: type[Task]) -> None:
        super().__init__(task)
        if task.plant in UNFAMILIAR.values():
            self.rules = ("classical", "retuned")
        self.recipe = None if task.choices else "stoker_lab.recipes.process:process_policy"

    def evaluate(self, policy: str | Actor, agents: int, seeds: range, case: Case) -> list[Figures]:
        if policy == "retuned" and policy in self.rules:
            gains = cast(Any, self.task).gains.model_copy(update=RETUNED[self.task.name])
            retuned = type(self.task.__name__, (self.task,), {"gains": gains})
            return [score_process(self.task, by_classical, agents, seed, controller=retuned) for seed in seeds]
        return [score_process(self.task, self.decider(policy), agents, seed) for seed in seeds]


def run_costs(task: Task, decide: Decider, seed: int, test: bool = True, delay_s: float = 0.0) -> Figures:
    """The mean cost of a tick. `delay_s` holds each command back on its way to the plant."""
    plant, control = make_plant(type(task), task.agents, seed, test), Control(task)
    whole, part = divmod(round(delay_s / task.period_s, 6), 1)
    sent: deque[Array] = deque(maxlen=int(whole) + 2)
    rewards = []
    while plant.steps_left:
        commands, reward = decide(control, plant.readings(), plant.now)
        sent.extend([commands] * (1 if sent else int(whole) + 2))
        plant.step(sent[1] + part * (sent[0] - sent[1]) if part else sent[1])
        rewards.append(reward)
    costs = -np.array(rewards[1:])
    if np.isnan(costs).all():
        raise InputError(f"{task.name}: its cost is always missing, as it is while a reading is outside its range")
    if np.nanmin(costs) < 0:
        raise InputError(f"{task.name}: its cost must never be negative, and was {np.nanmin(costs):.3g}")
    if np.nanmax(costs) == 0:
        raise InputError(f"{task.name}: its cost is always 0, which gives no score")
    # A tick whose readings are implausible has no cost of its own, so it is charged the highest of the run.
    costs = np.nan_to_num(costs, nan=np.nanmax(costs))
    return {
        "cost": float(costs.mean()),
        "site_costs": costs.mean(axis=0).tolist(),
        "unsafe_commands": plant.unsafe_commands,
    }


@cache
def _classical_cost(task: type[Task], agents: int, seed: int, delay_s: float) -> float:
    return run_costs(task(agents), by_classical, seed, delay_s=delay_s)["cost"]


def score_process(
    task: type[Task],
    decide: Decider,
    agents: int,
    seed: int,
    delay_s: float = 0.0,
    controller: type[Task] | None = None,
) -> Figures:
    """A score of 100 equals classical control, and more is better. `controller` is the task with other gains."""
    classical_cost = _classical_cost(task, agents, seed, delay_s)
    result = run_costs((controller or task)(agents), decide, seed, delay_s=delay_s)
    return {"score": 100 * classical_cost / result["cost"], "classical_cost": classical_cost} | {
        name: result[name] for name in ("cost", "unsafe_commands")
    }
