"""`forecast`: trains on the first 70 % of the period, and forecasts each later day from its midnight."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from stoker.arrays import Array
from stoker.clock import DAY_S
from stoker.errors import InputError
from stoker.forecasts.band import outlook
from stoker.forecasts.forecast import Windows
from stoker.forecasts.heat_load import HeatLoad
from stoker.forecasts.ridge import Network, Ridge
from stoker.policy.build import build_onnx
from stoker.policy.runtime import Runtime
from stoker_lab.forecasting.meters import Meter
from stoker_lab.forecasting.methods import CHECK_EVERY, Fit, Privacy, Trainer

Method = Literal["fedadam", "fedavg", "local", "central"]
TRAINING_SHARE = 0.7
WINDOWS = 150_000  # to train on, in all


@dataclass(frozen=True)
class Plan:
    method: Method = "fedadam"
    rounds: int = 150
    seed: int = 101
    personal: bool = True
    privacy: Privacy = field(default_factory=Privacy)
    rivals: tuple[Method, ...] = ("local", "central")
    model: type[HeatLoad] = HeatLoad  # a subclass may have other layer widths

    def __post_init__(self) -> None:
        if (self.privacy.secure or self.privacy.epsilon) and not self.method.startswith("fed"):
            raise InputError(f"--secure and --epsilon protect deltas, and {self.method} training sends none")


@dataclass
class Result:
    """One meter's test days."""

    meter: Meter
    days: Windows
    forecast: Array
    low: Array
    high: Array
    peak: Array
    rivals: dict[str, Array] = field(default_factory=dict)

    def figures(self) -> dict[str, Any]:
        """All methods are scored on the same hours: those measured both then and a day before."""
        truth, scored = self.days.truth, np.isfinite(self.days.truth + self.days.naive + self.forecast)
        forecasts = {"": self.forecast, "naive_": self.days.naive} | {f"{k}_": v for k, v in self.rivals.items()}
        whole = scored.all(axis=1)
        loads = self.meter.history["heat_kwh"]
        values = {f"{name}mae": np.abs(each - truth)[scored] for name, each in forecasts.items()} | {
            "band_coverage_pct": 100.0 * ((truth >= self.low) & (truth <= self.high))[scored],
            "daily_peak_kw": self.peak[whole],
            "peak_mae": np.abs(self.peak - truth.max(axis=1))[whole],
        }
        # What was needed in all but one hour in a thousand, or what a forecast gave one chance in twenty.
        needs = [np.nanquantile(loads, 0.999), *self.high[scored]] if np.isfinite(loads).any() else []
        return {name: float(each.mean()) if len(each) else None for name, each in values.items()} | {
            "capacity_kw": float(max(needs)) if needs else None,
            "scored_hours": int(scored.sum()),
        }


def forecast_meters(
    meters: Sequence[Meter], plan: Plan, note: Callable[[str], None] = lambda _: None
) -> tuple[list[Result], Fit]:
    """Nobody trains on anything after the cut. A file that ends before it gets its own pass and an earlier cut."""
    results: dict[str, Result] = {}
    fits, waiting = [], list(meters)
    while waiting:
        first_s, last_s = min(m.utc_s[0] for m in waiting), max(m.utc_s[-1] for m in waiting)
        cut_s = first_s + TRAINING_SHARE * (last_s - first_s)
        tested = [meter for meter in waiting if meter.utc_s[-1] >= cut_s]
        waiting = [meter for meter in waiting if meter.utc_s[-1] < cut_s]
        found, fit = forecast_from(meters, {meter.name for meter in tested}, cut_s, plan, note)
        results |= {result.meter.name: result for result in found}
        fits.append(fit)
    return [results[meter.name] for meter in meters], fits[0]


def forecast_from(
    meters: Sequence[Meter], tested: set[str], cut_s: float, plan: Plan, note: Callable[[str], None] = lambda _: None
) -> tuple[list[Result], Fit]:
    cuts = [int(np.searchsorted(meter.utc_s, cut_s)) for meter in meters]
    random, most = np.random.default_rng(plan.seed), min(max(WINDOWS // len(meters), 200), 8000)
    parts = [HeatLoad.datasets(meter.until(max(cut, 1)), most, random) for meter, cut in zip(meters, cuts, strict=True)]
    if not any(len(part[0].origins) for part in parts):
        raise InputError("no meter has enough hourly values, other than zeros, to train on; a week or more is needed")
    fits: dict[str, Fit] = {}
    trainer = Trainer(plan.model, parts, plan.seed, math.ceil(plan.rounds / CHECK_EVERY), plan.personal)
    for method in dict.fromkeys((plan.method, *plan.rivals)):
        note(method)
        if method == "local":
            fits[method] = trainer.local(steps=10)
        elif method == "central":
            fits[method] = trainer.central(steps=100, batches=8)
        else:
            fits[method] = trainer.fleet(plan.rounds, method == "fedadam", plan.privacy)
    results = []
    for index, (meter, cut) in enumerate(zip(meters, cuts, strict=True)):
        if meter.name in tested:
            midnights = np.flatnonzero(meter.history["local_s"] % DAY_S == 0)
            days = HeatLoad.windows(meter.history, midnights[midnights >= max(cut, 1)])
            ridge, held_out, models = Ridge.fit(*parts[index]), parts[index][1], dict[str, Network]()
            for name, fit in fits.items():
                network = Runtime(build_onnx(trainer.layout.split(fit.weights[index])))
                models[name] = ridge.blended(network, ridge.share_beside(network, held_out) if plan.personal else 0.0)
            results.append(_with_bands(meter, days, held_out, models[plan.method]))
            outputs = {"ridge": ridge} | {name: models[name] for name in plan.rivals}
            results[-1].rivals = {name: days.read(model(days.features))[0].clip(0) for name, model in outputs.items()}
    return results, fits[plan.method]


def _with_bands(meter: Meter, days: Windows, held_out: Windows, model: Network) -> Result:
    """Validation days set the first bands. Each test day then joins them, once it is over."""
    (forecast, error), (before, before_error) = (part.read(model(part.features)) for part in (days, held_out))
    forecast = forecast.clip(0)
    # Yesterday as it was known at midnight: a later hour can still cast doubt on its zeros.
    yesterday = np.where((np.diff(days.origins) == 24)[:, None] & days.usable[:-1, None], days.naive[1:], np.nan)
    record = [
        np.vstack(pair) for pair in ((before.clip(0), forecast), (before_error, error), (held_out.truth, yesterday))
    ]
    outlooks = [
        outlook(forecast[day], error[day], (record[0][:known], record[1][:known], record[2][:known]))
        for day, known in enumerate(len(before) + np.arange(len(forecast)))
    ]
    low, high = (np.reshape([getattr(each, edge) for each in outlooks], forecast.shape) for edge in ("low", "high"))
    return Result(meter, days, forecast, low.clip(0), high, np.array([each.peak for each in outlooks]))


def summary(figures: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Medians over meters of each error as a share of same-hour-yesterday's."""
    scored = [meter for meter in figures.values() if meter["naive_mae"]]
    names = [name for name in ("mae", "ridge_mae", "local_mae", "central_mae") if scored and name in scored[0]]
    ratios = {f"{name}_ratio": float(np.median([m[name] / m["naive_mae"] for m in scored])) for name in names}
    hours = [meter["scored_hours"] for meter in scored]
    coverage = float(np.average([meter["band_coverage_pct"] for meter in scored], weights=hours)) if scored else None
    return {"meters_scored": len(scored)} | ratios | {"band_coverage_pct": coverage}
