"""A device's side of compression: error feedback, and FedRIC's adaptive update frequency."""

from collections import deque

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.wire import codec

_TREND_ROUNDS = 12


class Sender:
    """Gathers deltas into updates. A device whose reward is moving sends every round; a steady one, less often."""

    def __init__(self, size: int, keep: float = codec.KEEP) -> None:
        self._keep = keep
        self.state: Arrays = {
            "residual": np.zeros(size, np.float32),
            "gathered": np.zeros(size, np.float32),
            "rounds": np.zeros(1, np.int64),
        }
        self._rewards: deque[float] = deque(maxlen=_TREND_ROUNDS)
        self._pause = 1

    def add(self, delta: Array, reward: float) -> None:
        self.state["gathered"] += delta
        self.state["rounds"] += 1
        self._rewards.append(reward)

    def due(self, longest_pause: int = 1) -> bool:
        return int(self.state["rounds"][0]) >= min(self._pause, longest_pause)

    def take(self, longest_pause: int = 1) -> bytes:
        """Encode all the unsent work as one delta. What compression drops is kept for the next one."""
        self._pause = min(self._pause + 1, longest_pause) if self._steady() else 1
        data = codec.encode(wanted := self.wanted(), self._keep)
        self.settle(codec.decode(data, len(wanted)))
        return data

    def wanted(self) -> Array:
        """Return all the work that has not reached the coordinator. It is kept until `settle` subtracts it."""
        state = self.state
        # The noise of n rounds grows as √n. Dividing by √n keeps the usual norm, while their common direction grows.
        state["residual"] = state["gathered"] / np.float32(max(int(state["rounds"][0]), 1) ** 0.5) + state["residual"]
        state["gathered"][:] = state["rounds"][:] = 0
        return state["residual"]

    def settle(self, arrived: Array) -> None:
        self.state["residual"] = self.state["residual"] - arrived

    def take_back(self, unsent: Array) -> None:
        self.state["residual"] = self.state["residual"] + unsent

    def retry(self) -> None:
        """Make the next update due at once, because the last one did not arrive."""
        self.state["rounds"][:] = max(self.state["rounds"][0], 1)
        self._pause = 1

    def discard(self, earlier: Arrays) -> None:
        """Drop the work of an earlier state, and keep what was added since. Nothing may have been taken in between."""
        self.state["residual"] = np.zeros_like(earlier["residual"])
        self.state["gathered"] = self.state["gathered"] - earlier["gathered"]
        self.state["rounds"] = self.state["rounds"] - earlier["rounds"]

    def pace(self) -> Arrays:
        """The present pause and the rewards that decide the next, for a simulation's checkpoint."""
        return {"pause": np.array([self._pause]), "rewards": np.array(self._rewards)}

    def restore_pace(self, pace: Arrays) -> None:
        self._pause, self._rewards = int(pace["pause"][0]), deque(pace["rewards"].tolist(), _TREND_ROUNDS)

    def _steady(self) -> bool:
        if len(self._rewards) < _TREND_ROUNDS:
            return False
        halves = np.reshape(self._rewards, (2, -1))
        return bool(abs(np.diff(halves.mean(axis=1))[0]) <= halves.std(axis=1).mean() / 2)
