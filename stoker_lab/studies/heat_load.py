"""Heat-load forecasts on the Białogard meters (R. Wrembel, Poznań University of Technology), which are not included."""

import csv
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stoker.errors import InputError
from stoker.forecasts.heat_load import HeatLoad
from stoker_lab.forecasting.heat import TRAINING_SHARE, Plan, forecast_from, forecast_meters, summary
from stoker_lab.forecasting.meters import Meter, Sources, read_meters
from stoker_lab.forecasting.methods import Privacy
from stoker_lab.studies.sweep import Options, Row, Study

YEAR, SEASON = ("2016-01-01", "2017-01-01"), ("2016-07-01", "2017-07-01")
NEW_EVERY, NEW_HOURS = 4, 14 * 24
Kind = Literal["usual", "newcomers", "oracle"]


class SmallHeatLoad(HeatLoad):
    """A tenth of the weights, and so a tenth of the noise's variance."""

    hidden = (8,)


NOISE_CASES = (  # the model, the devices, whether noise is shared, and `clip`
    (SmallHeatLoad, 25, True, 0.8),
    (SmallHeatLoad, 50, True, 1.5),
    (SmallHeatLoad, 101, True, 2.5),
    (SmallHeatLoad, 101, False, 0.8),
    (SmallHeatLoad, 404, True, 5.0),
    (HeatLoad, 101, True, 0.2),
    (HeatLoad, 404, True, 0.6),
    (HeatLoad, 404, False, 0.2),
    (HeatLoad, 1010, True, 1.0),
)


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


def run_in_noise(folder: Path, plan: Plan, devices: int, seed: int) -> dict[str, Any]:
    """What the shared network gains over an untrained one. A fleet beyond the real meters repeats them."""
    real = _meters(folder, YEAR, oracle=False)
    order = np.random.default_rng(seed).permutation(len(real))
    meters = [replace(real[order[index % len(real)]], name=str(index)) for index in range(devices)]
    cut_s = float(np.interp(TRAINING_SHARE, (0, 1), real[0].utc_s[[0, -1]]))
    results, _ = forecast_from(meters, {meter.name for meter in meters[: len(real)]}, cut_s, replace(plan, seed=seed))
    figures = {each.meter.name: each.figures() for each in results}
    untrained = [replace(each, forecast=each.days.base.clip(0)).figures()["mae"] for each in results]
    gains = [1 - each["mae"] / before for each, before in zip(figures.values(), untrained, strict=True) if before]
    return {"mae_ratio": summary(figures)["mae_ratio"], "gain_pct": 100 * float(np.median(gains))}


def _noise_rows(folder: Path, rounds: int) -> list[Row]:
    """`clip` is scaled from trials on January to May 2016: a fleet with less noise can take longer steps."""
    rows = []
    for model, devices, shared, clip in NOISE_CASES:
        privacy = Privacy(secure=True, epsilon=8, shared_noise=shared, clip=clip)
        plan = Plan("fedavg", rounds, personal=False, privacy=privacy, rivals=(), model=model)
        name = f"ε = 8, {'shared' if shared else 'own'} noise: {devices} meters, layers {model.hidden}"
        rows.append(Row(name, run_in_noise, (folder, plan, devices)))
    return rows


def study(options: Options) -> Study:
    if not options.data:
        raise InputError("give --data: a folder with energy_kwh.csv.gz, weather.csv.gz and meters.csv")
    plan = Plan(rounds=options.rounds or Plan.rounds)
    alone = replace(plan, rivals=())
    rows = {
        "2016": (YEAR, plan, "usual"),
        "July 2016 to June 2017": (SEASON, plan, "usual"),
        "October to December 2016": (("2016-10-01", "2017-01-01"), alone, "usual"),
        "December 2016 to February 2017": (("2016-12-01", "2017-03-01"), alone, "usual"),
        "January to March 2017": (("2017-01-01", "2017-04-01"), alone, "usual"),
        "2016: with the weather that came (oracle)": (YEAR, alone, "oracle"),
        "meters with two weeks": (SEASON, replace(plan, rivals=("local",)), "newcomers"),
        "2016: FedAvg": (YEAR, replace(alone, method="fedavg"), "usual"),
        "2016: masked": (YEAR, replace(alone, privacy=Privacy(secure=True)), "usual"),
    }
    ratios = (f"{name}mae_ratio" for name in ("", "ridge_", "local_", "central_"))
    columns = (*ratios, "gain_pct", "early_gain_pct", "with_zeros", "band_coverage_pct", "cpu_s", "megabytes")
    every = [Row(name, run, (options.data, *arguments)) for name, arguments in rows.items()]
    every += _noise_rows(options.data, options.rounds or 15)
    return Study("Heat load in Białogard", every, range(1, 4), columns, digits=3, about="Measured data.")
