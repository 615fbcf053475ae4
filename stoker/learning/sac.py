"""Soft actor-critic with twin Q networks and a fixed temperature; for choices, after Christodoulou (2019).

Each Q is the critic's value plus an advantage network, so that the result has a critic, like any other policy.
"""

import numpy as np
import torch
from torch import Tensor

from stoker.arrays import Arrays
from stoker.learning import networks as nn
from stoker.learning.networks import Tensors
from stoker.learning.replay import OffPolicy
from stoker.policy.network import new_network
from stoker.tasks.task import Task

TWINS = ("q1", "q2")


def new_twins(task: type[Task], random: np.random.Generator) -> Arrays:
    sizes = (len(task.features), *task.hidden, task.outputs())
    return {name: array for twin in TWINS for name, array in new_network(twin, sizes, random, 0.1).items()}


class Sac(OffPolicy):
    def _loss(self, flat: Tensor, target: Tensors, batch: Tensors, random: torch.Generator) -> Tensor:
        settings, weights = self._settings, nn.split(self._layout, flat)
        with torch.no_grad():
            log_probs = nn.log_softmax(nn.forward(weights, batch["next_features"], "actor"), batch["next_mask"])
            soft = self._q(target, batch["next_features"]).amin(dim=0) - settings.temperature * log_probs
            wanted = batch["reward"] + settings.gamma * (log_probs.exp() * soft).sum(dim=-1)
        q = self._q(weights, batch["features"])
        error = (nn.pick(q, batch["action"].expand(q.shape[:-1])) - wanted) / settings.temperature
        log_probs = nn.log_softmax(nn.forward(weights, batch["features"], "actor"), batch["mask"])
        regret = (log_probs.exp() * (log_probs - q.detach().amin(dim=0) / settings.temperature)).sum(dim=-1)
        return error.square().mean(dim=0) + regret

    def _q(self, weights: Tensors, features: Tensor) -> Tensor:
        advantages = torch.stack([nn.forward(weights, features, twin) for twin in TWINS])
        return nn.forward(weights, features, "critic") + self._settings.temperature * advantages
