"""A forecast's 90 % band and its peak, set from how the same model erred on earlier days (conformal prediction)."""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array

DAYS = 28
LEAST_ERRORS = 48
_QUANTILES = (0.04, 0.96)  # a little wide, since tomorrow is never quite like the past month
_DEFAULT_BAND = (-2.5, 2.5)  # in estimated errors, until enough are measured; about 90 % of a Laplace distribution


@dataclass(frozen=True)
class Band:
    low: Array
    high: Array
    peak: float


def outlook(forecast: Array, error: Array, earlier: tuple[Array, Array, Array]) -> Band:
    """`error` is the error that the network expects. `earlier` has past forecasts, expected errors and true values."""
    rows = np.flatnonzero(np.isfinite(earlier[2] - earlier[0]).any(axis=1))[-DAYS:]
    forecasts, errors, truth = (array[rows] for array in earlier)
    misses = ((truth - forecasts) / errors)[np.isfinite(truth - forecasts)]
    below, above = np.quantile(misses, _QUANTILES) if len(misses) >= LEAST_ERRORS else _DEFAULT_BAND
    # A forecast is smoother than reality, so scale its peak by how far real peaks have exceeded forecast ones.
    whole = np.isfinite(truth).all(axis=1) & (forecasts.max(axis=1) > 0)
    lift = np.median(truth[whole].max(axis=1) / forecasts[whole].max(axis=1)) if whole.any() else 1.0
    return Band(forecast + min(below, 0) * error, forecast + max(above, 0) * error, float(lift * forecast.max()))
