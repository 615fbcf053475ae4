"""One dwelling's or one machine's controller, for use from Python."""

import math
from collections.abc import Mapping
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
from stoker.tasks import find_task
from stoker.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Decision:
    commands: dict[str, float]
    source: str  # "policy", "safety" or "fallback"
    reason: str

    @classmethod
    def of(cls, control: Control, step: Step, agent: int) -> "Decision":
        values = zip(control.task.commands, step.commands[agent].tolist(), strict=True)
        commands = {span.name: int(value) if value.is_integer() else value for span, value in values}
        return cls(commands, *control.explain(step, agent))


class Controller:
    """What the agent runs each tick, safety rules included, with no I/O and no exploration."""

    def __init__(self, task: Task, actor: Actor) -> None:
        self.task = task
        self._control, self._actor = Control(task), actor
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
        values = np.array([_number(readings.get(name)) for name in self._names])[:, None]
        given = dict(zip(self._names, values, strict=True))
        for feed in self.task.feeds:
            known = [] if (each := readings.get(feed.name)) is None else list(map(_number, each))
            given[feed.name] = np.array([(known + [math.nan] * feed.length)[: feed.length]])
        step = self._control.step(given, Moment.of(now), self._actor)
        return Decision.of(self._control, step, 0)

    @property
    def alarms(self) -> list[str]:
        return [name for name, raised in self.task.alarms().items() if raised[0]]


def _number(value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.inf  # implausible, so the fallback acts and names the signal
