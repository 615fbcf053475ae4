"""The rules of a trial that devices and the coordinator must agree on."""

import math

from stoker.clock import DAY_S
from stoker.wire.messages import LARGEST_VOTE

SHORTEST_PERIOD_S = 10.0  # orders must reach a device early in a period
OBJECTION = -3  # a device that votes below this does not try the nominee, and does not run it once it is stable
LONE_ERRORS = 2.0
COLD, HOT_SUPPLY = "cold", "hot_supply"  # the indicators of comfort and of energy, which twins trade against each other


def period_length_s(round_s: float) -> float:
    """Trials alternate, and are judged, by periods. A period's number is the Unix time divided by its length."""
    return min(max(round_s, SHORTEST_PERIOD_S), DAY_S)


def vote_percent(share_saved: float, error: float, voters: int) -> int:
    """A twin's finding, as coarse as it is sent. Only what stands out from its standard error counts.

    That is rounded away from 0, so 0 means that the twin sees no difference. A median over many twins cancels their
    errors, and each has had little part in shaping the nominee. A lone twin has neither protection, so its gain must
    stand out further.
    """
    margin = LONE_ERRORS * error / max(voters, 1) ** 0.5 if share_saved > 0 else error / 2
    percent = min(math.ceil(round(100 * max(abs(share_saved) - margin, 0), 1)), LARGEST_VOTE)
    return percent if share_saved > 0 else -percent


def is_stable_turn(period: int, stable_every: int, stable_offset: int) -> bool:
    """Whether a canary runs stable in this period or day, for comparison."""
    return stable_every > 0 and (period + stable_offset) % stable_every == 0
