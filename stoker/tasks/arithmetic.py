"""Small steps of signal processing that pass over missing readings, which are NaN."""

import numpy as np

from stoker.arrays import Array


def within(values: Array, low: Array | float, high: Array | float) -> Array:
    """Clips, ignoring a bound that is NaN. A value that is NaN gives the lower bound."""
    return np.fmin(np.fmax(values, low), high)


def known_or(values: Array, others: Array | float) -> Array:
    return np.where(np.isnan(values), others, values)


def row_means(values: Array) -> Array:
    """Over the last axis. For one agent, `mean` takes three times as long."""
    return values.sum(axis=-1) / values.shape[-1]


def low_pass(smooth: Array, reading: Array, share: float) -> tuple[Array, Array]:
    """A smoothed value moved a share of the way to a reading, and the size of that move."""
    step = known_or(share * (reading - smooth), 0.0)
    return np.where(np.isnan(smooth), reading, smooth + step), step


def integrate(total: Array, amount: Array, limit: float, keep: float = 1.0) -> Array:
    """A bounded integral, of which a share is kept in each tick."""
    return within(keep * total + known_or(amount, 0.0), -limit, limit)


def drift(anchor: Array, expected: Array, changed: Array) -> tuple[Array, Array]:
    """How far a model of a signal has moved since the signal's reading last changed.

    `anchor` is what the model gave then. Returns the new anchor, and the distance from it.
    """
    anchor = np.where(changed | np.isnan(anchor), expected, anchor)
    return anchor, np.abs(expected - anchor)
