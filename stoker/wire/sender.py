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

    def take(self, longest_pause: int = 1) -> bytes | None:
        """The encoded update, if one is due."""
        state = self.state
        rounds = int(state["rounds"][0])
        if rounds < min(self._pause, longest_pause):
            return None
        self._pause = min(self._pause + 1, longest_pause) if self._steady() else 1
        # Noise adds up as the square root, so this keeps the usual norm and lets what the rounds agree on grow.
        wanted = state["gathered"] / np.float32(rounds**0.5) + state["residual"]
        data = codec.encode(wanted, self._keep)
        state["residual"] = wanted - codec.decode(data, len(wanted))
        state["gathered"][:] = state["rounds"][:] = 0
        return data

    def _steady(self) -> bool:
        if len(self._rewards) < _TREND_ROUNDS:
            return False
        halves = np.reshape(self._rewards, (2, -1))
        return bool(abs(np.diff(halves.mean(axis=1))[0]) <= halves.std(axis=1).mean() / 2)
