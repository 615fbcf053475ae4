"""The training process, and the only part of the agent that loads torch. Its crash changes nothing for the plant.

It reads jobs from standard input and writes deltas to standard output, and ends when the agent does.
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np

from edge_agent.fleet.frames import read_frame, write_frame
from stoker.arrays import Arrays
from stoker.forecasts import FORECASTS
from stoker.policy.network import Layout
from stoker.tasks import find_task


def main(name: str, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(19)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply

    import torch  # after os.nice: loading it takes seconds

    from stoker.learning.ppo import Ppo, settings_for

    random = torch.Generator()
    random.seed()
    learner, parts = None, None
    while (weights := read_frame(sys.stdin.buffer)) and (job := read_frame(sys.stdin.buffer)):
        privacy = job.pop("privacy", None)
        if name in FORECASTS:
            from edge_agent.forecasting.lessons import learn

            reply, step = learn(FORECASTS[name], weights, job, random), FORECASTS[name].rate
        else:
            task, layout = find_task(name, Path(folder)), Layout(weights)
            settings = settings_for(task.tuning)
            if learner is None or layout.parts != parts:
                learner, parts = Ppo(layout, 1, settings), layout.parts
            (delta,) = learner.train(layout.flatten(weights)[None], job, random, task.refinement)
            reply = {"delta": delta, "reward": job["reward"][job["valid"]].mean(keepdims=True)}
            step = settings.rate * settings.stride * task.refinement
        write_frame(replies, reply | _noised(reply, step, *privacy) if privacy is not None else reply)


def _noised(
    reply: Arrays, step: float, epsilon: float, delta: float, rounds: float, clip: float, spent: float
) -> Arrays:
    """The delta with noise, and the ledger after it. Past the budget there is no ledger, so nothing is sent."""
    from stoker.privacy import noise

    allowed = noise.allowance(epsilon, delta)
    if "delta" not in reply or (ledger := spent + allowed / rounds) > allowed * (1 + 1e-9):
        return {}
    noisy = noise.add_noise(reply["delta"], clip * step * len(reply["delta"]) ** 0.5, allowed / rounds)
    return {"delta": noisy, "ledger": np.array([ledger, noise.epsilon_of(ledger, delta)])}


if __name__ == "__main__":
    main(*sys.argv[1:])
