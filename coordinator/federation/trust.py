"""How far to trust a contribution, from what the coordinator can measure itself. No claim by a device enters here.

FedRIC (Wang) weighs by reward statistics and a KL that devices report, which rewards liars. These rules replace that.

1. Each contribution is scored as it arrives, even if its device is quarantined. The device's reputation rises if it
   agrees with the others, and falls if it opposes them.
2. A device whose reputation falls below QUARANTINED is left out of releases until it is back at RELEASED.
3. At a release, each contribution is clipped to a multiple of the median norm of the active devices.
4. It is then weighed down if its device is doubted, if it was clipped, or if it moves the policy unusually far.
5. A reputation takes some thirty rounds to fall. Until then, a device whose usual direction is against the fleet's is
   weighed down too. That never leads to quarantine, since an honest site can want the opposite of the others.
"""

from dataclasses import astuple, dataclass

import numpy as np

from coordinator.federation.attendance import Attendance
from coordinator.federation.strategy import Contribution, Strategy, from_group, in_group
from stoker.arrays import Array, Arrays

NORM_FACTOR = 1.5
LARGEST_RMS = 0.1  # holds even where one device sets the median
KL_FACTOR = 3.0
NEGLIGIBLE_KL = 1e-7  # float32 rounding alone gives a tenth of this
HABIT_RATE, REPUTATION_RATE = 0.1, 0.03
DOUBTED, SILENCED, QUARANTINED, RELEASED = -0.2, -0.25, -0.5, 0.0
OPPOSED, FULLY_OPPOSED = -0.2, -0.4  # cosines between a device's usual direction and the others'
FEWEST_TO_OPPOSE = 4  # devices; among fewer, there is no telling who opposes whom
COHORT_RATE, COHORT_NORM_FACTOR = 0.01, 4.0
COHORT_DRIFT = 1.02  # the most that one cohort changes the norm that its members stand for in the median
OFFSET_RATE, OFFSET_FACTOR = 0.03, 5.0  # a member whose own norm seems this far from the others' is blamed
LEAST_COHERENCE = 0.05  # below this, cohorts tell too little to blame anyone
MOST_COHERENCE = 1.1  # 1, and room for rounding


@dataclass
class Standing:
    reputation: float = 0.0
    quarantined: bool = False
    norm: float = 0.0  # of its latest contributions; each device counts once in the medians
    kl: float = 0.0

    @property
    def vote_weight(self) -> float:
        """Its weight in judging the others. It reaches 0 before quarantine, so liars cannot cover for each other."""
        return 0.0 if self.quarantined else min(max(1 - self.reputation / SILENCED, 0.0), 1.0)

    def judge(self, agreement: float, rate: float) -> None:
        self.reputation = min(max(self.reputation + rate * (agreement - self.reputation), -1.0), 1.0)
        self.quarantined = self.reputation < (RELEASED if self.quarantined else QUARANTINED)

    def follow(self, cohort: Contribution) -> None:
        """Any one member can set a cohort's norm, so the norm that clips later cohorts follows it only slowly."""
        norm = max(cohort.norm, 1e-30)
        self.norm = min(max(norm, self.norm / COHORT_DRIFT), self.norm * COHORT_DRIFT) if self.norm else norm
        self.kl = cohort.kl * min(self.norm / norm, 1.0) ** 2  # KL grows with the square of a step


