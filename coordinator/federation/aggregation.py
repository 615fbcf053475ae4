"""Buffered asynchronous aggregation (Nguyen et al., 2022), by trust. It does no I/O."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from coordinator.federation.trust import FEWEST_COUNTED, Base, Contribution, Trust
from stoker.arrays import Array, Arrays
from stoker.policy.network import weights_hash
from stoker.settings import Table
from stoker.wire import codec
from stoker.wire.refusals import Busy, Stale

PLACE = 4  # contributions that one device can have waiting; together they count as one


class Aggregation(Table):
    """The `[aggregation]` table. A round is the time that a device needs for one trajectory: a day, for a tank."""

    mode: Literal["asynchronous", "synchronous"] = "asynchronous"
    quorum: int = Field(4, ge=1)  # devices
    min_wait_rounds: float = Field(0.25, ge=0)  # between releases, or downlink traffic grows with the fleet's square
    max_wait_rounds: float = Field(2.0, gt=0)  # after this, what there is goes in without a quorum
    max_staleness: int = Field(16, ge=0, le=100)  # releases
    optimiser: Literal["average", "momentum", "fedadam"] = "average"
    rate: float | None = Field(None, gt=0, le=10)  # 1, or 0.003 for FedAdam


@dataclass(frozen=True)
class Merge:
    weights: Arrays
    shares: Array  # of each buffered contribution
    moments: Arrays


class Aggregator:
    """One model's buffer, and the recent candidates that deltas may start from."""

    def __init__(self, settings: Aggregation, probes: Arrays, trust: Trust) -> None:
        self.settings, self.trust, self._probes = settings, trust, probes
        self.buffer: list[Contribution] = []
        self.places: Counter[tuple[str, ...]] = Counter()
        self.moments: Arrays = {}
        self.bases: dict[bytes, Base] = {}  # oldest first

    @property
    def head(self) -> Base:
        return next(reversed(self.bases.values()))

    def advance(self, weights: Arrays) -> None:
        """Make these weights the newest candidate."""
        name = weights_hash(weights)
        self.bases.pop(name, None)
        self.bases[name] = Base(weights, self._probes)
        while len(self.bases) > 1 + self.settings.max_staleness * (self.settings.mode == "asynchronous"):
            del self.bases[next(iter(self.bases))]

    def measure(self, members: tuple[str, ...], base: bytes, data: bytes, coherence: float = 0.0) -> Contribution:
        """Decode a delta and measure it against its base. It changes nothing."""
        delta = codec.decode(data, self.head.layout.size)
        if base not in self.bases:
            raise Stale("its base is not among the recent candidates")
        if self.places[members] >= PLACE and len(members) == 1:
            raise Busy(f"{PLACE} of its updates are waiting already")
        return Contribution(members, base, delta, self.bases[base].kl(delta) / len(members), coherence)

    def offer(self, contribution: Contribution, time_rounds: float) -> bool:
        """Score a contribution, and buffer it unless its device is quarantined."""
        self.trust.attendance.record(contribution.members, time_rounds)
        self.trust.observe(contribution)
        if admitted := self.trust.admits(contribution):
            self.hold(contribution)
        return admitted

    def hold(self, contribution: Contribution) -> None:
        self.buffer.append(contribution)
        self.places[contribution.members] += 1

    def ready(self, since_release: float, oldest_waited: float, learners: Iterable[str]) -> bool:
        """Times are in rounds. A synchronous fleet waits for the learners that are not gone, within the same limit."""
        if not self.buffer or since_release < self.settings.min_wait_rounds:
            return False
        needed = self.settings.quorum
        if self.settings.mode == "synchronous":
            needed = sum(map(self.trust.attendance.is_present, learners))
        return sum(map(len, self.places)) >= needed or oldest_waited >= self.settings.max_wait_rounds

    def merge(self) -> Merge:
        """Empty the buffer into new weights. They become the head only through `advance`."""
        buffer, places = self.buffer, self.places
        self.buffer, self.places = [], Counter()
        self.trust.forget_absent()
        weight, clip = self.trust.weigh(buffer)
        weight = weight / [places[c.members] for c in buffer]
        staleness = {name: age for age, name in enumerate(reversed(self.bases))}
        # A delta from every device adds up to one step, in however many releases: more would overshoot, since they
        # start from nearly the same base. For the same reason, staleness counts in steps of the whole fleet.
        present = len({member for members in places for member in members})
        counted = len(self.trust.counted())
        if self.settings.mode == "synchronous":  # those who missed this release cannot add to its step later
            counted = min(counted, FEWEST_COUNTED)
        fleet = max(counted, present)
        shares = weight / fleet / np.sqrt([1 + int(staleness[c.base] * present / fleet) for c in buffer])
        step = np.zeros(self.head.layout.size, np.float32)
        for factor, contribution in zip(shares * clip, buffer, strict=True):
            step += np.float32(factor) * contribution.delta
        step, moments = self._optimise(step)
        return Merge(self.head.layout.split(self.head.flat + step), shares, moments)

    def _optimise(self, step: Array) -> tuple[Array, Arrays]:
        """Server momentum (Hsu et al., 2019) and FedAdam (Reddi et al., 2021)."""
        rate = self.settings.rate
        if self.settings.optimiser == "average":
            return (rate or 1.0) * step, {}
        first = self.moments.get("first", np.zeros_like(step))
        if self.settings.optimiser == "momentum":
            first = 0.5 * first + 0.5 * step
            return (rate or 1.0) * first, {"first": first}
        first = 0.9 * first + 0.1 * step
        second = 0.99 * self.moments.get("second", np.zeros_like(step)) + 0.01 * step**2
        return (rate or 0.003) * first / (np.sqrt(second) + 1e-4), {"first": first, "second": second}
