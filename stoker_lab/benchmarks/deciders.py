"""The controllers that a benchmark can run: a policy, the task's classical controller, or a user's function."""

from collections.abc import Callable, Mapping
from pathlib import Path
from traceback import extract_tb

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.control.tick import Actor, Control
from stoker.errors import InputError, place_of
from stoker.tasks import import_users

Decider = Callable[[Control, Arrays, Moment], tuple[Array, Array]]  # gives the commands and the last reward


def by_policy(actor: Actor) -> Decider:
    def decide(control: Control, readings: Arrays, now: Moment) -> tuple[Array, Array]:
        step = control.step(readings, now, actor)
        return step.commands, step.observation.reward

    return decide


def by_classical(control: Control, readings: Arrays, now: Moment) -> tuple[Array, Array]:
    observation = control.perceive(readings, now)
    proposed = control.task.fallback(observation.readings, now)
    return control.task.filter(observation.readings, proposed)[0], observation.reward


def by_users(name: str) -> Decider:
    """A function from one site's readings to its commands, both by name; or a class, of which each site gets one.

    It goes through the same filter as a policy, and the fallback acts where a reading cannot be trusted.
    """
    found = import_users(name, Path())
    if not callable(found):
        raise InputError(f"{name} is not a function or a class")
    controllers: list[Callable[..., object]] = []

    def decide(control: Control, readings: Arrays, now: Moment) -> tuple[Array, Array]:
        observation, task = control.perceive(readings, now), control.task
        proposed = task.fallback(observation.readings, now)
        names = [span.name for span in task.commands[: task.acted_commands]]
        try:
            if not controllers:
                controllers.extend(found() if isinstance(found, type) else found for _ in range(task.agents))
            for site in np.flatnonzero(observation.usable):
                own_readings = {signal: values[site].tolist() for signal, values in observation.readings.items()}
                given = controllers[site](own_readings)
                proposed[site, : len(names)] = [given[each] for each in names] if isinstance(given, Mapping) else given
                if np.isnan(proposed[site, : len(names)]).all():
                    raise ValueError(f"it gave {given}, although its readings were good")
        except Exception as error:  # it is the user's code
            cause = f"{type(error).__name__}: {error}{place_of(extract_tb(error.__traceback__)[1:])}"
            raise InputError(f"{name}, which must return {', '.join(names)}, failed: {cause}") from error
        return task.filter(observation.readings, proposed)[0], observation.reward

    return decide
