"""What the learner process does with a history."""

import numpy as np
import torch

from stoker.arrays import Arrays
from stoker.forecasts import Forecast, peers
from stoker.learning.forecaster import Forecaster, Lessons
from stoker.policy.build import build_onnx
from stoker.policy.network import Layout

WINDOWS = 4000
LEAST_WINDOWS = 24
STEPS = 8


def learn(model: type[Forecast], weights: Arrays, job: Arrays, random: torch.Generator) -> Arrays:
    """A delta from `weights`, and a personal model to serve. Nothing, while the history is too short.

    With P3 the delta includes the merge with the neighbours' models.
    """
    windows, held_out = model.lessons(job, WINDOWS, np.random.default_rng())
    if len(windows.origins) < LEAST_WINDOWS:
        return {"waiting": np.ones(1)}
    layout, reply = Layout(weights), {}
    start = merged = layout.flatten(weights)
    if model.among_peers:
        reply["constants"] = peers.thermal_constants(job)
        merged = peers.merge(start, reply["constants"], job["others"], job["their_constants"])
    learner, validation = Forecaster(model, layout, Lessons([windows]), random), Lessons([held_out])
    # A new optimiser's first steps are its largest, and these weights are trained already.
    (learned,) = merged + learner.train(merged[None], STEPS, pace=0.3, batches=4)
    (personal,) = learner.personalise(merged[None], validation)
    return reply | {
        "delta": learned - start,
        "reward": -learner.errors(start[None], validation),
        "onnx": np.frombuffer(build_onnx(layout.split(personal)), np.uint8),
    }
