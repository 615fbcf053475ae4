"""Synchronous rounds of a forecast through the coordinator's round engine and trust, plain or masked."""

import numpy as np

from coordinator.federation.aggregation import Aggregation
from coordinator.federation.engine import RoundEngine
from coordinator.federation.trust import Trust
from stoker.arrays import Array, Arrays
from stoker.errors import InputError
from stoker.learning.forecaster import Dataset
from stoker.privacy.sums import SMALLEST
from stoker_lab.fleets.exchange import Exchange
from stoker_lab.fleets.methods import Conditions


class Server:
    def __init__(self, first: Arrays, dataset: Dataset, seed: int, adam: bool, conditions: Conditions) -> None:
        """A device without any windows sends nothing, and the others count alike."""
        self._devices = np.flatnonzero(dataset.counts.numpy())
        if conditions.secure and len(self._devices) < SMALLEST:
            raise InputError(f"--secure needs at least {SMALLEST} meters with data: a smaller sum would give them away")
        settings = Aggregation(mode="synchronous", optimiser="fedadam" if adam else "average")
        engine = RoundEngine(settings, {"features": dataset.features[:8].numpy()}, Trust())
        self._exchange = Exchange(engine, first, "0" * 12, len(self._devices), conditions)
        self._exchange.start_episode(np.random.default_rng([seed, 1]))
        self.bytes = 0  # that devices have sent and received

    @property
    def weights(self) -> Array:
        return self._exchange.engine.head.flat

    def round(self, deltas: Array) -> Array:
        """Takes each device's delta, and returns the new weights, with a row for each."""
        sent = deltas[self._devices]
        received, no_rewards = np.empty_like(sent, np.float32), np.zeros((len(sent), 1))
        self.bytes += sum(self._exchange.round(received, sent, no_rewards, spoiled=False, last=True)) + received.nbytes
        return np.tile(received[0], (len(deltas), 1))
