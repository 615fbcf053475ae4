"""What a dwelling learns about its days: when it draws water, and when the circuit is hot. It never leaves the site."""

from functools import cache

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S
from stoker.lanes import larger

SLOT_S = 900
SLOTS = DAY_S // SLOT_S
PRIOR_LITRES = 1.5  # in a slot, for a household that is not known yet
PRIOR_HOT = 0.12
SLOWEST_RATE = 0.04  # habits follow a change within about a month
# Slots from now: just past, soon, next, later.
DRAW_WINDOWS = ((-8, 0), (0, 3), (3, 8), (8, 20))
HOT_WINDOWS = ((0, 3), (3, 8))
_WEEK = 7 * SLOTS
_COLUMNS = np.array([slot % SLOTS + SLOTS * (slot // SLOTS % 7 >= 5) for slot in range(_WEEK + SLOTS)])


def new_memory(agents: int) -> Arrays:
    """The profiles have a working day's slots, then a weekend day's. They are read by column."""
    return {
        "habit_litres": np.full((agents, 2 * SLOTS), PRIOR_LITRES, np.float32, order="F"),
        "habit_hot": np.full((agents, 2 * SLOTS), PRIOR_HOT, np.float32, order="F"),
        "habit_visits": np.zeros((agents, 2 * SLOTS), np.float32, order="F"),
        "habit_slot": np.full(agents, -1),
        "slot_litres": np.zeros(agents),
        "slot_hot_s": np.zeros(agents),
        "slot_seen_s": np.zeros(agents),
        "outlook": np.zeros((agents, len(DRAW_WINDOWS) + len(HOT_WINDOWS)), np.float32),
    }


def advance(m: Arrays, litres: Array, hot: Array, local_s: float, seen_s: Array) -> None:
    """Add the period that just ended. When a slot is over, fold it into the profiles and renew the outlook."""
    m["slot_litres"] += litres
    m["slot_hot_s"] += hot * seen_s
    m["slot_seen_s"] += seen_s
    slot, ended = int(local_s // SLOT_S), m["habit_slot"]
    if slot == (last := ended if isinstance(ended, int) else int(ended[0])):
        return
    column, visits = _COLUMNS[last % _WEEK], m["habit_visits"].T
    seen = m["slot_seen_s"] > SLOT_S / 2  # an outage teaches nothing
    visits[column] += 1.0 * seen
    rate = larger(1 / (visits[column] + 2), SLOWEST_RATE) * (1.0 * seen)
    hot_share = m["slot_hot_s"] / larger(m["slot_seen_s"], 1.0)
    for profile, value in ((m["habit_litres"].T, m["slot_litres"]), (m["habit_hot"].T, hot_share)):
        profile[column] += rate * (value - profile[column])
    for name in ("slot_litres", "slot_hot_s", "slot_seen_s"):
        m[name] = m[name] * 0.0
    m["habit_slot"] = ended * 0 + slot
    sums = _sums(m["habit_litres"], slot, DRAW_WINDOWS), _sums(m["habit_hot"], slot, HOT_WINDOWS) * (SLOT_S / 60)
    m["outlook"] = np.concatenate(sums, axis=-1)


def _sums(profile: Array, slot: int, windows: tuple[tuple[int, int], ...]) -> Array:
    first = (slot + windows[0][0]) % _WEEK
    return profile.take(_COLUMNS[first : first + windows[-1][1] - windows[0][0]], -1) @ _inside(windows)


@cache
def _inside(windows: tuple[tuple[int, int], ...]) -> Array:
    offsets = np.arange(windows[0][0], windows[-1][1])
    return np.array([(start <= offsets) & (offsets < end) for start, end in windows], np.float32).T
