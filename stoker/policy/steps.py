"""A candidate as a step from the one before it, which is a small fraction of a whole release."""

import numpy as np

from stoker.arrays import Arrays
from stoker.policy.network import Layout
from stoker.wire import codec

LEVELS = 31  # the rounding is then about 1 % of the largest change, and far below the noise in any delta


def step_towards(before: Arrays, wanted: Arrays) -> bytes:
    """It is rounded. So the coordinator releases the weights that it leads to, and not quite `wanted`."""
    layout = Layout(before)
    change = layout.flatten(wanted) - layout.flatten(before)
    return codec.encode(change, np.count_nonzero(change) / layout.size, LEVELS)


def after_step(before: Arrays, step: bytes) -> Arrays:
    """One float32 product and one sum for each weight, so every machine gets the same bits."""
    layout = Layout(before)
    return layout.split(layout.flatten(before) + codec.decode(step, layout.size))
