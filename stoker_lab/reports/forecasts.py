"""The reports of `forecast` and `thermal`."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stoker.series.text import spreadsheet_safe
from stoker_lab.forecasting.heat import Result
from stoker_lab.forecasting.methods import Fit
from stoker_lab.forecasting.rooms import METHODS
from stoker_lab.reports.page import BLUE, GREY, ORANGE, Report

PLOTTED = 120  # meters
HOURS = [f"h{hour}" for hour in range(1, 25)]


def write_forecasts(results: Sequence[Result], out: Path) -> None:
    """`forecasts.csv`, and `bands.csv` with the same rows. An hour that cannot be forecast is empty."""
    out.mkdir(parents=True, exist_ok=True)
    edges = [f"{edge}_{hour}" for edge in ("low", "high") for hour in HOURS]
    for name, header in (("forecasts.csv", HOURS), ("bands.csv", ["peak", *edges])):
        with (out / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["meter", "start", *header])
            for each in results:
                table = each.forecast if header is HOURS else np.column_stack([each.peak, each.low, each.high])
                for origin, values in zip(each.days.origins, table, strict=True):
                    labels = map(spreadsheet_safe, (each.meter.name, each.meter.stamp(origin)))
                    writer.writerow([*labels, *("" if np.isnan(value) else f"{value:.6g}" for value in values)])


def write_heat_report(results: Sequence[Result], figures: dict[str, Any], fit: Fit, out: Path) -> Path:
    report = Report(
        "Heat-load forecasts",
        "Each day is forecast from its midnight, with nothing later than that. Errors are in the meter's own unit "
        "for an hour; a ratio is the median over meters of the error divided by that of the same hour yesterday.",
    )
    if figures.get("oracle"):
        report.text("These are oracle results: the weather forecast is the weather that was measured later.")
    report.table(("Figure", "Value"), [item for item in figures.items() if not isinstance(item[1], dict | list)])
    about = "On days that were not trained on, as a share of the untrained network's. The dot is the model kept."
    with report.plot("The error while training", about, height=2.2) as (ax,):
        ax.plot(fit.curve, color=BLUE)
        ax.plot(np.argmin(fit.curve), min(fit.curve), "o", color=ORANGE)
        ax.set(xlabel="check")
    report.heading("Meters")
    columns = list(next(iter(figures["meters"].values())))
    rows = [[name, *("–" if v is None else v for v in each.values())] for name, each in figures["meters"].items()]
    report.table(["meter", *(column.replace("_pct", " %").replace("_", " ") for column in columns)], rows)
    shown = [each for each in results if len(each.forecast)][:PLOTTED]
    about = "Grey is what was measured, and blue the forecast. Nine hours in ten should lie in its band."
    with report.plot("Each meter's last week", about, len(shown), columns=2, height=1.5, even=True) as axes:
        for ax, each in zip(axes, shown, strict=True):
            _plot_week(ax, each)
    return report.save(out)


def _plot_week(ax: Any, result: Result) -> None:
    end = max(np.flatnonzero(np.isfinite(result.days.truth).any(axis=1)), default=len(result.forecast) - 1) + 1
    week = slice(max(end - 7, 0), end)
    days = np.arange(result.forecast[week].size) / 24
    ax.fill_between(days, result.low[week].ravel(), result.high[week].ravel(), color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(days, result.days.truth[week].ravel(), color=GREY, linewidth=0.9)
    ax.plot(days, result.forecast[week].ravel(), color=BLUE, linewidth=0.9)
    ax.set(xticks=[], ylim=(0, None))
    ax.locator_params("y", nbins=2)
    ax.set_title(f"{result.meter.name[:40]}, from {result.meter.stamp(result.days.origins[week][0])[:10]}", size=8, y=1)


def write_room_report(result: dict[str, Any], out: Path) -> Path:
    report = Report(
        "Room-temperature forecasts",
        f"RMSE in kelvin on the last 15 % of each home, at steps of {result['step_min']} minutes, as medians over "
        "homes. CPU time is for all homes together, on this machine.",
    )
    report.table(*room_table(result))
    about = "Each dot is a home. Its error is a share of that of assuming no change, so lower is better."
    with report.plot("The error an hour ahead", about) as (ax,):
        for place, name in enumerate(METHODS[1:]):
            shares = [home[name] / home["persistence"] for home in result["homes"].values() if home["persistence"]]
            ax.plot(place + np.linspace(-0.15, 0.15, len(shares)), shares, ".", color=BLUE)
        ax.axhline(1, color=GREY)
        ax.set_xticks(range(len(METHODS) - 1), METHODS[1:])
    report.heading("Homes")
    report.table(["home", *METHODS], [[name, *each.values()] for name, each in result["homes"].items()])
    return report.save(out)


def room_table(result: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    horizons = result["rmse_k_by_minutes"]
    rows = [[name, *(f"{each[name]:.3f}" for each in horizons.values()), "", ""] for name in METHODS]
    for row in rows:
        if row[0] in result["cpu_s"]:
            row[-2:] = f"{result['cpu_s'][row[0]]:.1f}", f"{result['bytes'][row[0]] / 1e6:.1f}"
    return ["method", *(f"{minutes} min" for minutes in horizons), "CPU s", "MB"], rows
