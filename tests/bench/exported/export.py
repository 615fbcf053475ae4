"""Made the ONNX files beside it, as "Exporting models" in the manual of Stable-Baselines3 shows.

It needs stable-baselines3, and the tests do not. The networks are small and briefly trained, so they control badly.
`actions.json` has what Stable-Baselines3 itself does in some states.
"""

import json
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO, SAC

from stoker.plants.environments import SiteEnv

HERE = Path(__file__).parent


class Deterministic(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, observation):
        return self.network(observation, deterministic=True)


def export(name, model, steps):
    model.learn(steps)
    network = model.policy.actor if isinstance(model, SAC) else model.policy
    example = torch.randn(1, *model.observation_space.shape)
    file = HERE / f"{name}.onnx"
    torch.onnx.export(Deterministic(network), example, file, opset_version=17, input_names=["input"], dynamo=False)
    features = np.random.default_rng(0).uniform(-1, 1, (12, *model.observation_space.shape)).round(2)
    return {"features": features.tolist(), "actions": model.predict(features, deterministic=True)[0].tolist()}


def small():
    return {"policy_kwargs": {"net_arch": [16, 16]}, "seed": 0}


if __name__ == "__main__":
    torch.set_num_threads(1)
    runs = {
        "ppo": (PPO("MlpPolicy", SiteEnv("thermal-process"), n_steps=512, **small()), 2048),
        "sac": (SAC("MlpPolicy", SiteEnv("thermal-process"), **small()), 500),
        "ppo-choices": (PPO("MlpPolicy", SiteEnv("hot-water-tank"), n_steps=512, **small()), 512),
    }
    actions = {name: export(name, model, steps) for name, (model, steps) in runs.items()}
    (HERE / "actions.json").write_text(json.dumps(actions) + "\n")
