"""The distributions of `stoker.policy.distribution`, with gradients. Each result is for each agent and sample."""

import torch
from torch import Tensor

from stoker.learning.networks import Tensors, pick
from stoker.policy.distribution import LEAST_LOG_SPREAD, LOG_SPREAD, MOST_LOG_SPREAD


class Choice:
    def __init__(self, outputs: Tensor, mask: Tensor) -> None:
        self.log_probs = outputs.masked_fill(~mask, -1e9).log_softmax(dim=-1)
        self.mean = self.log_probs.exp()  # the mean of the action, seen as a one-hot vector

    def log_prob(self, action: Tensor) -> Tensor:
        return pick(self.log_probs, action)

    def entropy(self) -> Tensor:
        return -(self.mean * self.log_probs).sum(dim=-1)

    def variance(self) -> Tensor:
        return 1 - self.mean.square().sum(dim=-1)


class Gaussian:
    def __init__(self, outputs: Tensor) -> None:
        self.mean, spread = outputs.chunk(2, dim=-1)
        self.log_spread = (spread + LOG_SPREAD).clamp(LEAST_LOG_SPREAD, MOST_LOG_SPREAD)

    def log_prob(self, action: Tensor) -> Tensor:
        """The log density without its constant term, which `entropy` leaves out too."""
        return -(((action - self.mean) * (-self.log_spread).exp()).square() / 2 + self.log_spread).sum(dim=-1)

    def entropy(self) -> Tensor:
        return self.log_spread.sum(dim=-1)

    def variance(self) -> Tensor:
        return (2 * self.log_spread).exp().sum(dim=-1)

    def sample(self, random: torch.Generator) -> Tensor:
        return self.mean + self.log_spread.exp() * torch.randn(self.mean.shape, generator=random)


def policy_of(outputs: Tensor, batch: Tensors) -> Choice | Gaussian:
    return Gaussian(outputs) if batch["action"].is_floating_point() else Choice(outputs, batch["mask"])
