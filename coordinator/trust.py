"""How far to trust a contribution, from what the coordinator can measure itself. No claim by a device enters here.

FedRIC (Wang) weighs by reward statistics and a KL that devices report, which rewards liars. Here a contribution is
clipped to the fleet's usual norm, weighed down if it moves the policy unusually far, and weighed by a lasting
reputation that falls while its device keeps opposing the others.
"""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.policy.distribution import kl
from stoker.policy.network import Layout, forward

NORM_FACTOR = 1.5
LARGEST_RMS = 0.1  # holds even where one device sets the median
KL_FACTOR = 3.0
HABIT_RATE, REPUTATION_RATE = 0.1, 0.03
DOUBTED, QUARANTINED, RELEASED = -0.2, -0.5, 0.0
KL_PROBES = 64


@dataclass(frozen=True)
class Contribution:
    """One device's delta, or the sum of a cohort's."""

    members: tuple[str, ...]
    base: bytes
    delta: Array
    kl: float  # how far it moves the policy from its base


@dataclass
class Standing:
    reputation: float = 0.0
    quarantined: bool = False
    norm: float = 0.0  # of its latest contribution; each device has one voice in the medians
    kl: float = 0.0


class Base:
    """Weights that deltas start from, and how they act on the probe states."""

    def __init__(self, weights: Arrays, probes: Arrays) -> None:
        self.layout = Layout(weights)
        self.flat = self.layout.flatten(weights)
        stride = max(len(probes["features"]) // KL_PROBES, 1)
        self._features, self._mask = (
            probes["features"][::stride],
            probes["mask"][::stride] if "mask" in probes else None,
        )
        self._outputs = forward(weights, self._features)

    def kl(self, delta: Array) -> float:
        return kl(forward(self.layout.split(self.flat + delta), self._features), self._outputs, self._mask)


class Trust:
    def __init__(self, standings: dict[str, Standing] | None = None) -> None:
        self.standings = standings or {}
        self.habits: Arrays = {}  # each device's usual direction: what is special about its site
        self.latest: Arrays = {}  # each unquarantined device's latest direction, less its habit
        self._sum: Array | None = None

    def observe(self, contribution: Contribution) -> None:
        """Score a contribution as it arrives. Quarantined devices are scored too: that is their way back."""
        norm = float(np.linalg.norm(contribution.delta))
        unit = contribution.delta / max(norm, 1e-30)
        if self._sum is None:
            self._sum = sum(self.latest.values(), np.zeros(len(unit)))
        for member in contribution.members:
            self._sum -= self.latest.pop(member, 0)
        news = {}
        for member in contribution.members:
            standing = self.standings.setdefault(member, Standing())
            habit = self.habits.setdefault(member, np.zeros_like(unit))
            novel = unit - habit
            habit += HABIT_RATE * novel
            novel /= max(float(np.linalg.norm(novel)), 1e-30)
            agrees = float(np.sign(novel @ self._sum)) if self.latest else 0.0
            standing.reputation += REPUTATION_RATE * (agrees - standing.reputation)
            standing.quarantined = standing.reputation < (RELEASED if standing.quarantined else QUARANTINED)
            standing.norm, standing.kl = norm, contribution.kl
            if not standing.quarantined:
                news[member] = novel
        self.latest |= news
        self._sum += sum(news.values())

    def keep_fitting(self, size: int) -> None:
        """Drop the directions of devices that have lost their standing, and all if the model changed its size."""
        self.habits = {name: v for name, v in self.habits.items() if name in self.standings and len(v) == size}
        self.latest = {name: v for name, v in self.latest.items() if name in self.habits}
        self._sum = None

    def admits(self, contribution: Contribution) -> bool:
        return not all(self.standings[member].quarantined for member in contribution.members)

    def weigh(self, contributions: list[Contribution]) -> tuple[Array, Array]:
        """For each contribution, its weight before normalisation, and the factor that clips it."""
        voices = [(s.norm, s.kl) for s in self.standings.values() if not s.quarantined] or [(0.0, 0.0)]
        usual_norm, usual_kl = np.median(voices, axis=0)
        norm = np.array([np.linalg.norm(c.delta) for c in contributions])
        limit = min(NORM_FACTOR * usual_norm, LARGEST_RMS * len(contributions[0].delta) ** 0.5)
        calm = np.minimum(1, (KL_FACTOR * usual_kl + 1e-9) / (np.array([c.kl for c in contributions]) + 1e-9))
        credit = np.array([sum(self.credit(member) for member in c.members) for c in contributions])
        return credit * calm, np.minimum(1, limit / np.maximum(norm, 1e-30))

    def credit(self, member: str) -> float:
        standing = self.standings[member]
        share = (standing.reputation - QUARANTINED) / (DOUBTED - QUARANTINED)
        return 0.0 if standing.quarantined else min(max(share, 0.0), 1.0)
