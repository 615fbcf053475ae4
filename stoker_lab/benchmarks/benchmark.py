"""What the bench needs to know about a kind of task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from stoker.control.tick import Actor
from stoker.errors import InputError
from stoker.plants import Plant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.settings import suggest
from stoker.tasks.task import Model
from stoker_lab.benchmarks.deciders import Decider, by_policy, by_users

Figures = dict[str, Any]
M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Case:
    """The options of `evaluate`. Their defaults give the task's reference plant."""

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


class Benchmark(ABC, Generic[M]):
    options: tuple[str, ...] = ()  # the fields of `Case` that it takes
    rules: tuple[str, ...] = ()  # the controllers that `--policy` can name
    # The "module:function" that `evolve` calls. It is given the task, the name that found it, the share of the usual
    # length of training, and a function to call with the share that is done and a note. It returns a `Policy`.
    recipe: str | None = None

    def __init__(self, task: type[M]) -> None:
        self.task = task

    @abstractmethod
    def evaluate(self, policy: str | Actor, agents: int, seeds: range, case: Case) -> list[Figures]:
        """The figures for each seed, on the task's held-out period."""

    def training_limits(self) -> dict[str, Any]:
        """The `[limits]` that a simulated fleet trains with."""
        return {}

    def feed_files(self, plant: Plant, midnight_s: float) -> dict[str, str]:
        """The text of a file for each feed, for an agent that drives this plant over wires from this Unix time."""
        return {}

    def decider(self, policy: str | Actor) -> Decider:
        """For a `--policy` that is not one of `rules`."""
        if not isinstance(policy, str):
            return by_policy(policy)
        if policy == "shipped" or Path(policy).is_dir():
            return by_policy(Runtime(policy_for(self.task.spec(), None if policy == "shipped" else policy).onnx))
        if ":" in policy:
            return by_users(policy)
        known = ("shipped", *self.rules)
        wanted = f"a folder, module:callable or one of {', '.join(known)}"
        raise InputError(f"--policy: {policy!r} is not {wanted}{suggest(policy, known)}")
