"""The ways to train a forecast on several devices' windows: as a real fleet does, and the rivals of that."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from stoker.arrays import Array, Arrays
from stoker.errors import InputError
from stoker.forecasts import peers
from stoker.forecasts.forecast import Forecast, Windows
from stoker.learning.forecaster import Dataset, Forecaster
from stoker.policy.network import Layout
from stoker.privacy.sums import NoiseShare
from stoker.wire import codec
from stoker.wire.messages import Peer, sealed_size
from stoker_lab.fleets.methods import Conditions
from stoker_lab.forecasting.server import Server

CHECK_EVERY = 5  # rounds of a fleet
PATIENCE = 4  # checks without progress, after which the rate falls; the second time, training ends
SHARED_RATE_SCALE = 3.0  # averaging takes out noise, which allows longer steps
P3_FIRST_STEPS, P3_STEPS = 16, 4  # alone at first; then between exchanges
DELTA = 1e-5  # of differential privacy


@dataclass(frozen=True)
class Fit:
    weights: Array  # a row for each device
    cpu_s: float
    bytes: int  # that devices sent and received
    curve: list[float]  # the mean validation loss at each check


@dataclass(frozen=True)
class Privacy:
    """As a site file's `[privacy]`. The budget is spread over all the rounds."""

    secure: bool = False
    epsilon: float | None = None
    shared_noise: bool = False
    clip: float = 1.0

    def __post_init__(self) -> None:
        if self.shared_noise and not (self.secure and self.epsilon):
            raise InputError("--shared-noise needs --secure and --epsilon, since only masks hide a share of noise")