class Trust(Strategy):
    def __init__(self, attendance: Attendance | None = None) -> None:
        super().__init__(attendance)
        self.standings: dict[str, Standing] = {}
        self.habits: Arrays = {}  # each device's usual direction: what is special about its site
        self.latest: Arrays = {}  # each device's latest direction, less its habit
        self.coherence = np.zeros(3)  # cohorts' recent and long-run coherence, and the log of their usual norm
        self.offsets: dict[str, float] = {}  # the log of each member's norm over the usual, as its cohorts suggest
        self._sum: Array | None = None

    def observe(self, contribution: Contribution) -> bool:
        if len(contribution.members) > 1:
            self._observe_cohort(contribution)
        else:
            self._observe_device(contribution)
        shut_out = all(self.standings[member].quarantined for member in contribution.members)
        return not shut_out and contribution.coherence <= MOST_COHERENCE

    def _observe_device(self, contribution: Contribution) -> None:
        """Compare what is new in a device's direction with the weighted sum of the others' latest directions."""
        (member,), norm = contribution.members, contribution.norm
        unit = contribution.delta / np.float32(max(norm, 1e-30))
        if self._sum is None:
            self._sum = sum((self.standings[n].vote_weight * v for n, v in self.latest.items()), np.zeros(len(unit)))
        standing = self.standings.setdefault(member, Standing())
        habit = self.habits.setdefault(member, np.zeros_like(unit))
        novel = unit - habit
        habit += HABIT_RATE * novel
        novel /= max(float(np.linalg.norm(novel)), 1e-30)
        # Its last direction is judged again, now by those who came after it.
        before = self.latest.pop(member, 0.0)
        self._sum -= standing.vote_weight * before
        standing.judge(float(np.sign((novel + before) @ self._sum)) if self.latest else 0.0, REPUTATION_RATE)
        standing.norm, standing.kl = norm, contribution.kl
        self.latest[member] = novel
        self._sum += standing.vote_weight * novel

    def _observe_cohort(self, cohort: Contribution) -> None:
        """A member that opposes the others shortens their sum. One that is only unusual shortens it half as much.

        So each member is credited with the agreement that would explain this cohort's coherence, had the others been
        as usual: 1 for a usual device, 0 for one that goes its own way, -1 for a liar. Cohorts are shuffled, so the
        mistakes cancel over some hundred rounds.
        """
        broken, coherence = cohort.coherence > MOST_COHERENCE, min(cohort.coherence, 1.0)
        size = np.log(cohort.norm + 1e-30)
        recent, usual, usual_size = self.coherence if self.coherence[1] else (coherence, max(coherence, 1e-9), size)
        agreement = 1 + len(cohort.members) / 2 * (coherence - recent) / max(usual, LEAST_COHERENCE)
        if not broken:
            grown = 0.2 * np.clip(size - usual_size, -0.5, 0.5)
            self.coherence[:] = (
                recent + 0.3 * (coherence - recent),
                usual + 0.05 * (coherence - usual),
                usual_size + grown,
            )
        broken |= abs(size - usual_size) > np.log(COHORT_NORM_FACTOR)  # one member has set the norm of all
        shifters = self._find_shifters(cohort.members, size - usual_size)
        for member in cohort.members:
            standing = self.standings.setdefault(member, Standing())
            if member in self.latest and self._sum is not None:  # it sent plain deltas before
                self._sum -= standing.vote_weight * self.latest[member]
            self.latest.pop(member, None)
            standing.judge(-5.0 if broken or member in shifters else float(np.clip(agreement, -5, 5)), COHORT_RATE)
            standing.follow(cohort)
            if standing.quarantined:  # when it returns, it is judged by what it does then
                del self.offsets[member]

    def _find_shifters(self, members: tuple[str, ...], shift: float) -> set[str]:
        """The members whose cohorts keep being too large, or keep being too small. `shift` is this one's, as a log.

        Each member is credited with the norm that would explain the shift, had the others been as usual. Shuffling
        cancels that for the innocent, and the median takes out what is common to the whole fleet.
        """
        most = np.log(COHORT_NORM_FACTOR)
        own = len(members) * float(np.clip(shift, -most, most))
        present = [offset for name, offset in self.offsets.items() if self.attendance.is_present(name)]
        common = float(np.median(present or [0.0]))
        for member in members:
            offset = self.offsets.get(member, common)
            self.offsets[member] = offset + OFFSET_RATE * (own - offset)
        return {member for member in members if abs(self.offsets[member] - common) > np.log(OFFSET_FACTOR)}

    def keep_fitting(self, size: int) -> None:
        """Drop the directions of devices that have lost their standing, and all if the model changed its size."""
        self.habits = {name: v for name, v in self.habits.items() if name in self.standings and len(v) == size}
        self.latest = {name: v for name, v in self.latest.items() if name in self.habits}
        self._sum = None

    def quarantined(self) -> set[str]:
        return {name for name, standing in self.standings.items() if standing.quarantined}

    def _active(self) -> list[Standing]:
        trusted = [name for name, standing in self.standings.items() if not standing.quarantined]
        return [self.standings[name] for name in self.attendance.active(trusted)]

    def active_count(self) -> int:
        return len(self._active())

    def weigh(self, contributions: list[Contribution]) -> tuple[Array, Array]:
        # Devices that are gone no longer judge the others. They keep their standing, and so any quarantine.
        for name in [name for name in self.latest if not self.attendance.is_present(name)]:
            del self.latest[name]
            self._sum = None
        usual_norm, usual_kl = np.median([(each.norm, each.kl) for each in self._active()] or [(0.0, 0.0)], axis=0)
        norm = np.array([c.norm for c in contributions])
        limit = min(NORM_FACTOR * usual_norm, LARGEST_RMS * len(contributions[0].delta) ** 0.5)
        credit = np.array([sum(map(self.credit, c.members)) / len(c.members) for c in contributions])
        credit *= self._alignment([c.members[0] for c in contributions])
        clip = np.minimum(1, limit / np.maximum(norm, 1e-30))
        # An oversized delta is mostly noise, so it weighs by inverse variance. An oversized sum is as good as any once
        # it is clipped, since its members' directions count alike. Weighing it down would let one silence the others.
        is_sum = np.array([len(c.members) > 1 for c in contributions])
        moved = np.array([c.kl for c in contributions]) * np.where(is_sum, clip**2, 1.0)
        kl_weight = np.minimum(1, max(KL_FACTOR * usual_kl + 1e-9, NEGLIGIBLE_KL) / (moved + 1e-9))
        return credit * kl_weight * np.where(is_sum, 1.0, clip**2), clip

    def doubted(self) -> set[str]:
        """The devices that have lost over half of their weight. They have no say in a vote."""
        names = list(self.standings)
        weights = self._alignment(names) * [self.credit(name) for name in names]
        return {name for name, weight in zip(names, weights, strict=True) if weight < 0.5}

    def _alignment(self, names: list[str]) -> Array:
        """1 down to OPPOSED, and falling to 0 at FULLY_OPPOSED. A masked device shows no direction, and gets 1."""
        cosines = np.zeros(len(names))
        if len(self.latest) >= FEWEST_TO_OPPOSE:
            total = sum(self.standings[name].vote_weight * self.habits[name] for name in self.latest)
            for index, name in enumerate(names):
                if name in self.latest:
                    own = self.habits[name]
                    others = total - self.standings[name].vote_weight * own
                    cosines[index] = own @ others / (np.linalg.norm(own) * np.linalg.norm(others) + 1e-30)
        return np.interp(cosines, [FULLY_OPPOSED, OPPOSED], [0, 1])

    def ask_to_join(self, member: str) -> bool:
        """A quarantined device is refused. Its masked deltas cannot be scored, so each refusal eases its quarantine."""
        if (standing := self.standings.get(member)) and standing.quarantined:
            standing.judge(1.0, COHORT_RATE / 5)
            return False
        return True

    def credit(self, member: str) -> float:
        """A device's weight by reputation: 1 down to DOUBTED, and falling to 0 at QUARANTINED."""
        standing = self.standings[member]
        share = (standing.reputation - QUARANTINED) / (DOUBTED - QUARANTINED)
        return 0.0 if standing.quarantined else min(max(share, 0.0), 1.0)

    def state(self) -> Arrays:
        return (
            {"run/coherence": self.coherence}
            | in_group("standing", {name: np.array(astuple(each)) for name, each in self.standings.items()})
            | in_group("offset", {name: np.array([offset]) for name, offset in self.offsets.items()})
            | in_group("habit", self.habits)
            | in_group("latest", self.latest)
        )

    def restore(self, state: Arrays) -> None:
        for name, (reputation, quarantined, norm, kl) in from_group("standing", state).items():
            self.standings[name] = Standing(reputation, bool(quarantined), norm, kl)
        self.offsets = {name: float(offset[0]) for name, offset in from_group("offset", state).items()}
        self.habits, self.latest, self._sum = from_group("habit", state), from_group("latest", state), None
        self.coherence = state.get("run/coherence", self.coherence)
