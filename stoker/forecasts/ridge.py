"""A ridge regression on a forecast's own features: the baseline, which a network gives way to if it does worse."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array
from stoker.forecasts.forecast import LARGEST_TARGET, Windows, known_mean

PENALTIES, USUAL_PENALTY = (0.1, 1.0, 10.0, 100.0, 1e3, 1e4), 100.0
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
LEAST_TO_JUDGE = 5  # validation windows; with fewer, a model wins by luck
CONSTANT = 3.0  # a feature of this size is hardly shrunk

Network = Callable[[Array], Array]  # from features to what `Windows.read` takes


@dataclass(frozen=True)
class Ridge:
    slopes: Array

    @classmethod
    def fit(cls, dataset: Windows, held_out: Windows) -> "Ridge":
        """With the penalty that does best on the validation days."""
        whole = np.isfinite(dataset.targets).all(axis=1)
        weight = np.sqrt(dataset.scale[whole] / max(dataset.scale[whole].sum(), 1e-30) * whole.sum())[:, None]
        x = _with_constant(dataset.features[whole]) * weight
        y = dataset.targets[whole].clip(-LARGEST_TARGET, LARGEST_TARGET) * weight
        gram, moments = x.T @ x, x.T @ y
        penalties = PENALTIES if len(held_out.origins) else (USUAL_PENALTY,)
        fits = [cls(np.linalg.solve(gram + penalty * np.eye(len(gram)), moments)) for penalty in penalties]
        return min(fits, key=lambda fit: _error(fit, held_out))

    def __call__(self, features: Array) -> Array:
        """It has no estimate of its error. One from before its model gained features reads only the first."""
        change = _with_constant(features)[:, : len(self.slopes)] @ self.slopes
        return np.hstack([change, np.zeros_like(change)])

    def share_beside(self, network: Network, held_out: Windows) -> float:
        """Its share of the mean with a network, as validation days favour it. At 1 the network has given way."""
        if len(held_out.origins) < LEAST_TO_JUDGE:
            return 0.0
        return min(SHARES, key=lambda share: _error(self.blended(network, share), held_out))

    def blended(self, network: Network, share: float) -> Network:
        def outputs(features: Array) -> Array:
            change, log_error = np.hsplit(network(features), 2)
            return np.hstack([change + share * (self(features)[:, : change.shape[1]] - change), log_error])

        return outputs


def _with_constant(features: Array) -> Array:
    return np.insert(features, 0, CONSTANT, axis=1)


def _error(model: Network, held_out: Windows) -> float:
    forecast = held_out.read(model(held_out.features))[0].clip(0)
    return float(known_mean(np.abs(forecast - held_out.truth).ravel()))
