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

    def excess(self) -> float:
        return 0.0


class Gaussian:
    """The task rounds the first `stepped` actions to -1, 0 or 1, as for a tap changer. `narrowing` is `Control`'s."""

    def __init__(self, outputs: Tensor, stepped: int = 0, narrowing: Tensor | None = None) -> None:
        self._stepped = stepped
        self.mean, spread = outputs.chunk(2, dim=-1)
        self.log_spread = (spread + LOG_SPREAD).clamp(LEAST_LOG_SPREAD, MOST_LOG_SPREAD)
        if narrowing is not None:
            self.log_spread = self.log_spread + narrowing.log()

    def log_prob(self, action: Tensor) -> Tensor:
        """The log density without its constant term, which `entropy` leaves out too.

        A stepped action has the probability of its step. Where it lay within the step changed nothing on the plant, and
        would only add noise to the gradient.
        """
        count, precision = self._stepped, (-self.log_spread).exp()
        log_density = -(((action - self.mean) * precision).square() / 2 + self.log_spread)[..., count:].sum(dim=-1)
        if not count:
            return log_density
        step, mean, precision = action[..., :count].clamp(-1, 1).round(), self.mean[..., :count], precision[..., :count]
        log_down, log_up = (torch.special.log_ndtr((sign * mean - 0.5) * precision) for sign in (-1, 1))
        log_stay = (1 - log_down.exp() - log_up.exp()).clamp(min=1e-6).log()
        return log_density + torch.where(step == 0, log_stay, torch.where(step > 0, log_up, log_down)).sum(dim=-1)

    def entropy(self) -> Tensor:
        return self.log_spread.sum(dim=-1)

    def variance(self) -> Tensor:
        return (2 * self.log_spread).exp().sum(dim=-1)

    def excess(self) -> Tensor:
        """Commands stop at -1..1. A mean far beyond that samples only one command, and learns nothing of the others."""
        return (self.mean.abs() - 1).relu().square().sum(dim=-1)

    def sample(self, random: torch.Generator) -> Tensor:
        return self.mean + self.log_spread.exp() * torch.randn(self.mean.shape, generator=random)


def policy_of(outputs: Tensor, batch: Tensors, stepped: int = 0) -> Choice | Gaussian:
    if batch["action"].is_floating_point():
        return Gaussian(outputs, stepped, batch.get("narrowing"))
    return Choice(outputs, batch["mask"])
