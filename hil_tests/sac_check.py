"""Our SAC beside Stable-Baselines3's, on one site of `thermal-process` with the same samples.

pip install stable-baselines3
python -m hil_tests.sac_check
"""

import time

import numpy as np
from stable_baselines3 import SAC

from stoker.arrays import Array
from stoker.control.tick import Actor
from stoker.plants.environments import SiteEnv
from stoker.tasks.thermal_process import ThermalProcess
from stoker_lab.benchmarks.deciders import by_policy
from stoker_lab.benchmarks.process import score_process
from stoker_lab.fleets.federation import fleet_actor
from stoker_lab.fleets.methods import Experiment
from stoker_lab.fleets.training import train
from stoker_lab.studies.sweep import cell

ROUNDS, SEEDS, SCORED_SITES = 100, (1, 2, 3), 12
GAMMA, RETURN_STEPS = 0.95, 8  # as in ours


def ours(seed: int) -> Actor:
    federation = train(Experiment(ThermalProcess.name, "independent", "sac", agents=1, rounds=ROUNDS, seed=seed))
    return fleet_actor(federation.layout, federation.weights)


def theirs(seed: int) -> Actor:
    """It has our layers, discount and length of return, and otherwise its own defaults."""
    env, layers = SiteEnv(ThermalProcess.name), {"net_arch": list(ThermalProcess.hidden)}
    model = SAC("MlpPolicy", env, gamma=GAMMA, n_steps=RETURN_STEPS, policy_kwargs=layers, seed=1000 * seed)
    model.learn(ROUNDS * ThermalProcess.round_ticks)

    def actor(features: Array) -> Array:
        means = model.predict(features, deterministic=True)[0]
        return np.hstack([means, np.zeros_like(means)])

    return actor


def main() -> None:
    for name, learn in (("Stoker", ours), ("Stable-Baselines3", theirs)):
        runs = []
        for seed in SEEDS:
            began_s = time.process_time()
            actor = learn(seed)
            cpu_s = time.process_time() - began_s
            runs.append(score_process(ThermalProcess, by_policy(actor), SCORED_SITES, seed) | {"cpu_s": cpu_s})
        print(f"{name}: score {cell(runs, 'score', 1)}, CPU s {cell(runs, 'cpu_s', 0)}", flush=True)


if __name__ == "__main__":
    main()
