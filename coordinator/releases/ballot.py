"""Counts the twins' votes on a nominee. It does no I/O.

A vote is the percentage of stable's cost that the nominee saved in one device's twin. Liars may vote first, so the
count ends early only when the missing votes cannot change it. A third of the judges never decide anything alone.
"""

from typing import Literal

LIKED = 1  # the lowest vote in favour
CLEARLY_WORSE = -5

Finding = Literal["liked", "disliked", "clearly worse"]


def count(votes: list[int], judges: int, overdue: bool) -> Finding | None:
    """What the median vote says, or None if it is too early. Once they are `overdue`, missing votes are left out."""
    if 2 * len(votes) <= judges:
        return None
    missing = 0 if overdue else judges - len(votes)
    half = (len(votes) + missing) / 2
    in_favour, far_against = sum(vote >= LIKED for vote in votes), sum(vote < CLEARLY_WORSE for vote in votes)
    if in_favour > max(half, judges / 3):
        return "liked"
    if far_against > max(half, judges / 3):
        return "clearly worse"
    return "disliked" if max(in_favour, far_against) + missing <= half or not missing else None
