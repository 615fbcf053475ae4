"""Measures the peers. It runs as a script in their own environment, which has no Stoker.

For each line of input that names a measurement, it prints one figure. So the two sides can take turns, and a machine
that is busy for a while slows both.
"""

import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

STEPS, EPOCHS, MINIBATCH, FEATURES, CHOICES = 256, 4, 128, 4, 3
ROUND = 20  # updates in each of Flower's aggregations


@cache
def _weights() -> list[Any]:
    random = np.random.default_rng(0)
    shapes = [(64, FEATURES), (64,), (64, 64), (64,)] * 2 + [(CHOICES, 64), (CHOICES,), (1, 64), (1,)]
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


@cache
def _update() -> Any:
    from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, serde

    return serde.fit_res_to_proto(FitRes(Status(Code.OK, ""), ndarrays_to_parameters(_weights()), STEPS, {}))


@cache
def _learner(masked: bool) -> Any:
    import gymnasium
    import torch
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import PPO

    class Still(gymnasium.Env[Any, Any]):
        """A plant that costs nothing, where Stoker's side simulates a building."""

        observation_space = gymnasium.spaces.Box(-1, 1, (FEATURES,))
        action_space = gymnasium.spaces.Discrete(CHOICES)

        def reset(self, **_: Any) -> Any:
            return np.zeros(FEATURES, np.float32), {}

        def step(self, action: Any) -> Any:
            return np.zeros(FEATURES, np.float32), float(action), False, False, {}

    torch.set_num_threads(1)
    kind = MaskablePPO if masked else PPO
    return kind("MlpPolicy", Still(), n_steps=STEPS, n_epochs=EPOCHS, batch_size=MINIBATCH, device="cpu")


def seconds_each(work: Callable[[], object], times: int) -> float:
    began_s = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began_s) / times


def rss_mib() -> float:
    """Of a client that holds its network and waits. It must be asked first."""
    import torch
    from flwr.client import NumPyClient

    client = NumPyClient().to_client(), [torch.from_numpy(array) for array in _weights()]
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS") and client) / 1024


def update_bytes() -> float:
    return _update().ByteSize()


def predict_us() -> float:
    model, seen, mask = _learner(True), np.zeros(FEATURES, np.float32), np.ones(CHOICES, bool)
    return 1e6 * seconds_each(lambda: model.predict(seen, action_masks=mask, deterministic=True), 500)


def updates_per_s() -> float:
    from flwr.common import serde
    from flwr.server.strategy import FedAvg

    strategy, data = FedAvg(fit_metrics_aggregation_fn=lambda _: {}), _update().SerializeToString()

    def aggregate() -> None:
        results: Any = [(None, serde.fit_res_from_proto(type(_update()).FromString(data))) for _ in range(ROUND)]
        strategy.aggregate_fit(1, results, [])

    return ROUND / seconds_each(aggregate, 15)


def train_samples_per_s() -> float:
    """Learners that share a thread take turns, so 20 have the rate of one."""
    model = _learner(False)
    return STEPS / seconds_each(lambda: model.learn(STEPS, reset_num_timesteps=False), 3)


if __name__ == "__main__":
    for name in sys.stdin:
        print("figure", globals()[name.strip()](), flush=True)
