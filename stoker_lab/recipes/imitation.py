"""A policy that copies a task's classical controller, as a start for learning (DAgger; Ross et al., 2011)."""

import numpy as np
import torch

from stoker.arrays import Array, Arrays
from stoker.control.tick import Control
from stoker.errors import InputError
from stoker.learning import networks as nn
from stoker.plants import make_plant
from stoker.policy.distribution import LEAST_LOG_SPREAD, LOG_SPREAD
from stoker.policy.network import Layout, forward, new_weights
from stoker.tasks.task import Task

PASSES, TICKS, STEPS, BATCH = 3, 500, 1200, 256
NOISE = 0.15


def action_for(task: Task, commands: Array) -> Array:
    """The middle of the actions that give these commands, by bisection: each command rises with its own action."""
    edges = []
    for reached in (np.greater_equal, np.greater):
        action = np.zeros_like(commands)
        for halving in range(1, 9):
            action += np.where(reached(task.command(action), commands), -1, 1) / 2**halving
        edges.append(action)
    return (edges[0] + edges[1]) / 2


def imitate(kind: type[Task], agents: int, seed: int) -> Arrays:
    """The classical controller drives the first pass, and the copy the others, so that it learns to recover."""
    if kind.choices:
        raise InputError(f"--from classical needs a continuous task, and {kind.name} has choices")
    random, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    weights = new_weights(kind, random)
    layout, width = Layout(weights), len(kind.commands)
    flat, optimiser = (
        torch.from_numpy(layout.flatten(weights))[None].requires_grad_(),
        nn.Optimiser(1, layout.size, 1.0),
    )
    features, actions = [], []
    for number in range(PASSES):
        plant, control = make_plant(kind, agents, seed + number), Control(kind(agents))
        for _ in range(TICKS):
            observation = control.perceive(plant.readings(), plant.now)
            wanted = action_for(control.task, control.task.fallback(observation.readings, plant.now))
            features.append(observation.features[observation.usable])
            actions.append(wanted[observation.usable])
            action = forward(weights, observation.features)[:, :width] if number else wanted
            plant.step(
                control.act(
                    observation, action + random.normal(0, NOISE / (1 + number), action.shape), observation.usable
                )[0]
            )
        x, y = (torch.from_numpy(np.vstack(rows).astype(np.float32))[None] for rows in (features, actions))
        for step in range(STEPS):
            rows = torch.randint(x.shape[1], (BATCH,), generator=generator)
            mean, spread = nn.forward(nn.split(layout, flat), x[:, rows], "actor").chunk(2, dim=-1)
            # Beyond ±1 an action is as good as at it. The spread starts just above its floor.
            error = torch.where((y[:, rows].abs() > 0.99) & (mean * y[:, rows] > 1), 0, mean - y[:, rows])
            loss = error.square().mean() + 0.1 * (spread + LOG_SPREAD - LEAST_LOG_SPREAD - 0.2).square().mean()
            optimiser.step(flat, torch.autograd.grad(loss, flat)[0], 0.01 * (1 - step / STEPS))
        weights = layout.split(flat.detach().numpy()[0].copy())
    return weights
