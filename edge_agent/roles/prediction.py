"""The forecast that a device serves, and how a release did on the last day. It does no I/O."""

from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from edge_agent.roles.history import History
from stoker.clock import DAY_S
from stoker.forecasts import Forecast, band
from stoker.forecasts.ridge import Network


def forecast_now(model: type[Forecast], history: History, network: Network, zone: tzinfo) -> dict[str, Any]:
    """The forecast, or why there is none. Its band comes from the errors at this time on earlier days."""
    origins = len(history) - round(DAY_S / model.period_s) * np.arange(band.DAYS, -1, -1)
    windows = model.windows(history.with_calendar, origins[origins > 0]) if len(history) else None
    if not windows or not (windows.usable[-1] or (windows.base[-1] == 0).all()):
        return {"why_not": f"too little of {model.signals[0].name} has been measured lately"}
    forecast, error = windows.read(network(windows.features))
    forecast = forecast.clip(model.signals[0].low)
    truth = np.where(windows.usable[:, None], windows.truth, np.nan)
    spread = band.outlook(forecast[-1], error[-1], (forecast[:-1], error[:-1], truth[:-1]))
    rows = {"values": forecast[-1], "low": spread.low.clip(model.signals[0].low), "high": spread.high}
    return {
        "signal": model.signals[0].name,
        "start": datetime.fromtimestamp(history.end_s, zone).isoformat(),
        "step_s": model.period_s,
        "peak": round(spread.peak, 3),
    } | {name: row.astype(float).round(3).tolist() for name, row in rows.items()}


def skill(model: type[Forecast], history: History, network: Network) -> float | None:
    """Over the last day: 0 for no error, and -1 for the naive forecast's."""
    origins = len(history) - model.horizon - np.arange(round(DAY_S / model.period_s))
    windows = model.windows(history.with_calendar, origins[origins > 0]) if origins[0] > 0 else None
    if not windows or not (scored := np.isfinite(windows.targets + windows.naive)).any():
        return None
    missed, naive = (
        np.abs(each - windows.truth)[scored].sum()
        for each in (windows.read(network(windows.features))[0], windows.naive)
    )
    return -float(f"{min(missed / naive, 3):.2g}") if naive else None
