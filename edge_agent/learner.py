"""The training process, and the only part of the agent that loads torch. Its crash changes nothing for the plant.

It reads jobs from standard input and writes deltas to standard output, and ends when the agent does.
"""

import os
import signal
import sys
from pathlib import Path

from edge_agent.fleet.frames import read_frame, write_frame
from stoker.policy.network import Layout
from stoker.tasks import find_task


def main(task_name: str, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(19)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply
    task = find_task(task_name, Path(folder))

    import torch  # after os.nice: loading it takes seconds

    from stoker.learning.ppo import Ppo, settings_for

    random = torch.Generator()
    random.seed()
    learner, parts = None, None
    while (weights := read_frame(sys.stdin.buffer)) and (trajectory := read_frame(sys.stdin.buffer)):
        layout = Layout(weights)
        if learner is None or layout.parts != parts:
            learner, parts = Ppo(layout, 1, settings_for(task.tuning)), layout.parts
        (delta,) = learner.train(layout.flatten(weights)[None], trajectory, random, task.refinement)
        write_frame(replies, {"delta": delta})


if __name__ == "__main__":
    main(*sys.argv[1:])
