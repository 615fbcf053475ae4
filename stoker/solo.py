"""`Control`'s tick for one agent that does not explore, on plain numbers. It is several times as fast.

It is for tasks with choices that are written in the terms of `stoker.lanes`. A test holds its decisions to `Control`'s.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker.clock import Moment
from stoker.control import Actor, explain, scaling, screen, time_since
from stoker.tasks.task import Task


class Solo:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._centre, self._gain = (each[:, 0] for each in scaling(task))
        task.memory = {name: array.item() if array.ndim == 1 else array[0] for name, array in task.memory.items()}
        self._last_utc_s, self._sensors = math.nan, [(math.nan, 0.0)] * len(task.signals)

    def step(self, values: Sequence[float], now: Moment, actor: Actor) -> tuple[Sequence[float], str, str]:
        """From a value for each signal: the commands, their source and their reason."""
        task, readings, faults = self.task, dict[str, Any](), []
        elapsed_s, self._last_utc_s = time_since(self._last_utc_s, now, task.period_s), now.utc_s
        for index, (signal, value) in enumerate(zip(task.signals, values, strict=True)):
            screened = screen(value, *self._sensors[index], signal.low, signal.high, signal.frozen_s, elapsed_s)
            readings[signal.name], self._sensors[index] = screened[0], screened[2:]
            faults.append(screened[1] * (not signal.optional))
        observed, mask = task.observe(readings, now, elapsed_s), task.mask(readings)
        action: Any = None
        trouble = "" if any(mask) else "the mask is empty"
        if not (trouble or any(faults)) and math.isfinite(sum(observed)):
            features = (np.array(observed, np.float32) - self._centre) * self._gain
            try:
                outputs = actor(np.minimum(np.maximum(features, -1), 1)[None])[0].tolist()
                allowed = [output if free else -math.inf for output, free in zip(outputs, mask, strict=True)]
                action = allowed.index(max(allowed)) if math.isfinite(sum(outputs)) else None
            except Exception as error:  # whatever a policy does, the plant stays under control
                trouble = f"the policy failed: {error}"
        commands, rule = task.filter(readings, task.fallback(readings, now) if action is None else task.command(action))
        chose = "" if action is None else f"chose {task.choices[action]}"
        return list(commands), *explain(task, int(rule), chose, faults, trouble)
