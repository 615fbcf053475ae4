"""Synchronous rounds of a forecast through the coordinator's round engine and trust: plain, masked, or with noise."""

from dataclasses import dataclass

import numpy as np

from coordinator.federation.aggregation import Aggregation
from coordinator.federation.engine import RoundEngine
from coordinator.federation.trust import Trust
from stoker.arrays import Array, Arrays
from stoker.errors import InputError
from stoker.privacy.sums import SMALLEST
from stoker_lab.fleets.exchange import Exchange
from stoker_lab.fleets.methods import Conditions

ADAM_RATE = 0.003
DELTA = 1e-5  # of differential privacy


@dataclass(frozen=True)
class Federated:
    rounds: int
    steps: int  # on a device in each round
    adam: bool = False
    rate_scale: float = 1.0  # of the model's learning rate, on a device
    check_every: int = 1
    secure: bool = False
    epsilon: float | None = None


class Server:
    def __init__(self, plan: Federated, first: Arrays, sizes: Array, probes: Array, seed: int) -> None:
        """`sizes` counts each device's windows. One without any sends nothing, and the others count alike."""
        self._plan, self._random, self._devices = plan, np.random.default_rng(seed), np.flatnonzero(sizes)
        if plan.secure and len(self._devices) < SMALLEST:
            raise InputError(f"--secure needs at least {SMALLEST} meters with data: a smaller sum would give them away")
        settings = Aggregation(mode="synchronous", optimiser="fedadam" if plan.adam else "average")
        self._engine = RoundEngine(settings, {"features": probes}, Trust())
        self._exchange = Exchange(self._engine, first, "0" * 12, len(self._devices), Conditions(secure=plan.secure))
        self._exchange.start_episode(np.random.default_rng([seed, 1]))

    @property
    def weights(self) -> Array:
        return self._engine.head.flat

    def round(self, deltas: Array, step: float, rate_scale: float) -> int:
        """`step` is the learner's usual one. Returns the bytes that devices sent and received."""
        plan, deltas = self._plan, deltas[self._devices]
        if plan.epsilon:
            from stoker.privacy import noise  # it is slow to load

            clip, cost = step * deltas.shape[1] ** 0.5, noise.allowance(plan.epsilon, DELTA) / plan.rounds
            deltas = np.array([noise.add_noise(delta, clip, cost, self._random.bytes) for delta in deltas])
        if plan.adam:
            self._engine.settings = self._engine.settings.model_copy(update={"rate": ADAM_RATE * rate_scale})
        received, no_rewards = np.empty_like(deltas, np.float32), np.zeros((len(deltas), 1))
        return sum(self._exchange.round(received, deltas, no_rewards, spoiled=False, last=True)) + received.nbytes
