"""The rules of a trial that devices and the coordinator must agree on."""

from stoker.clock import DAY_S
from stoker.wire.messages import LARGEST_VOTE

SHORTEST_PERIOD_S = 10.0  # orders must reach a device early in a period
OBJECTION = -3  # a device that votes below this does not try the nominee


def period_length_s(round_s: float) -> float:
    """Trials alternate, and are judged, by periods. A period's number is the Unix time divided by its length."""
    return min(max(round_s, SHORTEST_PERIOD_S), DAY_S)


def whole_percent(share_saved: float) -> int:
    """A twin's finding, as coarse as it is sent."""
    return round(min(max(100 * share_saved, -LARGEST_VOTE), LARGEST_VOTE))


def is_stable_turn(period: int, stable_every: int, stable_offset: int) -> bool:
    """Whether a canary runs stable in this period or day, for comparison."""
    return stable_every > 0 and (period + stable_offset) % stable_every == 0
