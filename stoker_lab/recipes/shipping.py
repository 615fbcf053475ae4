"""Turns trained weights into a policy folder: probe states from the simulator, and the checked int8 graph."""

from typing import Any

import numpy as np

from stoker.arrays import Arrays
from stoker.control.tick import Control
from stoker.plants import Plant
from stoker.policy.build import agreement, build_checked
from stoker.policy.folder import Policy
from stoker.policy.network import forward
from stoker.tasks.task import Model, Task

PROBES = 2000


def gather_probes(task: Task, plant: Plant, weights: Arrays, ticks: int) -> Arrays:
    """States that the policy meets, with a little exploration, in random order."""
    control = Control(task, explore=0.02, seed=0)
    features, masks = [], []
    for _ in range(ticks):
        step = control.step(plant.readings(), plant.now, lambda x: forward(weights, x))
        plant.step(step.commands)
        features.append(step.observation.features[step.by_policy])
        masks.append(step.observation.mask[step.by_policy])
    chosen = np.random.default_rng(0).permutation(sum(map(len, features)))[:PROBES]
    return {"features": np.vstack(features)[chosen]} | ({"mask": np.vstack(masks)[chosen]} if task.choices else {})


def finish(task: type[Model], weights: Arrays, probes: Arrays, about: dict[str, Any]) -> Policy:
    onnx = build_checked(weights, probes)
    facts = {
        "features": [span.name for span in task.features],
        "actions": list(task.choices or (span.name for span in task.commands)),
        "parameters": sum(array.size for array in weights.values()),
        "int8_agreement": round(agreement(weights, onnx, probes), 4),
    }
    return Policy(task.spec(), weights, onnx, probes, about | facts)
