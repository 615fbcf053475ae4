"""A task of your own: hold a basin's level against a changing outflow. docs/researcher.md walks through it."""

import gymnasium
import numpy as np

from stoker.tasks.process import Process
from stoker.tasks.task import Signal, Span


class Basin(gymnasium.Env):
    """Any Gymnasium environment will do. Its observations are the task's signals, in order."""

    observation_space = gymnasium.spaces.Box(np.float32([-1, 0]), np.float32([1, 10]))
    action_space = gymnasium.spaces.Box(0, 100, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level_m, self.outflow = self.np_random.uniform(-0.2, 0.2), 5.0
        return np.float32([self.level_m, self.outflow]), {}

    def step(self, action):
        self.level_m += 0.02 * (action[0] / 10 - self.outflow)
        if self.np_random.random() < 0.05:
            self.outflow = self.np_random.uniform(2, 8)
        return np.float32([self.level_m, self.outflow]), 0.0, False, False, {"unsafe": abs(self.level_m) > 0.9}


class Level(Process):
    name = "level"
    period_s = 1.0
    env = Basin
    signals = (Signal("level_m", -1, 1), Signal("outflow_l_s", 0, 10))  # and so the policy's features
    commands = (Span("pump_pct", 0, 100),)
    max_step = (40,)

    def cost(self, readings):
        return 5 * np.abs(readings["level_m"])

    def classical(self, readings):
        return 50 - 400 * readings["level_m"]

    def bounds(self, readings):
        """The pump must run flat out at -0.7 m, and stop at 0.7 m."""
        level_m = readings["level_m"][:, None]
        return 500 * (-0.5 - level_m), 500 * (0.7 - level_m)


def with_feedforward(readings):
    """A controller of your own, for `evaluate --policy examples.level:with_feedforward`."""
    return {"pump_pct": 10 * readings["outflow_l_s"] - 400 * readings["level_m"]}
