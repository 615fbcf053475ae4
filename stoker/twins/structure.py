"""Chooses from a log what its twin predicts, from which channels, and how far back it looks.

Each choice is made with linear models on the held-out stretches, which takes milliseconds.
"""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array
from stoker.control.tick import Control
from stoker.plants import YEAR_START
from stoker.tasks.task import Limits, Task
from stoker.twins.dynamics import LEAST_INPUT_SPREAD, ridge
from stoker.twins.log import Log, NoTwin, readings_of, stretches

EDGES = np.array([0, 1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 64, 96, 144])  # of the windows, in ticks before the present
SPARE_WINDOWS = 2  # beyond what a linear model needs: a dead time that varies reaches further back
USABLE_SHARE = 0.7  # of the steps, which must have their whole history
ACTS_ON_PLANT = 1.3  # a signal is no set point if errors grow by this factor without it


@dataclass(frozen=True)
class Structure:
    """All but `edges` list channels."""

    moved: Array  # what the twin predicts; the other signals are replayed
    costly: Array  # the signals that the task's cost depends on
    set_points: Array  # they act only through the controller, so their changes are experiments on the plant
    inputs: Array
    edges: Array


def choose_structure(task: type[Task], limits: Limits | None, log: Log) -> Structure:
    """Raises NoTwin if nothing in the log moves."""
    signals, varying = len(task.signals), np.flatnonzero(log.varies)
    moved = np.array([channel for channel in varying[varying < signals] if task.signals[channel].moved], int)
    if len(moved):
        moved = moved[~_only_set(log, moved, varying)]
    if not len(moved):
        raise NoTwin("no signal in the log answers the commands")
    edges, costly = _choose_edges(log, moved, varying), _costly(task, limits, log)
    usual = _errors(log, moved, varying, edges)
    set_points = [
        channel
        for channel in np.setdiff1d(costly, moved)
        if (_errors(log, moved, varying[varying != channel], edges) < ACTS_ON_PLANT * usual).all()
    ]
    return Structure(moved, costly, np.array(set_points, int), np.setdiff1d(varying, set_points), edges)


def _errors(log: Log, outputs: Array, inputs: Array, edges: Array, steps: Array | None = None) -> Array:
    """Of each output's change in a tick. Errors under a hundredth of that change count as equal."""
    steps = log.steps(edges[-1]) if steps is None else steps
    past, changes, (_, held_out) = log.past(steps, edges, inputs), log.changes(steps, outputs), stretches(steps)
    past /= past.std(axis=0) + LEAST_INPUT_SPREAD
    missed = past[held_out] @ ridge(past[~held_out], changes[~held_out]) - changes[held_out]
    return np.sqrt(np.mean(missed**2, axis=0)) + 0.01 * changes.std(axis=0)


def _choose_edges(log: Log, moved: Array, inputs: Array) -> Array:
    """The shortest past that predicts about as well as any. Gaps must leave most of the log usable with it."""
    most = len(log.steps(4))
    edges = EDGES[[len(log.steps(depth)) >= USABLE_SHARE * most or depth <= 4 for depth in EDGES]]
    steps = log.steps(edges[-1])[-4000:]
    errors = np.array([_errors(log, moved, inputs, edges[:count], steps) for count in range(3, len(edges) + 1)])
    enough = (errors <= 1.01 * errors.min(axis=0)).argmax(axis=0).max()
    return edges[: 3 + enough + SPARE_WINDOWS]


def _only_set(log: Log, channels: Array, inputs: Array) -> Array:
    """Signals that are not marked `moved=False`, but only make rare, large jumps which nothing foretells."""
    steps = log.steps(4)
    changes, (_, held_out) = log.changes(steps, channels), stretches(steps)
    jumps = np.count_nonzero(changes, axis=0)
    large = np.abs(changes).sum(axis=0) > 0.5 * jumps
    unforetold = _errors(log, channels, inputs, EDGES[:5]) > 0.9 * np.sqrt(np.mean(changes[held_out] ** 2, axis=0))
    return (jumps < 0.2 * len(steps)) & large & unforetold


def _costly(task: type[Task], limits: Limits | None, log: Log) -> Array:
    rows = log.values[log.measured][:: log.measured.sum() // 32]
    channels = np.flatnonzero(log.varies[: len(task.signals)])
    shifts = np.vstack([np.zeros(len(log.mean)), np.diag(0.1 * log.spread)[channels]])
    values = (rows + shifts[:, None]).reshape(-1, len(log.mean))
    observation = Control(task(len(values), limits)).perceive(readings_of(task, values), YEAR_START)
    rewards = observation.reward.reshape(len(shifts), -1)
    return channels[(np.abs(rewards[1:] - rewards[0]) > 0).any(axis=1)]
