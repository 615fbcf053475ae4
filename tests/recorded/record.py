"""Records what each shipped task decides on fixed readings: `python -m tests.recorded.record`.

Run it only when a task's behaviour is meant to change, and say so in the commit.
"""

from pathlib import Path

import numpy as np

from stoker.clock import Moment
from stoker.control.tick import Control
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.tasks import TASKS

FOLDER = Path(__file__).parent
TICKS = {"hot-water-tank": 2400, "home-energy": 400, "thermal-process": 600, "assembly-line": 300, "smart-grid": 600}
AGENTS = 2
# The others are as shipped.
POLICIES = {name: FOLDER.parent / "released/stored/policies" / name for name in ("hot-water-tank", "home-energy")}


class Decider:
    def __init__(self, name):
        self._control, self._policy = (
            Control(TASKS[name](AGENTS)),
            Runtime(policy_for(TASKS[name].spec(), POLICIES.get(name)).onnx),
        )

    def __call__(self, readings, utc_s, local_s):
        """For each agent: its commands, whether the policy acted, the filter's rule, and the reward."""
        task = self._control.task
        lacking = {signal.name: np.full(AGENTS, np.nan) for signal in task.signals}  # that came after the recording
        step = self._control.step(lacking | readings, Moment(utc_s, local_s), self._policy)
        return np.column_stack(
            [step.commands[:, : task.acted_commands], step.by_policy, step.rule, step.observation.reward]
        )


def record(name):
    """The first agent loses each of its signals in turn, for five ticks."""
    task, ticks, decide, rows = TASKS[name], TICKS[name], Decider(name), []
    plant = make_plant(task, AGENTS, seed=101)
    for tick in range(ticks):
        readings = {signal: np.round(value, 4).astype(np.float32) for signal, value in plant.readings().items()}
        turn, phase = divmod(tick, ticks // len(task.signals))
        if 10 <= phase < 15 and turn < len(task.signals):
            readings[task.signals[turn].name][0] = np.nan
        decided = decide(readings, plant.now.utc_s, plant.now.local_s)
        rows.append(readings | {"utc_s": plant.now.utc_s, "local_s": plant.now.local_s, "decided": decided})
        plant.step(decided[:, :-3])
    np.savez_compressed(FOLDER / f"{name}.npz", **{key: np.array([row[key] for row in rows]) for key in rows[0]})


if __name__ == "__main__":
    for each in TICKS:
        record(each)
