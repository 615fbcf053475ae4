"""Small steps of signal processing that pass over missing readings, which are NaN."""

from stoker.values import Curve, Value, known_or, maximum, minimum, missing, where, within


def clip(value: Value, low: float, high: float) -> Value:
    """A value that is NaN stays so."""
    return minimum(maximum(value, low), high)


def slot_mean(curve: Curve) -> Value:
    """For one agent, `mean` takes three times as long."""
    return curve.sum(axis=-1) / curve.shape[-1]


def low_pass(smooth: Value, reading: Value, share: float) -> tuple[Value, Value]:
    """A smoothed value moved a share of the way to a reading, and the size of that move."""
    step = known_or(share * (reading - smooth), 0.0)
    return known_or(smooth + step, reading), step


def integrate(total: Value, amount: Value, limit: float, keep: float = 1.0) -> Value:
    """A bounded integral, of which a share is kept in each tick."""
    return within(keep * total + known_or(amount, 0.0), -limit, limit)


def drift(anchor: Value, expected: Value, changed: Value) -> tuple[Value, Value]:
    """How far a model of a signal has moved since the signal's reading last changed.

    `anchor` is what the model gave then. Returns the new anchor, and the distance from it.
    """
    anchor = where(changed | missing(anchor), expected, anchor)
    return anchor, abs(expected - anchor)
