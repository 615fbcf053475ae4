"""Runs the plant's tank model along a flat's log, and finds the draws and valve positions that the log lacks.

After each tick the model's layers are pulled towards the sensors, so that one bad tick does not spoil the next hours.
"""

import numba
import numpy as np

from stoker.arrays import Array
from stoker.plants.heating.physics import sensor_c, tank_minute
from stoker.plants.heating.plant import STEP_MIN
from stoker.tasks.tank.limits import ACCEPT

TAP_L_MIN = 8.0  # a draw is taken to run at about this rate
PULL = 0.5
SETTLING_TICKS = 12  # after a gap, the hidden layers are only guessed
TRIED_SHARES = np.array([0.02, 0.045, 0.08, 0.13, 0.19, 0.26, 0.34, 0.44, 0.56, 0.72])  # litres, of the tank's volume
DRAW_PENALTY = 1.2  # in the units of `_loss`; a draw must explain more than noise does


@numba.njit(cache=True, inline="always")
def tap_minutes(litres: float) -> int:
    return min(max(int(litres / TAP_L_MIN + 0.5), 1), STEP_MIN)


@numba.njit(cache=True, inline="always")
def _loss(error_k: float, tolerance_k: float) -> float:
    """Soft L1: a tick that the model cannot explain counts far less than its square."""
    return np.sqrt(1 + (error_k / tolerance_k) ** 2) - 1


@numba.njit(cache=True)
def replay(
    tanks: Array, circuits: Array, places: Array, log_c: Array, drawn_l: Array, charge: Array, tolerance_k: float
) -> tuple[float, Array, Array]:
    """Returns the mean loss, the litres drawn in the period after each tick, and both sensors' errors at its end.

    `tanks` and `circuits` have one entry each, and `places` are those of the top and the lower sensor.
    """
    tank, ticks = tanks[0], len(log_c) - 1
    litres, errors_k = np.zeros(ticks + 1), np.full((ticks, 2), np.nan)
    before_c, best_c, supply_c = np.empty(4), np.empty(4), np.empty(STEP_MIN)
    total, counted, unbroken = 0.0, 0, 0
    for t in range(ticks):
        if np.isnan(log_c[t, 0] + log_c[t, 1] + log_c[t, 2] + log_c[t + 1, 0] + log_c[t + 1, 1] + log_c[t + 1, 2]):
            unbroken = 0
            continue
        if unbroken == 0:
            tank.layers_c[0], tank.layers_c[1] = log_c[t, 0], (log_c[t, 0] + log_c[t, 1]) / 2
            tank.layers_c[2] = tank.layers_c[3] = log_c[t, 1]
        _local_supply(log_c[t - 1, 2] if unbroken else log_c[t, 2], log_c[t, 2], log_c[t + 1, 2], tank.delay, supply_c)
        unbroken += 1
        before_c[:], best, best_errors = tank.layers_c, np.inf, (0.0, 0.0)
        metered = not np.isnan(drawn_l[t + 1])
        for tried in range(1 if metered else 1 + len(TRIED_SHARES)):
            if best < DRAW_PENALTY:
                break
            amount = drawn_l[t + 1] if metered else TRIED_SHARES[tried - 1] * 4 * tank.layer_l if tried else 0.0
            for valve in range(2 if np.isnan(charge[t]) or charge[t] == ACCEPT else 1):
                tank.layers_c[:] = before_c
                _tick(tank, circuits[0], _tried_charge(charge[t], valve, supply_c, tank.hot_c), amount, supply_c)
                top_k, lower_k = (
                    log_c[t + 1, 0] - sensor_c(tank, places[0]),
                    log_c[t + 1, 1] - sensor_c(tank, places[1]),
                )
                loss = _loss(top_k, tolerance_k) + _loss(lower_k, tolerance_k) + (DRAW_PENALTY if tried else 0.0)
                if loss < best:
                    best, best_errors, best_c[:], litres[t] = loss, (top_k, lower_k), tank.layers_c, amount
        top_k, lower_k = best_errors
        tank.layers_c[0], tank.layers_c[1] = best_c[0] + PULL * top_k, best_c[1] + PULL * (top_k + lower_k) / 2
        tank.layers_c[2], tank.layers_c[3] = best_c[2] + PULL * lower_k, max(best_c[3] + PULL * lower_k, 10.0)
        if unbroken > SETTLING_TICKS:
            total, counted, errors_k[t, 0], errors_k[t, 1] = total + best, counted + 1, top_k, lower_k
    return total / max(counted, 1), litres, errors_k


@numba.njit(cache=True, inline="always")
def _local_supply(earlier_c: float, start_c: float, end_c: float, delay_min: int, supply_c: Array) -> None:
    """Fills in what reaches the flat in each minute. Heat takes `delay_min` to arrive."""
    for minute in range(STEP_MIN):
        late = (minute - delay_min) / STEP_MIN
        delayed_c = start_c + late * (end_c - start_c if late >= 0 else start_c - earlier_c)
        supply_c[minute] = min(start_c + minute / STEP_MIN * (end_c - start_c), delayed_c)


@numba.njit(cache=True, inline="always")
def _tried_charge(logged: float, valve: int, supply_c: Array, hot_c: float) -> float:
    """An unknown valve is tried shut and open. So is one that accepts heat from a supply that is only just hot."""
    if np.isnan(logged) or (logged == ACCEPT and abs(supply_c.mean() - hot_c) < 3):
        return float(valve)
    return logged


@numba.njit(cache=True, inline="always")
def _tick(tank: np.record, circuit: np.record, charge: float, litres: float, supply_c: Array) -> None:
    minutes = tap_minutes(litres)
    first = (STEP_MIN - minutes) // 2
    for minute in range(STEP_MIN):
        flow = litres / minutes if first <= minute < first + minutes else 0.0
        tank_minute(tank, circuit, charge, min(flow, tank.layer_l), supply_c[minute])


@numba.njit(cache=True)
def by_minute(litres: Array) -> Array:
    """Each period's litres as a flow in each minute. A draw that goes on into the next period starts late."""
    flow = np.zeros((len(litres), STEP_MIN), np.float32)
    for t in np.flatnonzero(litres):
        minutes = tap_minutes(litres[t])
        goes_on, went_before = t + 1 < len(litres) and litres[t + 1] > 0, t > 0 and litres[t - 1] > 0
        first = 0 if went_before else STEP_MIN - minutes if goes_on else t % (STEP_MIN - minutes + 1)
        flow[t, first : first + minutes] = litres[t] / minutes
    return flow.ravel()
