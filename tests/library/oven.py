"""A user's task with no simulator, and the plant that its logs come from."""

import numpy as np

from stoker.control.tick import Control
from stoker.plants.sites import Sites
from stoker.tasks.process import Process
from stoker.tasks.task import Signal, Span

DEAD_TICKS, LAG_TICKS, GAIN = 8, 15, 0.8


class Oven(Process):
    name, period_s = "oven", 2.0
    signals = (Signal("oven_c", 0, 200), Signal("wanted_c", 0, 200, moved=False), Signal("feed_c", 0, 50, moved=False))
    commands = (Span("valve_pct", 0, 100),)

    def cost(self, readings):
        return np.abs(readings["oven_c"] - readings["wanted_c"]) / 10

    def classical(self, readings):
        error = readings["wanted_c"] - readings["oven_c"]
        self.memory["sum"] = np.clip(self.memory.get("sum", 0) + 0.06 * error, -50, 50)
        return 50 + error + self.memory["sum"]


class Unmarked(Oven):
    signals = tuple(Signal(signal.name, signal.low, signal.high) for signal in Oven.signals)


class RealOven(Sites):
    period_s = Oven.period_s

    def __init__(self, agents, seed, test, set_points=True):
        super().__init__(agents, seed, test)
        self._oven_c, self._wanted_c, self._feed_c = np.full((3, agents), [[60.0], [60.0], [20.0]])
        self._pipe, self._set_points = [np.full(agents, 50.0)] * DEAD_TICKS, set_points

    def readings(self):
        oven_c = self._oven_c + 0.05 * self.random.standard_normal(self.agents)
        return {"oven_c": oven_c, "wanted_c": self._wanted_c, "feed_c": self._feed_c}

    def advance(self, commands):
        self._pipe = [*self._pipe[1:], commands[:, 0]]
        self._oven_c = self._oven_c + (self._feed_c + GAIN * self._pipe[0] - self._oven_c) / LAG_TICKS
        self._wanted_c = self.jump(self._wanted_c, 200, 50, 70) if self._set_points else self._wanted_c
        self._feed_c = self.jump(self._feed_c, 150, 15, 25)
        return np.ones(self.agents, bool)


class SimulatedOven(Oven):
    plant = RealOven


def logged(ticks, seed=101, set_points=True, excitation=0, task=Oven):
    plant, control, rows = RealOven(1, seed, False, set_points), Control(task()), []
    for _ in range(ticks):
        observation = control.perceive(plant.readings(), plant.now)
        proposed = control.task.fallback(observation.readings, plant.now) + plant.random.normal(0, excitation)
        commands, _ = control.task.filter(observation.readings, proposed)
        rows.append(np.hstack([*observation.readings.values(), commands[0]]))
        plant.step(commands)
    return np.array(rows)
