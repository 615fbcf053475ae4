"""What a dwelling learns about its days: when it draws water, and when the circuit is hot. It never leaves the site."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S

SLOT_S = 900
SLOTS = DAY_S // SLOT_S
PRIOR_LITRES = 1.5  # in a slot, for a household that is not known yet
PRIOR_HOT = 0.12
SLOWEST_RATE = 0.04  # habits follow a change within about a month
# Slots from now: just past, soon, next, later.
DRAW_WINDOWS = ((-8, 0), (0, 3), (3, 8), (8, 20))
HOT_WINDOWS = ((0, 3), (3, 8))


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
    slot, ended = int(local_s // SLOT_S), int(m["habit_slot"][0])
    if slot == ended:
        return
    column = _columns(np.array(ended))
    seen = m["slot_seen_s"] > SLOT_S / 2  # an outage teaches nothing
    m["habit_visits"][:, column] += seen
    rate = seen * np.maximum(1 / (m["habit_visits"][:, column] + 2), SLOWEST_RATE)
    hot_share = m["slot_hot_s"] / np.maximum(m["slot_seen_s"], 1.0)
    for name, value in (("habit_litres", m["slot_litres"]), ("habit_hot", hot_share)):
        m[name][:, column] += rate * (value - m[name][:, column])
    m["slot_litres"][:] = m["slot_hot_s"][:] = m["slot_seen_s"][:] = 0
    m["habit_slot"][:] = slot
    m["outlook"] = np.hstack(
        [_sums(m["habit_litres"], slot, DRAW_WINDOWS), _sums(m["habit_hot"], slot, HOT_WINDOWS) * (SLOT_S / 60)]
    )


def _sums(profile: Array, slot: int, windows: tuple[tuple[int, int], ...]) -> Array:
    offsets = np.arange(windows[0][0], windows[-1][1])
    inside = np.array([(start <= offsets) & (offsets < end) for start, end in windows], np.float32)
    return profile[:, _columns(slot + offsets)] @ inside.T


def _columns(slots: Array) -> Array:
    return slots % SLOTS + SLOTS * (slots // SLOTS % 7 >= 5)
