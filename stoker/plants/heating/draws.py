"""Hot-water draws: litres a minute at 40 °C, as (minutes, dwellings). A seed fixes habits as well as days."""

import numpy as np

from stoker.arrays import Array

DAY_MIN = 1440
MAX_FLOW = 16.0
LITRES_PER_PERSON_DAY = 61.0
MAX_DWELLINGS = 64  # what the random-number key has room for
OCCUPANTS = (2, 3, 1, 4, 2, 1, 3, 2, 4, 3)
_HABIT_DAY = 511


def uniform(seed: int, dwelling: int, day: Array | int, slot: int, field: int) -> Array:
    """SplitMix64 of a key, so that any draw can be computed without the ones before it."""
    z = np.atleast_1d(day).astype(np.uint64) + np.uint64((64 * seed + dwelling) * 512)
    z = ((z * np.uint64(256) + np.uint64(slot)) * np.uint64(4) + np.uint64(field + 1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


def occupants(dwellings: int) -> Array:
    return np.resize(OCCUPANTS, dwellings)


def regular(seed: int, dwellings: int, days: range) -> Array:
    """The reference households. Days past the year's end wrap around."""
    flow = np.zeros((len(days) * DAY_MIN, dwellings), np.float32)
    for dwelling, people in enumerate(occupants(dwellings)):
        events = np.hstack([_events(seed, dwelling, person, days) for person in range(people)])
        start, minutes, litres = events.astype(int)
        change = np.zeros(len(flow) + DAY_MIN)
        np.add.at(change, start, litres)
        np.add.at(change, start + minutes, -litres)
        flow[:, dwelling] = np.minimum(change.cumsum()[: len(flow)], MAX_FLOW)
    return flow


def _events(seed: int, dwelling: int, person: int, days: range) -> Array:
    """One person's draws, as rows of start minute, length and flow."""
    day = np.array(days) % 365

    def u(slot: int, field: int) -> Array:
        return uniform(seed, dwelling, day, 32 * person + slot, field)

    prefers, hour = (uniform(seed, dwelling, _HABIT_DAY, 32 * person, field) for field in (0, 1))
    morning = (prefers < 0.55) != (u(0, 3) < 0.15)
    usual = np.where(morning, 360 + 120 * hour + 90 * (day % 7 >= 5), 1140 + 180 * hour)
    kinds: list[tuple[Array, Array, Array | int, int]] = [
        (u(0, 0) < 0.7, usual + 60 * (u(0, 1) + u(0, 2) - 1), 4 + np.floor(7 * u(1, 0)), 8),  # shower
        (u(2, 0) < 0.04, 1080 + 240 * u(2, 1), 10, 14),  # bath
    ]
    for slot in range(3, 11):
        start = np.interp(u(slot, 1), [0, 0.02, 0.27, 0.57, 0.92, 1], [0, 360, 540, 1020, 1320, 1440])
        kinds.append((u(slot, 0) < 0.5, start, 1, 4))
    midnight = np.arange(len(day)) * DAY_MIN
    return np.hstack(
        [
            np.array(np.broadcast_arrays(midnight + np.floor(start), minutes, litres))[:, happens]
            for happens, start, minutes, litres in kinds
        ]
    )


def shifted(flow: Array, hours: float, random: np.random.Generator) -> Array:
    """Each household keeps its habits, up to `hours` earlier or later."""
    shifts = np.array(random.uniform(-hours * 60, hours * 60, flow.shape[1]), int)
    return np.stack([np.roll(column, shift) for column, shift in zip(flow.T, shifts, strict=True)], axis=1)


def from_days(pool: Array, dwellings: int, days: int, random: np.random.Generator) -> Array:
    """Each dwelling lives days taken at random from a pool of (days, 1440), scaled to its occupants."""
    per_litre = pool / pool.sum(axis=1).mean()
    columns = [
        per_litre[random.integers(len(pool), size=days)].ravel() * people * LITRES_PER_PERSON_DAY
        for people in occupants(dwellings)
    ]
    return np.minimum(np.stack(columns, axis=1), MAX_FLOW).astype(np.float32)


def irregular(seed: int, dwellings: int, days: int, random: np.random.Generator) -> Array:
    """Households without habits: every day is another family's, moved by up to three hours."""
    pool = shifted(regular(seed, 30, range(28)), 3, random)[:, occupants(30) > 1]
    return from_days(pool.T.reshape(-1, DAY_MIN), dwellings, days, random)
