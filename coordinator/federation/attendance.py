"""Which of a model's learners are still there, judged by when each last brought work. It does no I/O.

Absence is counted only in rounds in which some device contributes. So an outage of the coordinator, a pause of the
whole fleet or a jump of the clock makes nobody absent, and the first device to return finds all the others counted.
"""

from collections.abc import Iterable

LONGEST_PAUSE = 4  # rounds that a device with a steady reward may gather into one update, by default
FEWEST_ACTIVE = 3  # so that the last device of a fleet neither sets the medians nor takes a whole step
MISSED_ROUNDS = 8  # that a learner may miss, beyond its longest pause, and still count


class Attendance:
    def __init__(self, longest_pause: int = LONGEST_PAUSE) -> None:
        self.longest_pause = longest_pause
        self.rounds = 0.0  # in which the fleet has been at work
        self.last_round: dict[str, float] = {}  # of each device; one without an entry was last there at the start
        self._last_time: float | None = None

    def record(self, members: Iterable[str], time_rounds: float) -> None:
        """Note a contribution. Its time is in rounds, from any origin."""
        if self._last_time is not None:
            self.rounds += min(max(time_rounds - self._last_time, 0.0), 1.0)
        self._last_time = time_rounds
        for member in members:
            self.mark(member)

    def mark(self, member: str) -> None:
        """Note that a device is at work, even if nothing of it could be taken."""
        self.last_round[member] = self.rounds

    def absence(self, member: str) -> float:
        return self.rounds - self.last_round.get(member, 0.0)

    def is_present(self, member: str) -> bool:
        return self.absence(member) <= self.longest_pause + MISSED_ROUNDS

    def active(self, members: Iterable[str]) -> list[str]:
        """Those that are still there. If they are too few, the last to leave make up the number."""
        names = sorted(members, key=self.absence)
        return names[: max(sum(map(self.is_present, names)), FEWEST_ACTIVE)]
