"""What the round engine asks of an aggregation rule. The field's rule is `Trust`; the lab adds baselines."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coordinator.federation.attendance import Attendance
from stoker.arrays import Array, Arrays


@dataclass
class Contribution:
    """One device's delta, or the sum of a cohort's."""

    members: tuple[str, ...]
    base: bytes
    delta: Array
    kl: float  # how far it moves the policy from its base, for each member
    coherence: float = 0.0  # of a cohort: the mean cosine between two members
    reward_spread: float | None = None  # a claim that only simulated devices make, for FedRIC's printed rule

    @cached_property
    def norm(self) -> float:
        """The norm for each member. Deltas are mostly noise, so a sum grows as the square root of their number."""
        return float(np.linalg.norm(self.delta)) / len(self.members) ** 0.5


class Strategy(ABC):
    """A rule must weigh contributions. Only one that remembers devices needs the other methods."""

    def __init__(self, attendance: Attendance | None = None) -> None:
        self.attendance = attendance or Attendance()

    @abstractmethod
    def weigh(self, contributions: list[Contribution]) -> tuple[Array, Array]:
        """For each contribution of a release, its weight before normalisation, and the factor that clips it."""

    def observe(self, contribution: Contribution) -> bool:
        """Score a contribution as it arrives, and return whether it may go into a release."""
        return True

    def ask_to_join(self, member: str) -> bool:
        """Whether a device may join a cohort."""
        return True

    def doubted(self) -> set[str]:
        return set()

    def quarantined(self) -> set[str]:
        return set()

    def active_count(self) -> int:
        """The number of devices whose deltas together make one whole step."""
        return len(self.attendance.active(self.attendance.last_round))

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        return


def in_group(group: str, arrays: Arrays) -> Arrays:
    """Saved state is flat, with keys of the form `group/name`."""
    return {f"{group}/{name}": array for name, array in arrays.items()}


def from_group(group: str, state: Arrays) -> Arrays:
    return {key.partition("/")[2]: state[key] for key in sorted(state) if key.startswith(f"{group}/")}
