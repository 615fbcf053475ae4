"""`thermal`: trains room models in four ways on the first 85 % of each home, and scores them on the rest."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans, vq

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S
from stoker.errors import InputError
from stoker.forecasts.forecast import Windows, known_mean
from stoker.forecasts.peers import thermal_constants
from stoker.forecasts.room import RoomTemperature
from stoker.policy.build import build_onnx
from stoker.policy.runtime import Runtime
from stoker.series import regular
from stoker.series.table import Reading, TimeTable, celsius
from stoker_lab.forecasting.meters import grid
from stoker_lab.forecasting.methods import Fit, Trainer

log = logging.getLogger(__name__)

TRAINING_SHARE = 0.85
LEAST_STEPS, MAX_HOMES = 96, 500
WINDOWS = 150_000  # to train on, in all
CHECKS = 24
HORIZONS_MIN = (15, 30, 60)
METHODS = ("persistence", "rc", "local", "central", "federated", "p3")


@dataclass(frozen=True)
class Home:
    name: str
    history: Arrays

    @property
    def cut(self) -> int:
        measured = np.flatnonzero(np.isfinite(self.history["room_c"]))
        return int(measured[int(TRAINING_SHARE * len(measured))])

    @property
    def past(self) -> Arrays:
        cut = self.cut
        return {name: values[:cut] for name, values in self.history.items()}


def read_homes(
    files: Sequence[Path], reading: Reading, room: str, outdoor: str, heating: str | None, step_min: int | None
) -> tuple[list[Home], int]:
    """Also returns the step: by default the shortest that every file can fill."""
    found = []
    for path in files:
        table = TimeTable(path, reading)
        around = {"outdoor_c": table.series(outdoor)} | ({"heating_c": table.series(heating)} if heating else {})
        names = [name for name in table.matching(room) if name not in {each.name for each in around.values()}]
        if not names:
            raise InputError(f"{path}: --room {room!r} matches none of {', '.join(table.names[:60])}")
        found.append((table, around, [table.series(name) for name in names]))
    rooms = [series for _, _, each in found for series in each]
    if len(rooms) > MAX_HOMES:
        raise InputError(f"--room matches more than {MAX_HOMES} columns")
    needed_s = np.median([0 if series.on_change else regular.usual_step_s(series) for series in rooms])
    # A step serves if the readings come at most a tenth further apart: 66 s for each of its minutes.
    if not (possible := [m for m in HORIZONS_MIN if 66 * m >= needed_s and step_min in (None, m)]):
        raise InputError(f"the rooms are read every {needed_s / 60:.0f} minutes; {step_min or 60} or less is needed")
    homes = []
    for table, around, each in found:
        edges, local_s = grid(table, 60 * possible[0])
        shared = {"local_s": local_s, "heating_c": np.full(len(local_s), np.nan)}
        shared |= {name: _held(regular.means(celsius(s), edges), 60 // possible[0]) for name, s in around.items()}
        for series in each:
            room_c, name = regular.means(celsius(series), edges), series.name
            room_c[~((room_c > 1) & (room_c < 50))] = np.nan  # a sensor that is out often reports 0
            if sum(other.name == name for other in rooms) > 1:
                name = f"{table.path}: {name}"
            if np.isfinite(room_c).sum() < LEAST_STEPS:
                log.warning("%s is left out: it has fewer than %d steps between 1 and 50 °C", name, LEAST_STEPS)
            else:
                homes.append(Home(name, shared | {"room_c": room_c}))
    if not homes:
        raise InputError("no room has enough values; if they are in °F, put (F) after their column's name")
    return homes, possible[0]


def _held(values: Array, steps: int) -> Array:
    """Weather often comes only once an hour."""
    for _ in range(steps - 1):
        values = np.where(np.isnan(values), np.append(np.nan, values[:-1]), values)
    return values


def clusters(constants: Array) -> Array:
    """k-means, with k at the elbow: where one cluster more no longer cuts the distances by a quarter."""
    centres, spread = kmeans(constants, 1, seed=0)
    for k in range(2, len(constants) // 4 + 1):
        more, less = kmeans(constants, k, seed=0)
        if less >= 0.75 * spread:
            break
        centres, spread = more, less
    return vq(constants, centres)[0]


def compare(homes: Sequence[Home], step_min: int, seed: int, note: Callable[[str], None]) -> dict[str, Any]:
    random, most = np.random.default_rng(seed), min(WINDOWS // len(homes), 8000)
    parts = [RoomTemperature.datasets(home.past, most, random) for home in homes]
    if not all(len(part[0].origins) for part in parts):
        name = next(home.name for home, part in zip(homes, parts, strict=True) if not len(part[0].origins))
        raise InputError(f"{name} has too many gaps to train on; try a longer --step, or leave it out")
    trainer = Trainer(RoomTemperature, parts, seed, CHECKS)
    cluster = clusters(np.array([thermal_constants(home.past) for home in homes]))
    ways: dict[str, Callable[[], Fit]] = {
        "local": lambda: trainer.local(steps=32),
        "central": lambda: trainer.central(steps=60, batches=8),
        "federated": lambda: _by_cluster(parts, cluster, seed),
        "p3": lambda: trainer.p3([home.past for home in homes], exchanges=5),
    }
    fits = {}
    for name, way in ways.items():
        note(name)
        fits[name] = way()
    errors = {}
    ahead = {str(minutes): minutes // step_min - 1 for minutes in HORIZONS_MIN if minutes >= step_min}
    for index, home in enumerate(homes):
        test = RoomTemperature.windows(home.history, np.arange(home.cut, len(home.history["room_c"])))
        test = test[test.usable]
        forecasts = {"persistence": test.naive, "rc": _rc(home.history, parts[index][0], test)}
        for name, fit in fits.items():
            forecasts[name] = test.read(Runtime(build_onnx(trainer.layout.split(fit.weights[index])))(test.features))[0]
        if np.isfinite(test.truth).any(axis=0).all():
            rmse = {name: np.sqrt(np.nanmean((each - test.truth) ** 2, axis=0)) for name, each in forecasts.items()}
            errors[home.name] = {m: {name: float(rmse[name][at]) for name in METHODS} for m, at in ahead.items()}
    if not errors:
        raise InputError("no room has an hour without gaps in the last 15 % of its values")
    medians = {m: {name: float(np.median([e[m][name] for e in errors.values()])) for name in METHODS} for m in ahead}
    return {
        "rmse_k": medians["60"],
        "rmse_k_by_minutes": medians,
        "cpu_s": {name: fit.cpu_s for name, fit in fits.items()},
        "bytes": {name: int(fit.bytes) for name, fit in fits.items()},
        "federated_to_p3_cpu": fits["federated"].cpu_s / fits["p3"].cpu_s,
        "step_min": step_min,
        "clusters": len(set(cluster)),
        "homes": {name: each["60"] for name, each in errors.items()},
    }


def _by_cluster(parts: list[tuple[Windows, Windows]], cluster: Array, seed: int) -> Fit:
    """FedAvg, with about an epoch at home in each round."""
    members = [np.flatnonzero(cluster == each) for each in np.unique(cluster)]
    steps = int(np.clip(np.mean([len(part[0].origins) for part in parts]) / RoomTemperature.batch, 8, 64))
    fits = [Trainer(RoomTemperature, [parts[i] for i in at], seed, CHECKS).fedavg(steps) for at in members]
    weights = np.vstack([fit.weights for fit in fits])[np.argsort(np.concatenate(members))]
    return Fit(weights, sum(fit.cpu_s for fit in fits), sum(fit.bytes for fit in fits), fits[0].curve)


def _rc(history: Arrays, dataset: Windows, test: Windows) -> Array:
    """Two resistances and capacities, with heating and daily gains, as a difference equation for each horizon."""
    room_c = history["room_c"]
    turns = 2 * np.pi * history["local_s"][:, None] / DAY_S * [1, 2]
    heated_k = history["heating_c"] - room_c
    drives = [np.diff(room_c, prepend=np.nan), history["outdoor_c"] - room_c, heated_k, np.roll(heated_k, 1)]
    design = np.column_stack([*drives, np.sin(turns), np.cos(turns)])
    design = np.insert(np.nan_to_num(design - known_mean(design[dataset.origins - 1], axis=0)), 0, 1, axis=1)
    forecast = test.base.copy()
    for ahead, change in enumerate((dataset.truth - dataset.base).T):
        known = np.isfinite(change)
        forecast[:, ahead] += (
            design[test.origins - 1] @ np.linalg.lstsq(design[dataset.origins - 1][known], change[known])[0]
        )
    return forecast
