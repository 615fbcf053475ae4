"""Boils a day of ticks down to the few means that the coordinator compares releases on."""

import math
from collections import Counter, deque

import numpy as np

from edge_agent.fleet.releases import LoadedPolicy
from stoker.arrays import Array
from stoker.clock import DAY_S
from stoker.control.tick import Step
from stoker.tasks.task import Task
from stoker.wire.messages import Day

LEAST_COVERAGE = 0.8  # a day counts if one channel drove the plant for this share of it


class DailyMetrics:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._intervenes = np.array([rule.intervention for rule in task.rules] + [False])  # index -1: no rule
        self.days: deque[Day] = deque(maxlen=3)  # each is sent with every health message, until it drops out
        self._day = -1
        self._sums: dict[str, Counter[str]] = {}
        self._oldest: dict[str, int] = {}
        self._meter_start_kwh = math.nan

    def add(self, step: Step, written: Array, policy: LoadedPolicy, meter_kwh: float) -> None:
        day = int(step.observation.now.utc_s // DAY_S)
        if day != self._day:
            self._close(meter_kwh - self._meter_start_kwh if day == self._day + 1 else math.nan)
            self._day, self._sums, self._oldest, self._meter_start_kwh = day, {}, {}, meter_kwh
        if (counts := written & step.observation.usable).any():
            values = self._task.indicators(step.observation.readings) | {
                "interventions": self._intervenes[step.rule] | step.fell_back,
                "reward": step.observation.reward,
            }
            sums = self._sums.setdefault(policy.channel, Counter())
            sums.update({"ticks": 1} | {name: value[counts].sum() / counts.sum() for name, value in values.items()})
            self._oldest.setdefault(policy.channel, policy.version)

    def _close(self, meter_kwh: float) -> None:
        for channel in ("candidate", "stable"):
            sums = self._sums.get(channel, Counter())
            if (ticks := sums.pop("ticks", 0)) * self._task.period_s >= LEAST_COVERAGE * DAY_S:
                means = {name: float(f"{total / ticks:.3g}") for name, total in sums.items()}
                metered = float(round(meter_kwh)) if 0 <= meter_kwh < 1e9 else None
                self.days.append(Day(self._day, channel, self._oldest[channel], means.pop("reward"), means, metered))
