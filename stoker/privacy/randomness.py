"""Noise from the system's entropy, since the draws of numpy's generators can be predicted from earlier ones."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from stoker.arrays import Array


def standard_normal(count: int, entropy: Callable[[int], bytes]) -> Array:
    uniform = ((np.frombuffer(entropy(8 * count), "<u8") >> 12) + 0.5) / 2**52
    return np.fromiter(map(NormalDist().inv_cdf, uniform.tolist()), float, count)
