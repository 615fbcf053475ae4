"""What an actor's outputs mean. With a mask they are logits; without one, the means and log spreads of a Gaussian."""

import math
from collections.abc import Callable

import numpy as np

from stoker.arrays import Array

# An output of 0 gives LOG_SPREAD. Below the least spread, a learning step of the usual size changes a policy too much.
# Above the most, the commands saturate, and the best action under noise is no longer the best without it.
LOG_SPREAD, LEAST_LOG_SPREAD, MOST_LOG_SPREAD = math.log(0.25), math.log(0.1), math.log(0.3)


def log_softmax(logits: Array, mask: Array) -> Array:
    """Forbidden choices get a finite, very low value, so that differences stay finite."""
    logits = np.where(mask, logits, -1e9)
    logits = logits - logits.max(axis=-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))


def _gaussian(outputs: Array) -> tuple[Array, Array]:
    half = outputs.shape[-1] // 2
    log_spread = np.minimum(np.maximum(outputs[..., half:] + LOG_SPREAD, LEAST_LOG_SPREAD), MOST_LOG_SPREAD)
    return outputs[..., :half], log_spread


def best(outputs: Array, mask: Array | None) -> Array:
    return outputs[..., : outputs.shape[-1] // 2] if mask is None else np.where(mask, outputs, -np.inf).argmax(axis=-1)


def sample(outputs: Array, mask: Array | None, random: "np.random.Generator", narrowing: Array | float = 1.0) -> Array:
    if mask is not None:
        return best(outputs + random.gumbel(size=outputs.shape), mask)
    mean, log_spread = _gaussian(outputs)
    return mean + narrowing * np.exp(log_spread) * random.standard_normal(mean.shape, np.float32)


def kl_from(others: Array, mask: Array | None) -> Callable[[Array], float]:
    """The mean of KL(outputs ‖ others), as a function of the outputs."""
    if mask is None:
        other_mean, other_log_spread = _gaussian(others)
        other_variance = np.exp(2 * other_log_spread)
    else:
        other_log_probs = log_softmax(others, mask)

    def kl(outputs: Array) -> float:
        if mask is None:
            mean, log_spread = _gaussian(outputs)
            squares = (np.exp(2 * log_spread) + (mean - other_mean).astype(float) ** 2) / other_variance
            terms = other_log_spread - log_spread + (squares - 1) / 2
        else:
            log_probs = log_softmax(outputs, mask)
            terms = np.exp(log_probs) * (log_probs - other_log_probs)
        return max(float(terms.sum()) / len(terms), 0.0)

    return kl
