"""Scores a controller on a task with a cost, against its tuned classical controller on the same episodes."""

from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.control.tick import Actor, Control
from stoker.errors import InputError
from stoker.plants import make_plant
from stoker.tasks import import_users
from stoker.tasks.task import Task

Tick = Callable[[Control, Arrays, Moment], tuple[Array, Array]]  # gives the commands, and the last period's reward


def by_policy(actor: Actor) -> Tick:
    def tick(control: Control, readings: Arrays, now: Moment) -> tuple[Array, Array]:
        step = control.step(readings, now, actor)
        return step.commands, step.observation.reward

    return tick


def by_classical(control: Control, readings: Arrays, now: Moment) -> tuple[Array, Array]:
    observation = control.perceive(readings, now)
    return control.task.filter(observation.readings, control.task.fallback(observation.readings, now))[
        0
    ], observation.reward


def by_users(name: str, task: type[Task], agents: int) -> Tick:
    """A function from one site's readings to its commands, both by name; or a class, of which each site gets one.

    It goes through the same filter as a policy, and the fallback acts where a reading cannot be trusted.
    """
    found = import_users(name, Path())
    if not callable(found):
        raise InputError(f"{name} is not a function or a class")
    controllers: list[Any] = []

    def tick(control: Control, readings: Arrays, now: Moment) -> tuple[Array, Array]:
        observation = control.perceive(readings, now)
        proposed = control.task.fallback(observation.readings, now)
        try:
            controllers[:] = controllers or [found() if isinstance(found, type) else found for _ in range(agents)]
            for site in np.flatnonzero(observation.usable):
                given = controllers[site](
                    {signal: values[site].tolist() for signal, values in observation.readings.items()}
                )
                proposed[site] = [given[span.name] for span in task.commands] if isinstance(given, Mapping) else given
        except Exception as error:  # it is the user's code
            wanted = ", ".join(span.name for span in task.commands)
            raise InputError(f"{name}, which must return {wanted}, failed: {type(error).__name__}: {error}") from error
        return control.task.filter(observation.readings, proposed)[0], observation.reward

    return tick


def run_costs(task: Task, tick: Tick, seed: int, test: bool = True, delay_s: float = 0.0) -> dict[str, Any]:
    """`delay_s` holds each command back on its way to the plant."""
    plant, control = make_plant(type(task), task.agents, seed, test), Control(task)
    whole, part = divmod(round(delay_s / task.period_s, 6), 1)
    sent: deque[Array] = deque(maxlen=int(whole) + 2)
    rewards = []
    while plant.steps_left:
        commands, reward = tick(control, plant.readings(), plant.now)
        sent.extend([commands] * (1 if sent else int(whole) + 2))
        plant.step(sent[1] + part * (sent[0] - sent[1]) if part else sent[1])
        rewards.append(reward)
    costs = -np.array(rewards[1:])
    if not np.nanmax(costs, initial=0) > 0 or np.nanmin(costs) < 0:
        raise InputError(f"{task.name}: its cost must never be negative, and not always 0 or missing")
    # A state so far out that its readings are implausible must not come free.
    return {"cost": float(np.nan_to_num(costs, nan=np.nanmax(costs)).mean()), "unsafe_commands": plant.unsafe_commands}


_CLASSICAL: dict[tuple[Any, ...], float] = {}


def score_process(task: type[Task], tick: Tick, agents: int, seed: int, delay_s: float = 0.0) -> dict[str, Any]:
    """100 equals classical control."""
    if (key := (task, agents, seed, delay_s)) not in _CLASSICAL:
        _CLASSICAL[key] = run_costs(task(agents), by_classical, seed, delay_s=delay_s)["cost"]
    result = run_costs(task(agents), tick, seed, delay_s=delay_s)
    return {"score": 100 * _CLASSICAL[key] / result["cost"], "classical_cost": _CLASSICAL[key]} | result
