"""The settings of PC-Gym's paper (Bloor et al., 2024), and a fast copy of its plants for all but the scoring."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import casadi
import numpy as np
import pcgym

from hil_tests.pcgym.tasks import Cstr, FourTank, Loops
from stoker.arrays import Array, Arrays

TICKS = 60  # readings in an episode, so it has one step fewer
SUBSTEPS = 8
START = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class SetPoint:
    state: str  # as PC-Gym names it
    paper: tuple[float, ...]  # each lasts an equal part of the episode; only the scoring uses these values
    low: float  # training draws as many from this range, which the plant can reach
    high: float


@dataclass(frozen=True)
class Case:
    """PC-Gym's observation is the states and then the set points, in the order of the task's signals."""

    model: str
    task: type[Loops]
    duration: float  # of an episode, in the model's own unit of time
    first_state: tuple[float, ...]
    noise: float  # the spread of a reading, as a share of its value
    set_points: tuple[SetPoint, ...]

    @property
    def task_name(self) -> str:
        return f"{self.task.__module__}:{self.task.__name__}"

    def time(self, tick: int) -> datetime:
        return START + timedelta(seconds=tick * self.task.period_s)

    def readings(self, observations: Array) -> Arrays:
        return dict(zip((signal.name for signal in self.task.signals), np.atleast_2d(observations).T, strict=True))

    def parameters(self) -> dict[str, Any]:
        """For `pcgym.make_env`, with the paper's set points and PC-Gym's default reward."""
        return {
            "model": self.model,
            "N": TICKS,
            "tsim": self.duration,
            "SP": {each.state: np.repeat(each.paper, TICKS // len(each.paper)) for each in self.set_points},
            "x0": np.array([*self.first_state, *(each.paper[0] for each in self.set_points)]),
            "o_space": _box(self.task.signals),
            "a_space": _box(self.task.commands),
            "normalise_o": False,
            "normalise_a": False,
            "noise": True,
            "noise_percentage": self.noise,
            "integration_method": "casadi",
        }


CASES = {
    "cstr": Case(
        model="cstr",
        task=Cstr,
        duration=26,
        first_state=(0.8, 330.0),
        noise=0.001,
        set_points=(SetPoint("Ca", (0.85, 0.9, 0.87), low=0.84, high=0.9),),
    ),
    "four_tank": Case(
        model="four_tank",
        task=FourTank,
        duration=1000,
        first_state=(0.141, 0.112, 0.072, 0.42),
        noise=0.05,
        set_points=(SetPoint("h3", (0.5, 0.1), low=0.1, high=0.5), SetPoint("h4", (0.2, 0.3), low=0.1, high=0.35)),
    ),
}


class Episode:
    """An episode with random set points. Its copies meet the same set points and the same noise."""

    def __init__(self, case: Case, random: np.random.Generator, copies: int = 1) -> None:
        self._case, self._random, self.tick = case, random, 0
        self._states = np.tile(case.first_state, (copies, 1))
        drawn = np.array([random.uniform(each.low, each.high, len(each.paper)) for each in case.set_points]).T
        self._set_points = np.repeat(drawn, TICKS // len(drawn), axis=0)

    @property
    def over(self) -> bool:
        return self.tick == TICKS - 1

    def truth(self) -> Arrays:
        return self._readings(self._states)

    def measure(self) -> Arrays:
        return self._readings(self._states * (1 + self._case.noise * self._random.normal(size=self._states.shape[1])))

    def step(self, commands: Array) -> None:
        self._states = _integrator(self._case)(self._states.T, commands.T).full().T
        self.tick += 1

    def _readings(self, states: Array) -> Arrays:
        return self._case.readings(np.hstack([states, np.tile(self._set_points[self.tick], (len(states), 1))]))


@cache
def _integrator(case: Case) -> casadi.Function:
    """PC-Gym's own equations under Runge-Kutta. PC-Gym is slow because it builds a new solver at every step."""
    env = pcgym.make_env(case.parameters())
    state, commands = casadi.SX.sym("state", env.Nx_oracle), casadi.SX.sym("commands", env.Nu)
    slope = casadi.vertcat(*env.model(casadi.fmax(state, 0), commands))  # a level is under a square root
    method = casadi.simpleRK(casadi.Function("slope", [state, commands], [slope]), SUBSTEPS).expand()
    return casadi.Function("step", [state, commands], [method(state, commands, env.dt)])


def _box(spans: tuple[Any, ...]) -> Arrays:
    return {
        "low": np.array([span.low for span in spans], float),
        "high": np.array([span.high for span in spans], float),
    }
