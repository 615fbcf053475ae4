import numpy as np

from edge_agent.fleet.daily_metrics import DailyMetrics
from edge_agent.fleet.releases import LoadedPolicy
from stoker.control.tick import Control
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import CPU, Runtime
from stoker.tasks.thermal_process import ThermalProcess


def test_a_period_that_two_releases_shared_is_credited_to_neither():
    plant, control = make_plant(ThermalProcess, 1, 0), Control(ThermalProcess(1))
    runtime, metrics = Runtime(policy_for(ThermalProcess.spec()).onnx, CPU), DailyMetrics(control.task)
    first, rewards = int(plant.now.utc_s // 25.6) + 1, []
    while (elapsed := plant.now.utc_s / 25.6 - first) < 3.1:
        policy = LoadedPolicy(runtime, 1) if elapsed < 1.5 else LoadedPolicy(runtime, 2, "trial")
        step = control.step(plant.readings(), plant.now, runtime)
        plant.step(step.commands)
        metrics.add(step, np.ones(1, bool), policy, np.nan)
        if 2 <= elapsed < 3:
            rewards.append(step.observation.reward[0])
    *_, before, after = metrics.periods
    assert [(each.period - first, each.version) for each in (before, after)] == [(0, 1), (2, 2)]
    assert np.isclose(after.reward, np.mean(rewards), rtol=0.02)
