"""Heat-load forecasts on the Białogard meters (R. Wrembel, Poznań University of Technology), which are not included."""

import csv
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stoker.errors import InputError
from stoker_lab.forecasting.heat import TRAINING_SHARE, Plan, forecast_meters, summary
from stoker_lab.forecasting.meters import Meter, Sources, read_meters
from stoker_lab.studies.sweep import Options, Row, Study

YEAR, SEASON = ("2016-01-01", "2017-01-01"), ("2016-07-01", "2017-07-01")
NEW_EVERY, NEW_HOURS = 4, 14 * 24
Kind = Literal["usual", "newcomers", "oracle"]


@cache
def _meters(folder: Path, period: tuple[str, str], oracle: bool) -> list[Meter]:
    with (folder / "meters.csv").open() as file:
        usable = [row["meter"] for row in csv.DictReader(file) if row["usable_2016"] == "1"]
    since, until = (datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp() for day in period)
    files = [folder / "energy_kwh.csv.gz"]
    sources = Sources(files, columns=usable, weather=folder / "weather.csv.gz", span_s=(since, until), holidays="PL")
    return read_meters(replace(sources, outdoor_forecast="t_out_c" if oracle else None))


def run(folder: Path, period: tuple[str, str], plan: Plan, kind: Kind, seed: int) -> dict[str, Any]:
    """Among `newcomers`, every fourth meter starts two weeks before the cut, and only those are scored."""
    meters, newcomers = list(_meters(folder, period, kind == "oracle")), kind == "newcomers"
    chosen = range(0, len(meters), NEW_EVERY if newcomers else 1)
    for index in chosen if newcomers else ():
        load = meters[index].history["heat_kwh"].copy()
        load[: int(TRAINING_SHARE * len(load)) - NEW_HOURS] = np.nan
        meters[index] = replace(meters[index], history=meters[index].history | {"heat_kwh": load})
    results, fit = forecast_meters(meters, replace(plan, seed=seed))
    figures = {meters[index].name: results[index].figures() for index in chosen}
    # As someone would score it who took every zero for a measurement.
    raw = []
    for result in (results[index] for index in chosen):
        hours, load = result.days.origins[:, None] + np.arange(24), result.meter.history["heat_kwh"]
        naive = np.abs(load[hours - 24] - load[hours]).mean()
        raw += [np.nanmean(np.abs(result.forecast - load[hours])) / naive] if naive else []
    costs = {"with_zeros": float(np.median(raw)), "cpu_s": fit.cpu_s, "megabytes": fit.bytes / 1e6}
    gains = [1 - each["mae"] / each["local_mae"] for each in figures.values() if each.get("local_mae")]
    # While its history is still short: the first two weeks after the cut.
    early = [
        1
        - np.nanmean(np.abs(each.forecast - each.days.truth)[:14])
        / np.nanmean(np.abs(each.rivals["local"] - each.days.truth)[:14])
        for each in (results[index] for index in chosen)
        if "local" in each.rivals and np.isfinite(each.days.truth[:14]).any()
    ]
    shares = {"gain_pct": gains, "early_gain_pct": early}
    return summary(figures) | costs | {name: 100 * float(np.median(each)) for name, each in shares.items() if each}


def study(options: Options) -> Study:
    if not options.data:
        raise InputError("give --data: a folder with energy_kwh.csv.gz, weather.csv.gz and meters.csv")
    plan = Plan(rounds=options.rounds or Plan.rounds)
    alone, brief = replace(plan, rivals=()), replace(plan, rivals=(), rounds=options.rounds or 30)
    rows = {
        "2016": (YEAR, plan, "usual"),
        "July 2016 to June 2017": (SEASON, plan, "usual"),
        "January to March 2017": (("2017-01-01", "2017-04-01"), plan, "usual"),
        "October to December 2016": (("2016-10-01", "2017-01-01"), alone, "usual"),
        "2016: with the weather that came (oracle)": (YEAR, alone, "oracle"),
        "meters with two weeks": (SEASON, replace(plan, rivals=("local",)), "newcomers"),
        "2016: FedAvg": (YEAR, replace(alone, method="fedavg"), "usual"),
        "2016: masked": (YEAR, replace(alone, secure=True), "usual"),
    }
    for epsilon in (1, 8, 64, 1000, None):
        rows[f"ε = {epsilon or '∞'}: shared"] = YEAR, replace(brief, epsilon=epsilon, personal=False), "usual"
    for epsilon in (8, None):
        rows[f"ε = {epsilon or '∞'}: personal"] = YEAR, replace(brief, epsilon=epsilon), "usual"
    ratios = (f"{name}mae_ratio" for name in ("", "ridge_", "local_", "central_"))
    columns = (*ratios, "gain_pct", "early_gain_pct", "with_zeros", "band_coverage_pct", "cpu_s", "megabytes")
    every = [Row(name, run, (options.data, *arguments)) for name, arguments in rows.items()]
    return Study("Heat load in Białogard", every, range(1, 4), columns, digits=3, about="Measured data.")
