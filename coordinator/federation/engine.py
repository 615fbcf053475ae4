"""The round engine: buffered asynchronous aggregation (Nguyen et al., 2022). It does no I/O.

The coordinator and the simulated fleets drive it alike. They pass each update to `receive`. When it is `ready`, they
`merge` the buffer into new weights, and `adopt` those once they are released.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coordinator.federation.aggregation import Aggregation
from coordinator.federation.attendance import FEWEST_ACTIVE
from coordinator.federation.strategy import Contribution, Strategy, from_group, in_group
from stoker.arrays import Array, Arrays
from stoker.policy.distribution import kl_from
from stoker.policy.network import Layout, forward, weights_hash
from stoker.wire import codec
from stoker.wire.refusals import Busy, Stale

MOST_WAITING = 4  # contributions that one device can have in the buffer; together they count as one
KL_PROBES = 64


class Base:
    """Weights that deltas start from, and how they act on the probe states."""

    def __init__(self, weights: Arrays, probes: Arrays) -> None:
        self.layout = Layout(weights)
        self.flat = self.layout.flatten(weights)
        self._moved = self.flat.copy()  # kept with its views, since making those anew slows every update
        self._moved_weights = self.layout.split(self._moved)
        stride = max(len(probes["features"]) // KL_PROBES, 1)
        self._features = probes["features"][::stride]
        self._kl = kl_from(forward(weights, self._features), probes["mask"][::stride] if "mask" in probes else None)

    def kl(self, delta: Array) -> float:
        np.add(self.flat, delta, out=self._moved)
        return self._kl(forward(self._moved_weights, self._features))


@dataclass(frozen=True)
class Merge:
    weights: Arrays
    shares: Array  # of each buffered contribution
    moments: Arrays


class RoundEngine:
    """One model's buffer, and the recent candidates that deltas may start from."""

    def __init__(self, settings: Aggregation, probes: Arrays, strategy: Strategy, round_s: float = 1.0) -> None:
        """Times may have any origin. A simulation that counts in rounds leaves `round_s` at 1."""
        self.settings, self.strategy, self.attendance, self.round_s = settings, strategy, strategy.attendance, round_s
        self.synchronous, self._probes = settings.mode == "synchronous", probes
        self.longest_pause = 1 if self.synchronous else self.attendance.longest_pause  # what devices are told
        self.buffer: list[Contribution] = []
        self.waiting: Counter[tuple[str, ...]] = Counter()  # buffered contributions, by their members
        self.moments: Arrays = {}
        self.bases: dict[bytes, Base] = {}  # by hash, oldest first
        self.released_s = self._first_arrival_s = -np.inf

    @property
    def head_hash(self) -> bytes:
        return next(reversed(self.bases))

    @property
    def head(self) -> Base:
        return self.bases[self.head_hash]

    @property
    def size(self) -> int:
        """The number of weights that a delta has, or 0 while there is nothing to learn from."""
        return self.head.layout.size if self.bases else 0

    def advance(self, weights: Arrays) -> None:
        """Make these weights the newest candidate. An imported graph has none, and nobody learns from it."""
        if not weights:
            return
        name = weights_hash(weights)
        self.bases.pop(name, None)
        self.bases[name] = Base(weights, self._probes)
        while len(self.bases) > 1 + (0 if self.synchronous else self.settings.max_staleness):
            del self.bases[next(iter(self.bases))]

    def forget_past_releases(self) -> None:
        """Keep only the newest candidate, and let the next release come at any time."""
        self.bases, self.released_s = {self.head_hash: self.head}, -np.inf

    def restart(self, weights: Arrays) -> None:
        """Make these weights the only candidate, and drop what was learned from the others."""
        self.buffer, self.waiting, self.moments, self.bases = [], Counter(), {}, {}
        self.advance(weights)

    def receive(
        self,
        members: tuple[str, ...],
        base: bytes,
        data: bytes,
        now_s: float,
        coherence: float = 0.0,
        reward_spread: float | None = None,
    ) -> bool:
        """Score an encoded delta, and buffer it if the strategy admits it. Raises a Refusal if it cannot be used."""
        if len(members) == 1:  # even if its update is refused, so that the fleet waits for the device again
            self.attendance.mark(members[0])
        contribution = self.measure(members, base, data)
        contribution.coherence, contribution.reward_spread = coherence, reward_spread
        self.attendance.record(members, now_s / self.round_s)
        if admitted := self.strategy.observe(contribution):
            self.hold(contribution, now_s)
        return admitted

    def measure(self, members: tuple[str, ...], base: bytes, data: bytes) -> Contribution:
        """Decode a delta and measure it against its base. It changes nothing."""
        delta = codec.decode(data, self.size)
        if base not in self.bases:
            raise Stale("its base is not among the recent candidates")
        if self.waiting[members] >= MOST_WAITING and len(members) == 1:
            raise Busy(f"{MOST_WAITING} of its updates are waiting already")
        return Contribution(members, base, delta, self.bases[base].kl(delta) / len(members))

    def hold(self, contribution: Contribution, arrived_s: float) -> None:
        """Buffer a contribution that has been scored."""
        if not self.buffer:
            self._first_arrival_s = arrived_s
        self.buffer.append(contribution)
        self.waiting[contribution.members] += 1

    def ready(self, now_s: float, learners: Iterable[str]) -> bool:
        """Whether a release is due. A synchronous fleet's quorum is all of its `learners` that are not gone."""
        # A clock that was set back must not hold releases up, and neither must a rounding error.
        since_release = abs(now_s - self.released_s) / self.round_s + 1e-9
        if not self.buffer or since_release < self.settings.min_wait_rounds:
            return False
        needed = sum(map(self.attendance.is_present, learners)) if self.synchronous else self.settings.quorum
        waited = abs(now_s - self._first_arrival_s) / self.round_s
        return sum(map(len, self.waiting)) >= needed or waited >= self.settings.max_wait_rounds

    def merge(self) -> Merge:
        """Empty the buffer into new weights. They become the head only through `adopt`."""
        buffer, waiting = self.buffer, self.waiting
        self.buffer, self.waiting = [], Counter()
        weight, clip = self.strategy.weigh(buffer)
        weight = weight / [waiting[c.members] for c in buffer]
        staleness = {name: age for age, name in enumerate(reversed(self.bases))}
        # A delta from every device adds up to one step, in however many releases: more would overshoot, since they
        # start from nearly the same base. For the same reason, staleness counts in steps of the whole fleet.
        present = len({member for members in waiting for member in members})
        active_count = self.strategy.active_count()
        if self.synchronous:  # those who missed this release cannot add to its step later
            active_count = min(active_count, FEWEST_ACTIVE)
        fleet = max(active_count, present)
        shares = weight / fleet / np.sqrt([1 + int(staleness[c.base] * present / fleet) for c in buffer])
        step = np.zeros(self.size, np.float32)
        for factor, contribution in zip(shares * clip, buffer, strict=True):
            step += np.float32(factor) * contribution.delta
        step, moments = self.settings.optimise(step, self.moments)
        return Merge(self.head.layout.split(self.head.flat + step), shares, moments)

    def adopt(self, merge: Merge, now_s: float) -> None:
        self.advance(merge.weights)
        self.moments, self.released_s = merge.moments, now_s

    def state(self) -> Arrays:
        """All but the weights, at a time when the buffer is empty."""
        last_rounds = {name: np.array([last]) for name, last in self.attendance.last_round.items()}
        attendance = {"run/attended": np.array([self.attendance.rounds])} | in_group("last_round", last_rounds)
        return attendance | in_group("moments", self.moments) | self.strategy.state()

    def restore(self, state: Arrays, weights: Arrays) -> None:
        self.restart(weights)
        self.moments = from_group("moments", state)
        self.strategy.restore(state)
        # Older checkpoints have no attendance, and name their devices only in their standings.
        self.attendance.rounds = float(state.get("run/attended", np.zeros(1))[0])
        self.attendance.last_round = dict.fromkeys(from_group("standing", state), 0.0)
        self.attendance.last_round |= {name: float(last[0]) for name, last in from_group("last_round", state).items()}
