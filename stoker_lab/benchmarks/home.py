"""Scores a controller on a street of homes, beside the rules, MPC and perfect foresight."""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from stoker.arrays import Array
from stoker.control.tick import Control
from stoker.plants.home.homes import LIMITS, Homes
from stoker.plants.home.world import held_out_days, made_up, with_files
from stoker.series.prices import read_prices
from stoker.series.table import Reading
from stoker.series.times import zone_named
from stoker.series.weather import read_epw
from stoker.tasks.home.limits import SLOTS, STEP_H
from stoker.tasks.home.task import HomeEnergy
from stoker_lab.benchmarks.process import Tick, by_classical
from stoker_lab.rivals.mpc import Mpc, foresee

RIVALS = ("rules", "mpc", "foresight")


@dataclass(frozen=True)
class Street:
    homes: int
    seed: int
    prices: Path | None = None
    year: int | None = None
    timezone: str | None = None
    weather: Path | None = None

    def plant(self) -> Homes:
        random, days = np.random.default_rng([self.seed, True]), held_out_days(self.seed)
        prices = (
            read_prices(self.prices, Reading(zone_named(self.timezone) if self.timezone else None))
            if self.prices
            else None
        )
        weather = read_epw(self.weather) if self.weather else None
        return Homes(self.homes, with_files(made_up(days[None], random), days, prices, self.year, weather), random)


def settle(grid_kw: Array, price: Array) -> Array:
    """Each home's bill when neighbours trade at the mid-market price, in proportion to what they want and offer.

    That price lies between what the grid asks and what it pays, so no home pays more than it would alone.
    """
    wanted, offered = grid_kw.clip(0), (-grid_kw).clip(0)
    traded = np.minimum(wanted.sum(axis=0), offered.sum(axis=0))
    local_kw = traded * (
        wanted / np.maximum(wanted.sum(axis=0), 1e-12) - offered / np.maximum(offered.sum(axis=0), 1e-12)
    )
    return LIMITS.bill(grid_kw - local_kw, price) + STEP_H * local_kw * (price + (LIMITS.buy_fee - LIMITS.sell_fee) / 2)


def _figures(plant: Homes, grid_kw: Array, room_c: Array) -> dict[str, Any]:
    """For a home and a day."""
    h, room_c = plant.home, np.where(plant.home.heat_pump_max_kw[:, None] > 0, room_c, np.nan)
    bill = LIMITS.bill(grid_kw, h.price).mean()
    return {
        "cost": float(SLOTS * LIMITS.cost(grid_kw, h.price, h.limit_kw, room_c).mean()),
        "bill": float(SLOTS * bill),
        "cold_k_h": float(24 * np.fmax(LIMITS.comfort_low_c - room_c, 0).mean()),
        "peak_kw": float(grid_kw.reshape(len(grid_kw), -1, SLOTS).max(axis=2).mean()),
        "over_limit_kwh": float(24 * np.fmax(grid_kw - h.limit_kw, 0).mean()),
        "trading_gain": float(SLOTS * (bill - settle(grid_kw, h.price).mean())),
        "unsafe_commands": plant.unsafe_commands,
    }


def live(plant: Homes, tick: Tick) -> dict[str, Any]:
    control, records, spent_s = Control(HomeEnergy(plant.agents)), [], 0.0
    readings = plant.readings()
    while plant.steps_left:
        began_s = time.process_time()
        commands, _ = tick(control, readings, plant.now)
        spent_s += time.process_time() - began_s
        plant.step(commands)
        readings = plant.readings()
        records.append((readings["grid_kw"], plant.room_c))
    grid_kw, room_c = np.transpose(records, (1, 2, 0))
    return _figures(plant, grid_kw, room_c) | {"decision_ms": 1000 * spent_s / grid_kw.size}


@contextmanager
def _quiet() -> Iterator[None]:
    """HiGHS prints now and then, from C, whatever it is told. Standard output is for results."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)


@cache
def rivals(street: Street) -> dict[str, dict[str, Any]]:
    plant = street.plant()
    mpc = Mpc(plant)
    with _quiet():
        plans = [foresee(plant, index) for index in range(plant.agents)]
        figures = live(plant, mpc) | {"decision_ms": 1000 * float(np.mean(mpc.solves_s))}  # a plan is a decision
    bound = _figures(plant, np.array([p["bought"] - p["sold"] for p in plans]), np.array([p["room_c"] for p in plans]))
    bound["unsafe_commands"] = 0  # a plan gives no commands
    return {"rules": live(street.plant(), by_classical), "mpc": figures, "foresight": bound}


def score_homes(street: Street, controller: Tick | str) -> dict[str, Any]:
    """`score` is the share of MPC's gain over the rules, in percent."""
    others = rivals(street)
    own = others[controller] if isinstance(controller, str) else live(street.plant(), controller)
    gain = others["rules"]["cost"] - others["mpc"]["cost"]
    score = 100 * (others["rules"]["cost"] - own["cost"]) / gain if gain > 1e-6 else None
    return {"score": score} | own | {f"{name}_{key}": v for name, each in others.items() for key, v in each.items()}
