"""Finds the two-sensor thermostat that acts most like the controller in some flats' logs."""

from collections.abc import Sequence

import numpy as np

from stoker.arrays import Array
from stoker.plants.heating.rules import Thermostat
from stoker.tasks.tank.limits import ACCEPT, ASK, OFF
from stoker.twins.heating.log import FlatLog

LEVELS_C = np.arange(0, 100.1, 0.25)


def fit_thermostat(logs: Sequence[FlatLog]) -> tuple[Thermostat, float] | None:
    """With the share of the log's starts and ends of requests that it explains. None if no command was logged."""
    top_c, lower_c = np.vstack([log.sensors_c[1:, :2] for log in logs]).T
    before, charge = (np.concatenate([log.charge[part] for log in logs]) for part in (slice(-1), slice(1, None)))
    known = np.isin(before, (OFF, ASK, ACCEPT)) & np.isin(charge, (OFF, ASK, ACCEPT)) & np.isfinite(top_c + lower_c)
    if not (known & (charge == ASK)).any():
        return None
    asks, accepts = charge == ASK, charge == ACCEPT
    ask_below_c, wrong_starts = _level(top_c, asks, known & (before != ASK))
    ask_until_c, wrong_ends = _level(top_c, asks, known & (before == ASK))
    accept_below_c, _ = _level(lower_c, accepts, known & ~asks & (before == OFF))
    accept_until_c, _ = _level(lower_c, accepts, known & ~asks & (before == ACCEPT))
    switches = int(np.count_nonzero(known & (asks != (before == ASK))))
    thermostat = Thermostat(
        ask_below_c, max(ask_until_c, ask_below_c), accept_below_c, max(accept_until_c, accept_below_c)
    )
    return thermostat, 1 - (wrong_starts + wrong_ends) / max(switches, 1)


def _level(reading_c: Array, on: Array, ticks: Array) -> tuple[float, int]:
    """The level below which it is on in these ticks, and how often that is wrong. If it is never off, that is any."""
    on_c, off_c = np.sort(reading_c[ticks & on]), np.sort(reading_c[ticks & ~on])
    wrong = len(on_c) - np.searchsorted(on_c, LEVELS_C) + np.searchsorted(off_c, LEVELS_C)
    best_c = LEVELS_C[wrong == wrong.min()]
    return float(np.median(best_c)) if len(off_c) else float(LEVELS_C[-1]), int(wrong.min())
