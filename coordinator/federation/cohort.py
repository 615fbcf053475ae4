"""The coordinator's side of one cohort (Bonawitz et al., 2017). It does no I/O, and sees only the sum.

| Stage | Each member is given      | and answers with                              |
|-------|---------------------------|-----------------------------------------------|
| 1     | all members' keys         | shares of its secrets, sealed for the others  |
| 2     | the shares sealed for it  | its masked words                              |
| 3     | who got that far          | the shares that take the masks off their sum  |
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir

from stoker.arrays import Array
from stoker.privacy.sums import LARGEST, SEED_BYTES, SMALLEST, Sum, Terms, mask_key
from stoker.wire.refusals import CohortFailed, Malformed

_SEALED_BYTES = 2 * SEED_BYTES + 16
_USUAL = SMALLEST + 1  # so that two can drop out

Parts = dict[str, bytes]


def divide(names: Sequence[str], random: np.random.Generator) -> list[list[str]]:
    """Divide devices into cohorts at random, so that blame can settle on one over time. Too few form no cohort."""
    count = max(len(names) // _USUAL, math.ceil(len(names) / LARGEST)) if len(names) >= SMALLEST else 0
    shuffled = [names[index] for index in random.permutation(len(names))]
    return [shuffled[start::count] for start in range(count)]


class Cohort:
    def __init__(self, base: bytes, size: int, keys: Mapping[str, bytes]) -> None:
        self.base, self.terms, self.stage = base, Terms(base, size, keys), 1
        self.present = set(keys)  # those who are asked in this stage
        self._answers: list[dict[str, Parts]] = [{}, {}, {}]

    def awaits(self, member: str) -> bool:
        return member in self.present and member not in self._answers[self.stage - 1]

    @property
    def answered(self) -> int:
        return len(self._answers[self.stage - 1])

    def call(self, member: str) -> Parts:
        """What a member is given in stage 2 or 3."""
        if self.stage == 2:
            return {sender: sealed[member] for sender, sealed in self._answers[0].items() if sender != member}
        return dict.fromkeys(sorted(self.present), b"")

    def take(self, member: str, parts: Parts) -> None:
        names, length = [
            (set(self.terms.members) - {member}, _SEALED_BYTES),
            ({member}, 2 * self.terms.length),
            (set(self._answers[0]), SEED_BYTES),
        ][self.stage - 1]
        if parts.keys() != names or any(len(part) != length for part in parts.values()):
            raise Malformed(f"the answer does not fit stage {self.stage} of its cohort")
        self._answers[self.stage - 1][member] = parts

    def advance(self) -> Sum | None:
        """End this stage with those who have answered. After the third it returns the sum."""
        if self.answered < self.terms.threshold:
            raise CohortFailed(f"{self.answered} answered in stage {self.stage}; {self.terms.threshold} are needed")
        if self.stage == 3:
            return self.terms.decode(self.total(), tuple(sorted(self.present)))
        self.present, self.stage = set(self._answers[self.stage - 1]), self.stage + 1
        return None

    def total(self) -> Array:
        terms, (shared, masked, revealed) = self.terms, self._answers
        total = np.zeros(terms.length, "<u2")
        for name in shared:
            shares = [(terms.members.index(holder) + 1, parts[name]) for holder, parts in revealed.items()]
            seed = Shamir.combine(shares[: terms.threshold], False)
            if name in masked:
                total += np.frombuffer(masked[name][name], "<u2") - terms.own_mask(seed)
                continue
            if (key := mask_key(seed)).public_key() != terms.public(name):
                raise CohortFailed(f"the shares of {name}'s key do not fit together")
            for survivor in masked:  # each added a mask for it, which it did not cancel
                total += terms.pair_mask(key, name, survivor)
        return total
