"""Simulated plants."""

from copy import deepcopy
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any, Protocol, Self

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.errors import InputError
from stoker.tasks.task import Model

YEAR_START = Moment.of(datetime(2029, 1, 1, tzinfo=UTC))  # a Monday, and the year has 365 days


class Plant(Protocol):
    """A batch of sites, advanced a control period at a time."""

    agents: int

    @property
    def now(self) -> Moment: ...

    @property
    def steps_left(self) -> int:
        """Of the scored run. A plant can go on beyond it."""

    @property
    def unsafe_commands(self) -> int:
        """As the plant judges them, independently of any filter."""

    def readings(self) -> Arrays: ...

    def step(self, commands: Array) -> None: ...

    def fork(self) -> Self:
        """An independent plant in the same state, which will meet the same disturbances and the same noise."""
        return deepcopy(self)


def make_plant(task: type[Model], agents: int, seed: int, test: bool = False) -> Plant:
    """The task's simulator. `test` gives the held-out period or episodes."""
    if task.env:
        from stoker.plants.gym_plant import GymPlant

        return GymPlant(task, agents, seed, test)
    if not task.plant:
        raise InputError(f"{task.name} has no simulator: give it `env` or `plant`")
    factory: Any = resolve_name(task.plant) if isinstance(task.plant, str) else task.plant
    return factory(agents, seed, test)
