"""Differential privacy on the device: each delta gets Gaussian noise, until the budget is spent.

Gaussian mechanisms compose by adding 1/σ², with σ in units of the delta's largest norm. So that sum is the whole
ledger, and the library turns it into an exact ε. This module loads scipy, and so runs only in the learner.
"""

import os
from collections.abc import Callable
from functools import cache

import numpy as np
from dp_accounting import get_epsilon_gaussian, get_sigma_gaussian

from stoker.arrays import Array
from stoker.privacy.randomness import standard_normal


@cache
def allowance(epsilon: float, delta: float) -> float:
    """The value of the ledger at which the budget (ε, δ) is used up."""
    return float(get_sigma_gaussian(epsilon, delta) ** -2)


def epsilon_of(ledger: float, delta: float) -> float:
    return float(get_epsilon_gaussian(ledger**-0.5, delta)) if ledger else 0.0


def add_noise(delta: Array, clip: float, cost: float, entropy: Callable[[int], bytes] = os.urandom) -> Array:
    """Clip a delta, and add as much noise as makes sending it add `cost` to the ledger."""
    delta = np.nan_to_num(delta, posinf=0, neginf=0)  # with a norm of NaN, nothing would be clipped
    clipped = delta * min(1, clip / max(float(np.linalg.norm(delta)), 1e-30))
    return (clipped + clip * cost**-0.5 * standard_normal(len(delta), entropy)).astype(np.float32)
