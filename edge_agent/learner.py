"""The training process, and the only part of the agent that loads torch. Its crash changes nothing for the plant.

It reads jobs from standard input and writes deltas to standard output, and ends when the agent does.
"""

import os
import signal
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from edge_agent.fleet.frames import read_frame, write_frame
from stoker.arrays import Array, Arrays
from stoker.forecasts import find_model
from stoker.policy.network import Layout


def main(name: str, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(19)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply

    import torch  # after os.nice: loading it takes seconds

    model = find_model(name, Path(folder))
    random = torch.Generator()
    random.seed()
    learner, parts = None, None
    while (weights := read_frame(sys.stdin.buffer)) and (job := read_frame(sys.stdin.buffer)):
        privacy, layout = job.pop("privacy", None), Layout(weights)
        if learner is None or layout.parts != parts:
            learner, parts = resolve_name(model.learner).for_device(model, layout, None), layout.parts
        learned = learner.learn(layout.flatten(weights)[None], job, random, model.refinement)
        if learned.why_not:
            write_frame(replies, {"why_not": np.frombuffer(learned.why_not[0].encode(), np.uint8)})
            continue
        reply = learned.kept | {"delta": learned.deltas[0], "reward": learned.rewards}
        if privacy is not None:
            reply |= _noised(reply["delta"], learner.step_size * model.refinement, *privacy)
        write_frame(replies, reply)


def _noised(
    weight_delta: Array, step: float, epsilon: float, delta: float, rounds: float, clip: float, spent: float
) -> Arrays:
    """The delta with noise, and the ledger after it. Past the budget there is no ledger, so nothing is sent."""
    from stoker.privacy import noise

    allowed = noise.allowance(epsilon, delta)
    if (ledger := spent + allowed / rounds) > allowed * (1 + 1e-9):
        return {}
    noisy = noise.add_noise(weight_delta, clip * step * len(weight_delta) ** 0.5, allowed / rounds)
    return {"delta": noisy, "ledger": np.array([ledger, noise.epsilon_of(ledger, delta)])}


if __name__ == "__main__":
    main(*sys.argv[1:])
