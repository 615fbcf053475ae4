"""The ways to train a forecast on several devices' windows. Each returns weights that validation days chose."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stoker.arrays import Array, Arrays
from stoker.forecasts import peers
from stoker.forecasts.forecast import Forecast, Windows
from stoker.learning.forecaster import Dataset, Forecaster
from stoker.policy.network import Layout
from stoker.wire.messages import Peer, sealed_size
from stoker_lab.forecasting.server import Federated, Server

PATIENCE = 4  # checks without progress, after which the rate falls; the second time, training ends
SHARED_RATE_SCALE = 3.0  # averaging takes out noise, which allows longer steps
P3_FIRST_STEPS, P3_STEPS = 16, 4  # alone at first; then between exchanges

Rounds = Callable[[Callable[[], float]], Iterator[Array]]  # given the rate scale, yields the weights at each check


@dataclass(frozen=True)
class Fit:
    weights: Array  # a row for each device
    cpu_s: float
    bytes: int  # that devices sent and received
    curve: list[float]  # the mean validation loss at each check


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
        self._bytes = 0

    def _learner(self, dataset: Dataset | None = None, momentum: float = 0.9) -> Forecaster:
        random = torch.Generator().manual_seed(self._seed)
        return Forecaster(self._model, self.layout, dataset or self._dataset, random, momentum)

    def _fit(self, rounds: Rounds, each: bool, shared: bool = True, blind: bool = False, patient: bool = False) -> Fit:
        """With `each`, a device keeps its own best round; otherwise all keep the fleet's.

        With `blind`, no validation error leaves a device: all rounds are run, and each device chooses for itself.
        With `patient`, all are run too: FedAdam stalls early on, and then goes on.
        """
        began_s, self._bytes, judge = time.process_time(), 0, self._learner()
        best, rate_scale, waited = self._start.copy(), 1.0, 0
        least = first = judge.errors(best, self._held_out)
        curve, unsure = [1.0], first == 0  # a device without validation days takes the last round
        for weights, _ in zip(rounds(lambda: rate_scale), range(self._checks), strict=False):  # noqa: B023
            errors = judge.errors(weights, self._held_out)
            curve.append(float(np.mean(errors[~unsure] / first[~unsure])) if not unsure.all() else 0.0)
            better = (errors < least) | unsure if each or blind else np.full(len(best), curve[-1] <= min(curve[:-1]))
            best, least = np.where(better[:, None], weights, best), np.where(better, errors, least)
            waited = 0 if blind or patient or curve[-1] < 0.998 * min(curve[:-1]) else waited + 1
            if waited >= PATIENCE and rate_scale < 1:
                break
            if waited >= PATIENCE or (rate_scale == 1 and len(curve) > 0.75 * self._checks):
                rate_scale, waited = 0.25, 0
        if shared and self._personal:
            best = judge.personalise(best, self._held_out)
        return Fit(best, time.process_time() - began_s, self._bytes, curve)

    def local(self, steps: int) -> Fit:
        def rounds(rate_scale: Callable[[], float]) -> Iterator[Array]:
            learner, weights = self._learner(), self._start
            while True:
                yield (weights := weights + learner.train(weights, steps, rate_scale()))

        return self._fit(rounds, each=True, shared=False)

    def central(self, steps: int, batches: int) -> Fit:
        """Its bytes are the readings: four for each signal and step."""

        def rounds(rate_scale: Callable[[], float]) -> Iterator[Array]:
            learner, weights = self._learner(Dataset(self._windows, pooled=True)), self._start[:1]
            self._bytes = 4 * len(self._model.signals) * sum(np.ptp(w.origins) for w in self._windows if len(w.scale))
            while True:
                yield (weights := weights + learner.train(weights, steps, rate_scale(), batches))

        return self._fit(rounds, each=False)

    def federated(self, plan: Federated) -> Fit:
        def rounds(rate_scale: Callable[[], float]) -> Iterator[Array]:
            sizes, learner = self._dataset.counts.numpy(), self._learner(momentum=0.0 if plan.adam else 0.9)
            server = Server(plan, self._first, sizes, self._dataset.features[:8].numpy(), self._seed)
            for done in range(1, plan.rounds + 1):
                start = np.tile(server.weights, (len(sizes), 1))
                self._bytes += server.round(
                    learner.train(start, plan.steps, plan.rate_scale * rate_scale()), self._model.rate, rate_scale()
                )
                if done % plan.check_every == 0 or done == plan.rounds:
                    yield server.weights[None]

        return self._fit(rounds, each=False, blind=plan.epsilon is not None, patient=plan.adam)

    def p3(self, histories: Sequence[Arrays], exchanges: int) -> Fit:
        def rounds(rate_scale: Callable[[], float]) -> Iterator[Array]:
            constants = np.array([peers.thermal_constants(history) for history in histories])
            names, learner = [str(home) for home in range(len(histories))], self._learner()
            near = [[int(other) for other in peers.neighbours(names, name)] for name in names]
            weights = self._start + learner.train(self._start, P3_FIRST_STEPS)
            message = Peer(
                "0" * 8, "0" * 8, self._model.name, 2**31, [0.0] * peers.CONSTANTS, bytes(2 * self.layout.size)
            )
            while True:
                for _ in range(exchanges):
                    weights = weights + learner.train(weights, P3_STEPS, SHARED_RATE_SCALE * rate_scale())
                    sent = weights.astype(np.float16).astype(np.float32)
                    homes = zip(weights, constants, near, strict=True)
                    weights = np.array([peers.merge(own, mine, sent[at], constants[at]) for own, mine, at in homes])
                    self._bytes += sum(map(len, near)) * sealed_size(message)
                yield weights

        return self._fit(rounds, each=True)
