"""One dwelling's or one machine's controller, for use from Python."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from stoker.clock import Moment
from stoker.control import Actor, Control, Step
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.settings import validate
from stoker.solo import Solo
from stoker.tasks import find_task
from stoker.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Decision:
    commands: dict[str, float]
    source: str  # "policy", "safety" or "fallback"
    reason: str

    @classmethod
    def of(cls, control: Control, step: Step, agent: int) -> "Decision":
        return cls(_named(control.task, step.commands[agent].tolist()), *control.explain(step, agent))


class Controller:
    """What the agent runs each tick, safety rules included, with no I/O and no exploration."""

    def __init__(self, task: Task, actor: Actor) -> None:
        self.task = task
        in_lanes = vars(type(task)).get("in_lanes")  # a subclass's own methods may need arrays
        self._control, self._actor = Solo(task) if in_lanes else Control(task), actor
        self._names = dict.fromkeys(signal.name for signal in task.signals)

    @classmethod
    def load(cls, task: str, policy: Path | str | None = None, limits: Mapping[str, Any] | None = None) -> "Controller":
        """The shipped policy, or the one in a folder. `limits` has the keys of a site file's `[limits]`."""
        kind = find_task(task)
        checked = validate(kind.limits_type, dict(limits or {}), "Controller.load", "limits")
        return cls(kind(1, checked), Runtime(policy_for(kind.spec(), policy).onnx))

    def step(self, readings: Mapping[str, Any], now: datetime) -> Decision:
        """Call it once a period. A reading that is None or absent is missing. Times of day are in `now`'s zone.

        A feed, such as `prices`, is a list with a value for each period from this one on.
        """
        values = [_number(readings.get(name)) for name in self._names]
        if isinstance(self._control, Solo):
            commands, source, reason = self._control.step(values, Moment.of(now), self._actor)
            return Decision(_named(self.task, commands), source, reason)
        given = dict(zip(self._names, np.array(values)[:, None], strict=True))
        for feed in self.task.feeds:
            known = [] if (each := readings.get(feed.name)) is None else list(map(_number, each))
            given[feed.name] = np.array([(known + [math.nan] * feed.length)[: feed.length]])
        step = self._control.step(given, Moment.of(now), self._actor)
        return Decision.of(self._control, step, 0)

    @property
    def alarms(self) -> list[str]:
        return [name for name, raised in self.task.alarms().items() if np.any(raised)]


def _named(task: Task, commands: Sequence[float]) -> dict[str, float]:
    return {span.name: int(v) if v.is_integer() else v for span, v in zip(task.commands, commands, strict=True)}


def _number(value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.inf  # implausible, so the fallback acts and names the signal
