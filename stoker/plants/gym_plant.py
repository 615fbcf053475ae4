"""Any Gymnasium environment as a task's simulator."""

import math
from typing import Any

import gymnasium
import numpy as np

from stoker.arrays import Array, Arrays
from stoker.errors import InputError
from stoker.plants.sites import Sites
from stoker.tasks.task import Model


class GymPlant(Sites):
    """One environment for each site, reset whenever its episode ends.

    The observation's entries are the task's signals, in order, and its commands are the action. The environment's
    reward is not used: a device can only learn from a cost that it computes from its own readings. An action outside
    the action space, or a true `info["unsafe"]`, counts as an unsafe command.
    """

    def __init__(self, task: type[Model], agents: int, seed: int, test: bool) -> None:
        super().__init__(agents, seed, test)
        env: Any = task.env
        self.period_s, self._signals = task.period_s, [signal.name for signal in task.signals]
        if not (isinstance(env, str) or callable(env)):
            raise InputError(
                f"{task.name}: give `env` as a class, a function or a name, so that each site gets its own"
            )
        try:
            self._envs = [gymnasium.make(env) if isinstance(env, str) else env() for _ in range(agents)]
        except gymnasium.error.Error as error:
            raise InputError(f"{task.name}: its environment cannot be made: {error}") from error
        if (taken := math.prod(self._envs[0].action_space.shape or ())) != len(task.commands):
            raise InputError(f"the environment takes {taken} values, and the task has {len(task.commands)} commands")
        self._state = np.array([self._reset(each) for each in self._envs], float)
        if self._state.shape[1] != len(task.signals):
            raise InputError(
                f"the environment observes {self._state.shape[1]} values, and the task has {len(task.signals)} signals"
            )

    def _reset(self, env: gymnasium.Env[Any, Any]) -> Array:
        return np.ravel(env.reset(seed=int(self.random.integers(2**31)))[0])

    def readings(self) -> Arrays:
        return dict(zip(self._signals, self._state.T.copy(), strict=True))

    def advance(self, commands: Array) -> Array:
        safe = np.ones(self.agents, bool)
        for site, env in enumerate(self._envs):
            action = commands[site].astype(env.action_space.dtype).reshape(env.action_space.shape or ())[()]
            if len(result := env.step(action)) != 5:
                raise InputError("the environment's step must give observation, reward, terminated, truncated and info")
            observation, _, terminated, truncated, info = result
            safe[site] = env.action_space.contains(action) and not info.get("unsafe")
            self._state[site] = self._reset(env) if terminated or truncated else np.ravel(observation)
        return safe
