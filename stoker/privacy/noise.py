"""Differential privacy on the device: each delta gets Gaussian noise, until the budget is spent.

Gaussian mechanisms compose by adding 1/σ², with σ in units of the delta's largest norm. So that sum is the whole
ledger, and `dp-accounting` turns it into an exact ε. That library loads scipy, so only the learner process imports it.
"""

import os
from collections.abc import Callable
from functools import cache
from statistics import NormalDist

import numpy as np

from stoker.arrays import Array


@cache
def allowance(epsilon: float, delta: float) -> float:
    """The value of the ledger at which the budget (ε, δ) is used up."""
    from dp_accounting import get_sigma_gaussian

    return float(get_sigma_gaussian(epsilon, delta) ** -2)


def epsilon_of(ledger: float, delta: float) -> float:
    from dp_accounting import get_epsilon_gaussian

    return float(get_epsilon_gaussian(ledger**-0.5, delta)) if ledger else 0.0


def standard_normal(count: int, entropy: Callable[[int], bytes]) -> Array:
    """From the system's entropy, since the draws of numpy's generators can be predicted from earlier ones."""
    uniform = ((np.frombuffer(entropy(8 * count), "<u8") >> 12) + 0.5) / 2**52
    return np.fromiter(map(NormalDist().inv_cdf, uniform.tolist()), float, count)


def add_noise(delta: Array, clip: float, cost: float, entropy: Callable[[int], bytes] = os.urandom) -> Array:
    """Clip a delta, and add as much noise as makes sending it add `cost` to the ledger."""
    clipped = delta * min(1, clip / max(float(np.linalg.norm(delta)), 1e-30))
    return (np.nan_to_num(clipped) + clip * cost**-0.5 * standard_normal(len(delta), entropy)).astype(np.float32)
