"""Synchronous rounds of a forecast through the coordinator's aggregator: plain, masked, or with noise."""

from dataclasses import dataclass

import numpy as np

from coordinator.federation.aggregation import Aggregation, Aggregator
from coordinator.federation.trust import Contribution
from stoker.arrays import Array, Arrays
from stoker.errors import InputError
from stoker.privacy.sums import SMALLEST
from stoker.wire import codec
from stoker.wire.messages import Update, sealed_size
from stoker.wire.sender import Sender
from stoker_lab.fleets.cohorts import cohort_sums
from stoker_lab.fleets.methods import EqualWeights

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


class BySize(EqualWeights):
    """FedAvg's weights. Only the bench can use them: in the field, no claim by a device raises its weight."""

    def __init__(self, sizes: Array) -> None:
        super().__init__()
        self._sizes = sizes / sizes[sizes > 0].mean()

    def weigh(self, contributions: list[Contribution]) -> tuple[Array, Array]:
        weight = [self._sizes[list(map(int, each.members))].mean() for each in contributions]
        return np.array(weight), np.ones(len(contributions))


class Server:
    def __init__(self, plan: Federated, first: Arrays, sizes: Array, probes: Array, seed: int) -> None:
        """`sizes` counts each device's windows; one without any sends nothing."""
        self._plan, self._random = plan, np.random.default_rng(seed)
        settings = Aggregation(mode="synchronous", optimiser="fedadam" if plan.adam else "average")
        self._aggregator = Aggregator(settings, {"features": probes}, EqualWeights() if plan.epsilon else BySize(sizes))
        self._aggregator.advance(first)
        self._round = 0
        self._senders = {str(device): Sender(len(self.weights), keep=1.0) for device in np.flatnonzero(sizes)}
        if plan.secure and len(self._senders) < SMALLEST:
            raise InputError(f"--secure needs at least {SMALLEST} meters with data: a smaller sum would give them away")

    @property
    def weights(self) -> Array:
        return self._aggregator.head.flat

    def round(self, deltas: Array, step: float, rate_scale: float) -> int:
        """`step` is the learner's usual one. Returns the bytes that devices sent and received."""
        plan, aggregator, (base,) = self._plan, self._aggregator, self._aggregator.bases
        for name, sender in self._senders.items():
            delta = deltas[int(name)]
            if plan.epsilon:
                from stoker.privacy import noise  # it is slow to load

                cost = noise.allowance(plan.epsilon, DELTA) / plan.rounds
                delta = noise.add_noise(delta, step * len(delta) ** 0.5, cost, self._random.bytes)
            sender.add(delta, 0.0)
        self._round += 1
        sizes = [4 * len(self.weights) * len(self._senders)]
        if plan.secure:
            for total in cohort_sums(self._senders, base, {}, self._random, sizes):
                aggregator.offer(aggregator.measure(total.members, base, codec.encode(total.delta, 1)), self._round)
        else:
            for name, sender in self._senders.items():
                sizes.append(sealed_size(update := Update("0" * 8, name, "0" * 12, 1, base, sender.take())))
                aggregator.offer(aggregator.measure((name,), base, update.delta), self._round)
        aggregator.settings = aggregator.settings.model_copy(
            update={"rate": ADAM_RATE * rate_scale if plan.adam else 1.0}
        )
        merge = aggregator.merge()
        aggregator.advance(merge.weights)
        aggregator.moments = merge.moments
        return sum(sizes)
