"""Keeps time for a task when the system clock cannot be trusted, as on a Pi that boots without a network.

1. A clock that shows a year before 2020 has not been set, and is never believed.
2. A jump back by over an hour, or forward by over 30 days, is believed once the clock has run on for an hour.
   The first time that the clock is set at all, it is believed at once.
3. While the clock is not believed, time is counted on from the last tick.
"""

import math
from typing import NamedTuple

import numpy as np

from stoker.arrays import Arrays
from stoker.clock import DAY_S, Moment

EARLIEST_UTC_S = 1_577_836_800  # 1 January 2020
LONGEST_BACK_S, LONGEST_FORWARD_S = 3600, 30 * DAY_S
BELIEVED_AFTER_S = 3600
LONGEST_STEP = 3.5  # periods; a longer wait, or a step back, is a gap that no timer counts
_STORED = {"utc_s": "last_utc_s", "zone_s": "zone_s", "ahead_s": "ahead_of_clock_s", "doubted_s": "clock_doubted_s"}


class TickTime(NamedTuple):
    now: Moment
    elapsed_s: float  # since the last tick; 0 after a gap
    shift_s: float  # the clock was corrected by this much, so times that a task has noted must move with it


class Timekeeper:
    """All agents of a batch share one clock. It is stored with a row for each, like the rest of their state."""

    def __init__(self, agents: int) -> None:
        self._agents = agents
        self.utc_s = math.nan
        self.zone_s = math.nan  # local time less UTC
        self.ahead_s = 0.0  # of the system clock; 0 while that is believed
        self.doubted_s = 0.0  # how long the system clock has run since it last jumped

    @property
    def clock_wrong(self) -> bool:
        return self.ahead_s != 0 or self.utc_s < EARLIEST_UTC_S

    def arrays(self) -> Arrays:
        return {name: np.full(self._agents, float(getattr(self, attribute))) for attribute, name in _STORED.items()}

    def load(self, arrays: Arrays) -> None:
        for attribute, name in _STORED.items():
            if name in arrays:
                setattr(self, attribute, float(arrays[name][0]))

    def advance(self, clock: Moment, period_s: float) -> TickTime:
        last_s, ahead_s = self.utc_s, self.ahead_s
        step_s = clock.utc_s + ahead_s - last_s
        elapsed_s = step_s if 0 <= step_s <= LONGEST_STEP * period_s else 0.0
        if math.isnan(last_s) or _is_near(clock.utc_s - last_s):
            return self._believe(clock, elapsed_s, 0.0)

        if _is_near(step_s):
            self.doubted_s += max(step_s, 0.0)
        else:
            ahead_s, self.doubted_s = last_s + period_s - clock.utc_s, 0.0
        first_setting = last_s < EARLIEST_UTC_S
        if clock.utc_s >= EARLIEST_UTC_S and (first_setting or self.doubted_s >= BELIEVED_AFTER_S):
            # A jump forward from a time that was right is an outage, so that time has really passed.
            return self._believe(clock, 0.0, -ahead_s if first_setting or ahead_s > 0 else 0.0)

        utc_s = clock.utc_s + ahead_s
        self.utc_s, self.ahead_s = utc_s, ahead_s
        zone_s = clock.local_s - clock.utc_s if math.isnan(self.zone_s) else self.zone_s
        return TickTime(Moment(utc_s, utc_s + zone_s), elapsed_s, 0.0)

    def _believe(self, clock: Moment, elapsed_s: float, shift_s: float) -> TickTime:
        self.utc_s, self.zone_s, self.ahead_s = clock.utc_s, clock.local_s - clock.utc_s, 0.0
        return TickTime(clock, elapsed_s, shift_s)


def _is_near(step_s: float) -> bool:
    return -LONGEST_BACK_S <= step_s <= LONGEST_FORWARD_S