class Trainer:
    def __init__(
        self,
        model: type[Forecast],
        parts: Sequence[tuple[Windows, Windows]],
        seed: int,
        checks: int,
        personal: bool = True,
    ) -> None:
        """`parts` are each device's windows to train and to validate on. Training ends after `checks` at the latest.

        With `personal`, each device then refines a shared model for itself.
        """
        self._model, self._seed, self._checks, self._personal = model, seed, checks, personal
        self._windows = [part[0] for part in parts]
        self._dataset, self._held_out = Dataset(self._windows), Dataset([part[1] for part in parts])
        self._first = model.new_weights(np.random.default_rng(seed))
        self.layout = Layout(self._first)
        self._start = np.tile(self.layout.flatten(self._first), (len(parts), 1))

    def fleet(self, rounds: int, adam: bool, privacy: Privacy) -> Fit:
        """As a synchronous fleet in the field, whose rates are fixed. Keeping the best round stands in for its trials.

        With noise, no validation error may leave a device, so the last round counts.
        """
        if privacy.epsilon:
            from stoker.privacy import noise  # it is slow to load
        began_s, noise_random = time.process_time(), np.random.default_rng(self._seed)
        cost = noise.allowance(privacy.epsilon, DELTA) / rounds if privacy.epsilon else 0.0
        step = privacy.clip * self._model.rate
        shared = NoiseShare(cost, step) if privacy.shared_noise else None
        conditions = Conditions(codec.KEEP, privacy.secure, shared_noise=shared)
        server = Server(self._first, self._dataset, self._seed, adam, conditions)
        random, rounds_left = torch.Generator().manual_seed(self._seed), iter(range(rounds))

        def train(weights: Array, _rate_scale: float) -> Array:
            for _ in islice(rounds_left, CHECK_EVERY):
                # A device starts each round with a new optimiser.
                deltas = Forecaster(self._model, self.layout, self._dataset, random).delta_for_fleet(weights)
                if cost and not shared:
                    clip = step * self.layout.size**0.5
                    deltas = np.array([noise.add_noise(delta, clip, cost, noise_random.bytes) for delta in deltas])
                weights = server.round(deltas)
            return weights

        best, curve = self._best_round(self._start, train, may_stop=False)
        if cost:
            best = np.tile(server.weights, (len(best), 1))
        return Fit(self._personalised(best), time.process_time() - began_s, server.bytes, curve)

    def local(self, steps: int) -> Fit:
        began_s, learner = time.process_time(), self._learner(self._dataset)
        best, curve = self._best_round(self._start, lambda w, scale: w + learner.train(w, steps, scale), each=True)
        return Fit(best, time.process_time() - began_s, 0, curve)

    def central(self, steps: int, batches: int) -> Fit:
        """Its bytes are the readings: four for each signal and step."""
        began_s, learner = time.process_time(), self._learner(Dataset(self._windows, pooled=True))
        best, curve = self._best_round(self._start[:1], lambda w, scale: w + learner.train(w, steps, scale, batches))
        sent = 4 * len(self._model.signals) * sum(np.ptp(w.origins) for w in self._windows if len(w.scale))
        return Fit(self._personalised(best), time.process_time() - began_s, sent, curve)

    def fedavg(self, steps: int) -> Fit:
        """The P3 paper's federated rival, which sends every value of a delta."""
        began_s, learner = time.process_time(), self._learner(self._dataset)
        server = Server(self._first, self._dataset, self._seed, adam=False, conditions=Conditions())
        best, curve = self._best_round(
            self._start, lambda w, scale: server.round(learner.train(w, steps, SHARED_RATE_SCALE * scale))
        )
        return Fit(self._personalised(best), time.process_time() - began_s, server.bytes, curve)

    def p3(self, histories: Sequence[Arrays], exchanges: int) -> Fit:
        began_s, learner = time.process_time(), self._learner(self._dataset)
        constants = np.array([peers.thermal_constants(history) for history in histories])
        names = [str(home) for home in range(len(histories))]
        near = [[int(other) for other in peers.neighbours(names, name)] for name in names]

        def train(weights: Array, rate_scale: float) -> Array:
            for _ in range(exchanges):
                weights = weights + learner.train(weights, P3_STEPS, SHARED_RATE_SCALE * rate_scale)
                sent = weights.astype(np.float16).astype(np.float32)
                homes = zip(weights, constants, near, strict=True)
                weights = np.array([peers.merge(own, mine, sent[at], constants[at]) for own, mine, at in homes])
            return weights

        best, curve = self._best_round(self._start + learner.train(self._start, P3_FIRST_STEPS), train, each=True)
        message = Peer("0" * 8, "0" * 8, self._model.name, 2**31, [0.0] * peers.CONSTANTS, bytes(2 * self.layout.size))
        messages = (len(curve) - 1) * exchanges * sum(map(len, near))
        return Fit(self._personalised(best), time.process_time() - began_s, messages * sealed_size(message), curve)

    def _learner(self, dataset: Dataset) -> Forecaster:
        return Forecaster(self._model, self.layout, dataset, torch.Generator().manual_seed(self._seed))

    def _personalised(self, weights: Array) -> Array:
        return self._learner(self._dataset).personalise(weights, self._held_out) if self._personal else weights

    def _best_round(
        self, weights: Array, train: Callable[[Array, float], Array], each: bool = False, may_stop: bool = True
    ) -> tuple[Array, list[float]]:
        """The weights that validation days chose, and the curve. `train` takes weights and a rate scale to new weights.

        With `each`, a device keeps its own best round; otherwise all keep the fleet's.
        """
        judge, best, rate_scale, waited = self._learner(self._dataset), self._start, 1.0, 0
        least = first = judge.errors(best, self._held_out)
        curve, unsure = [1.0], first == 0  # a device without validation days takes the last round
        for _ in range(self._checks):
            weights = train(weights, rate_scale)
            errors = judge.errors(weights, self._held_out)
            curve.append(float(np.mean(errors[~unsure] / first[~unsure])) if not unsure.all() else 0.0)
            better = (errors < least) | unsure if each else np.full(len(best), curve[-1] <= min(curve[:-1]))
            best, least = np.where(better[:, None], weights, best), np.where(better, errors, least)
            waited = 0 if not may_stop or curve[-1] < 0.998 * min(curve[:-1]) else waited + 1
            if waited >= PATIENCE and rate_scale < 1:
                break
            if waited >= PATIENCE or (rate_scale == 1 and len(curve) > 0.75 * self._checks):
                rate_scale, waited = 0.25, 0
        return best, curve
