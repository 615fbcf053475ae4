"""FedRIC's stabiliser (Wang): λ₁‖∇θπ‖² + λ₂Var(a) + λ₃‖aₜ − aₜ₋₁‖²."""

from dataclasses import dataclass

import torch
from torch import Tensor

from stoker.learning.distributions import Choice, Gaussian
from stoker.learning.networks import mean_where

GRADIENT_EVERY = 4  # steps; the gradient term needs a second backward pass, so it is added seldom but weighs more


@dataclass(frozen=True)
class Stabiliser:
    gradient: float = 1e-3
    variance: float = 1e-3
    change: float = 1e-3

    def loss(
        self, flat: Tensor, policy: Choice | Gaussian, log_prob: Tensor, before: Tensor, counts: Tensor, step: int
    ) -> Tensor:
        """Return each agent's penalty. `before` is the expected action one tick earlier."""
        change = (policy.mean - before).square().sum(dim=-1)
        loss = mean_where(self.variance * policy.variance() + self.change * change, counts)
        if self.gradient and step % GRADIENT_EVERY == 0:
            (slope,) = torch.autograd.grad(mean_where(log_prob, counts).sum(), flat, create_graph=True)
            loss = loss + GRADIENT_EVERY * self.gradient * slope.square().sum(dim=1)
        return loss


NONE = Stabiliser(0, 0, 0)
