"""A forecast's 90 % band and its peak, set from how the same model erred on earlier days (conformal prediction)."""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array

DAYS = 28
LEAST_ERRORS = 48
_QUANTILES = (0.04, 0.96)  # a little wide, since tomorrow is never quite like the past month
_UNTRIED = (-2.5, 2.5)  # usual errors; about 90 % of a Laplace distribution


@dataclass(frozen=True)
class Outlook:
    low: Array
    high: Array
    peak: float


def outlook(forecast: Array, error: Array, earlier: tuple[Array, Array, Array]) -> Outlook:
    """`error` is the network's guess of its own. `earlier` has past forecasts, their guesses, and what was measured."""
    rows = np.flatnonzero(np.isfinite(earlier[2] - earlier[0]).any(axis=1))[-DAYS:]
    forecasts, errors, truth = (array[rows] for array in earlier)
    misses = ((truth - forecasts) / errors)[np.isfinite(truth - forecasts)]
    below, above = np.quantile(misses, _QUANTILES) if len(misses) >= LEAST_ERRORS else _UNTRIED
    # The highest of 24 likely values is less than the likely highest.
    whole = np.isfinite(truth).all(axis=1) & (forecasts.max(axis=1) > 0)
    lift = np.median(truth[whole].max(axis=1) / forecasts[whole].max(axis=1)) if whole.any() else 1.0
    return Outlook(forecast + min(below, 0) * error, forecast + max(above, 0) * error, float(lift * forecast.max()))
