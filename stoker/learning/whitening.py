"""Changes a policy's first layer in whitened features.

Raw signals often fill a sliver of their range, and what matters is the small difference between two of them. Steps of
equal size in the plain weights would take far too long to find that.
"""

import numpy as np
import torch
from torch import Tensor

from stoker.arrays import Array
from stoker.learning import networks as nn
from stoker.policy.network import Layout

FEATURE_SPREAD = 0.5


class WhitenedDelta:
    """An optimiser moves `free`, which has a row for each agent."""

    def __init__(self, layout: Layout, start: Array, features: dict[int, Array], least_spread: float) -> None:
        """Each direction of an agent's `features` is stretched to FEATURE_SPREAD, and none is shrunk.

        One that varies by less than `least_spread` of the widest is stretched less, or noise would fill its weights.
        """
        self._layout, self.start = layout, torch.from_numpy(start)
        self.free = torch.zeros_like(self.start).requires_grad_()
        size = layout.parts["actor.0.weight"][1][0]
        self._mean, self._gain = torch.zeros(len(start), 1, size), torch.eye(size).repeat(len(start), 1, 1)
        for agent, own in features.items():
            rows = own[..., :size].reshape(-1, size)  # an earlier policy reads only the first features
            variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
            spreads = np.sqrt(variances.clip(1e-6))
            gains = np.maximum(FEATURE_SPREAD / np.maximum(spreads, least_spread * spreads.max()), 1)
            self._mean[agent] = torch.from_numpy(rows.mean(axis=0))
            self._gain[agent] = torch.from_numpy((directions * gains) @ directions.T)

    def weights(self) -> Tensor:
        parts = nn.split(self._layout, self.free)
        parts["actor.0.weight"] = self._gain @ parts["actor.0.weight"]
        parts["actor.0.bias"] = parts["actor.0.bias"] - (self._mean @ parts["actor.0.weight"])[:, 0]
        return self.start + torch.cat([part.flatten(1) for part in parts.values()], dim=1)
