"""Turns a mistake in a user's own task into one message that says where it is."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from traceback import walk_tb
from typing import Any, TypeGuard

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.control.tick import Control
from stoker.errors import InputError
from stoker.forecasts import find_model
from stoker.plants import YEAR_START, make_plant
from stoker.tasks.process import Process
from stoker.tasks.task import Model
from stoker.twins.log import readings_of

SEED, CHECKED_TICKS = 101, 100
_ARRAYS = "Each reading is an array with an entry for each site, so use numpy, such as np.where in place of `if`"


def explains_own_task(command: Callable[..., None]) -> Callable[..., None]:
    """For a command with a `task`: an error that passes through the user's code becomes an InputError."""

    @wraps(command)
    def explained(task: str, **options: Any) -> None:
        modules = _own_modules(find_model(task)) if ":" in task else set()
        try:
            command(task, **options)
        except InputError:
            raise
        except Exception as error:
            own = [each for each in walk_tb(error.__traceback__) if each[0].f_globals.get("__name__") in modules]
            if not own:
                raise
            (frame, line), cause = own[-1], f"{type(error).__name__}: {error}"
            if any(words in cause for words in ("truth value of an array", "converted to Python scalars")):
                cause = f"{cause.partition('. ')[0]}. {_ARRAYS}"
            raise InputError(f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}: {cause}") from error

    return explained


def _own_modules(task: type[Model]) -> set[str]:
    """Those outside Stoker that define the task, its bases or its simulator."""
    modules = {
        part.partition(":")[0] if isinstance(part, str) else getattr(part, "__module__", "")
        for part in (*task.__mro__, task.env, task.plant)
    }
    return {name for name in modules if name.partition(".")[0] not in {"stoker", *sys.stdlib_module_names}}


def _is_users(kind: type[Model]) -> TypeGuard[type[Process]]:
    return issubclass(kind, Process) and not kind.__module__.startswith("stoker.")


def check_on_log(kind: type[Model], rows: Array) -> None:
    """For a task without a simulator, some of a log's rows take the place of sites."""
    if not _is_users(kind):
        return
    required = [index for index, signal in enumerate(kind.signals) if not signal.optional]
    rows = rows[np.isfinite(rows[:, required]).all(axis=1)]
    if len(rows) < CHECKED_TICKS:  # too few for a twin, which says so
        return
    readings = readings_of(kind, rows[np.linspace(0, len(rows) - 1, CHECKED_TICKS, dtype=int)])
    _check_shapes(task := kind(CHECKED_TICKS), readings, YEAR_START)
    if np.any((costs := np.asarray(task.cost(readings))) < 0):
        raise InputError(f"{kind.name}: its cost must never be negative, and was {np.nanmin(costs):.3g}")


def check_own_task(kind: type[Model], agents: int) -> None:
    """Runs a user's classical controller for a moment, so that a mistake shows before any training.

    It has a plant of its own, and so changes no later result. Other tasks are left alone.
    """
    if not _is_users(kind):
        return
    plant, control = make_plant(kind, agents, SEED), Control(kind(agents))
    _check_shapes(kind(agents), plant.readings(), plant.now)
    never_read = [signal for signal in kind.signals if not signal.optional]
    for _ in range(min(CHECKED_TICKS, plant.steps_left)):
        step = control.step(plant.readings(), plant.now, None)
        never_read = [signal for signal in never_read if np.isnan(step.observation.readings[signal.name]).all()]
        plant.step(step.commands)
    if never_read:
        signal = never_read[0]
        cause = f"{signal.name} is never within {signal.low:g} to {signal.high:g} in the simulator's first ticks"
        names = ", ".join(each.name for each in kind.signals)
        advice = "the environment must observe the signals in this order" if kind.env else "the plant must read"
        raise InputError(f"{kind.name}: {cause}; check that range, and note that {advice}: {names}")


def _check_shapes(task: Process, given: Arrays, now: Moment) -> None:
    """A wrong shape would raise only later, in Stoker's own code, or mix up the sites without any error."""
    sites, commands, features = task.agents, len(task.commands), len(task.features)

    def require(method: str, fits: bool, wanted: str) -> None:
        if not fits:
            code = inspect.unwrap(getattr(type(task), method)).__code__
            where = f"{code.co_filename}, line {code.co_firstlineno}, in {method}"
            raise InputError(f"{where}: for {sites} sites it must return {wanted}")

    readings: Arrays = {signal.name: np.full(sites, np.nan) for signal in task.signals}
    readings |= {feed.name: np.full((sites, feed.length), np.nan) for feed in task.feeds} | given
    task.advance(readings, now, 0.0)
    observed = _shape(task.observe(readings, now, 0.0))
    require("observe", observed == (features, sites), f"a list of {features} arrays of shape ({sites},)")
    require("cost", _shape(task.cost(readings)) == (sites,), f"an array of shape ({sites},)")
    table, proposed = (sites, commands), _shape(task.classical(readings))
    require("classical", proposed is not None and np.prod(proposed) == sites * commands, f"an array of shape {table}")
    bounds, fitting = task.bounds(readings), {(), (1,), (commands,), (1, 1), (1, commands), (sites, 1), table}
    fits = np.iterable(bounds) and [_shape(bound) in fitting for bound in bounds] == [True, True]
    require("bounds", bool(fits), f"the lowest and the highest commands, each of shape {table}")


def _shape(result: Any) -> tuple[int, ...] | None:
    """None if it is no array of numbers."""
    try:
        return None if result is None else np.asarray(result, float).shape
    except (TypeError, ValueError):
        return None
