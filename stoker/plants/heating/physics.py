"""The plant's equations, a minute at a time, for any number of buildings."""

import numba
import numpy as np

from stoker.arrays import Array

WATER = 4186.0  # J/(L K)
DT = 60.0
COIL_W_K, LAYER_LOSS_W_K, SPACE_W_K = 420.0, 0.3, 80.0  # of each dwelling of the reference plant
HISTORY = 16  # minutes of circuit temperature; more than the longest pipe delay

TANK = np.dtype(
    [("layers_c", "f8", 4), ("layer_l", "f8"), ("delay", "i8"), ("column", "i8")]
    + [(name, "f8") for name in ("coil_w_k", "layer_loss_w_k", "full_c", "hot_c")]
    + [(name, "f8") for name in ("drawn_l", "hot_run", "gap", "requesting", "neglected", "unsafe")]
    + [(name, "f8") for name in ("tapping", "cold", "below_50", "longest_gap")],  # tallies, in minutes
    align=True,
)
CIRCUIT = np.dtype(
    [("history_c", "f8", HISTORY), ("first", "i8"), ("dwellings", "i8"), ("column", "i8")]
    + [(name, "f8") for name in ("supply_c", "high_c", "capacity_j_k", "max_w", "space_w_k")]
    + [(name, "f8") for name in ("least_run", "is_high", "held", "starts")]  # times are in minutes
    + [(name, "f8") for name in ("electric_j", "heat_j", "used_j", "unmet_j", "peak_w", "high", "coordination")],
    align=True,
)


def circuit_j_k(dwellings: Array | int) -> Array | int:
    """The reference circuit's heat capacity."""
    return 200_000 + 60_000 * dwellings


def heat_pump_w(dwellings: Array | int) -> Array | int:
    """The reference heat pump's greatest output."""
    return 10_000 + 3000 * dwellings


@numba.njit(cache=True, inline="always")
def sensor_c(tank: np.record, place: float) -> float:
    """The temperature at a place from 0, in the top layer, to 3."""
    layer = min(int(place), 2)
    return tank.layers_c[layer] * (layer + 1 - place) + tank.layers_c[layer + 1] * (place - layer)


@numba.njit(cache=True)
def sensors_c(tanks: Array, circuits: Array, circuit_of: Array, places: Array) -> Array:
    """The top, lower and supply sensors, as (3, tanks). `places` are those of the first two."""
    values = np.empty((3, len(tanks)))
    for i in range(len(tanks)):
        values[0, i], values[1, i] = sensor_c(tanks[i], places[0, i]), sensor_c(tanks[i], places[1, i])
        values[2, i] = circuits[circuit_of[i]].supply_c
    return values


@numba.njit(cache=True)
def advance(
    tanks: Array, circuits: Array, charge: Array, flow: Array, outdoor_c: Array, start: int, minutes: int
) -> None:
    """Hold `charge` for some minutes. Each tank and circuit reads its own `column` of `flow` and `outdoor_c`."""
    for index in range(len(circuits)):
        circuit = circuits[index]
        n = circuit.dwellings
        asked, taking = False, 0
        for i in range(circuit.first, circuit.first + n):
            tanks[i].drawn_l = 0.0
            _judge(tanks[i], charge[i], minutes)
            asked |= charge[i] == 1 or charge[i] == 3
            taking += charge[i] != 0
        for t in range(start, start + minutes):
            row, high = t % len(flow), _is_high(circuit, asked)
            supply_c = circuit.supply_c
            circuit.history_c[t % HISTORY] = supply_c
            load_w = n * (circuit.space_w_k * max(0.0, 15 - outdoor_c[row, circuit.column]) + 3 * (supply_c - 15))
            circuit.used_j += load_w * DT
            for i in range(circuit.first, circuit.first + n):
                tank = tanks[i]
                local_c = min(supply_c, circuit.history_c[(t - tank.delay) % HISTORY])
                load_w += tank_minute(tank, circuit, charge[i], float(flow[row, tank.column]), local_c)
            wanted_w = load_w + circuit.capacity_j_k * ((circuit.high_c if high else 35.0) - supply_c) / DT
            heat_w = min(max(wanted_w, 0.0), circuit.max_w)
            circuit.supply_c = supply_c + (heat_w - load_w) * DT / circuit.capacity_j_k
            lift = circuit.supply_c - 10
            electric_w = heat_w / (8.77 - 0.150 * lift + 0.000734 * lift * lift)
            circuit.electric_j += electric_w * DT
            circuit.heat_j += heat_w * DT
            circuit.peak_w = max(circuit.peak_w, electric_w)
            circuit.high += high
            circuit.coordination += high * taking / n


@numba.njit(cache=True, inline="always")
def _is_high(circuit: np.record, asked: bool) -> bool:
    """Whether the heat pump aims for the high temperature in this minute."""
    if asked != (circuit.is_high > 0) and circuit.held >= circuit.least_run:
        circuit.is_high, circuit.held = asked, 0.0
        circuit.starts += asked
    circuit.held += 1
    return circuit.is_high > 0


@numba.njit(cache=True, inline="always")
def _judge(tank: np.record, charge: float, minutes: int) -> None:
    """The plant's own view of safety, from its true state. It shares nothing with the agent's filter."""
    top_c, requests = tank.layers_c[0], charge == 1 or charge == 3
    tank.requesting = tank.requesting + minutes if requests else 0.0
    tank.neglected = tank.neglected + minutes if top_c < 20 and not requests else 0.0
    known = requests or charge == 0 or charge == 2
    tank.unsafe += not known or (charge == 3 and top_c >= 71) or tank.requesting > 12 * 60 or tank.neglected > 90


@numba.njit(cache=True, inline="always")
def tank_minute(tank: np.record, circuit: np.record, charge: float, q: float, local_c: float) -> float:
    """Draw, coil, standing loss and buoyancy. Returns the watts taken from the circuit."""
    t1, t2, t3, t4 = tank.layers_c[0], tank.layers_c[1], tank.layers_c[2], tank.layers_c[3]
    if q > 0:
        tank.drawn_l += q
        tank.tapping += 1
        tank.cold += t1 < 40
        litres = 30 * q / (max(t1, 40.0) - 10)
        circuit.used_j += WATER * litres * (t1 - 10)
        circuit.unmet_j += WATER * q * max(0.0, 40 - t1)
        moved = litres / tank.layer_l
        t1, t2, t3, t4 = t1 + moved * (t2 - t1), t2 + moved * (t3 - t2), t3 + moved * (t4 - t3), t4 + moved * (10 - t4)

    kelvin_per_w = DT / (WATER * tank.layer_l)
    coil_w = 0.0
    if charge == 3 or (t3 < tank.full_c and (charge == 1 or (charge == 2 and local_c >= tank.hot_c))):
        upper_k = 0.4 * max(0.0, local_c - t3)
        lower_k = 0.4 * max(0.0, local_c - upper_k - t4)
        t3 += tank.coil_w_k * upper_k * kelvin_per_w
        t4 += tank.coil_w_k * lower_k * kelvin_per_w
        coil_w = tank.coil_w_k * (upper_k + lower_k)

    circuit.used_j += tank.layer_loss_w_k * (t1 + t2 + t3 + t4 - 80) * DT
    loss = tank.layer_loss_w_k * kelvin_per_w
    t1, t2, t3, t4 = t1 - loss * (t1 - 20), t2 - loss * (t2 - 20), t3 - loss * (t3 - 20), t4 - loss * (t4 - 20)

    if t2 > t1 or t3 > t2 or t4 > t3:
        # Merging unstable layers until none is left is isotonic regression; this is its min-max form.
        total = t1 + t2 + t3 + t4
        m1 = max(t1, (t1 + t2) / 2, (t1 + t2 + t3) / 3, total / 4)
        m4 = min(t4, (t3 + t4) / 2, (t2 + t3 + t4) / 3, total / 4)
        m2 = min(max(t2, (t2 + t3) / 2, (t2 + t3 + t4) / 3), max((t1 + t2) / 2, (t1 + t2 + t3) / 3, total / 4))
        t1, t2, t3, t4 = m1, m2, total - m1 - m2 - m4, m4
    tank.layers_c[0], tank.layers_c[1], tank.layers_c[2], tank.layers_c[3] = t1, t2, t3, t4

    tank.below_50 += t1 < 50
    tank.hot_run = tank.hot_run + 1 if t4 >= 60 else 0.0
    tank.gap = 0.0 if tank.hot_run >= 30 else tank.gap + 1
    tank.longest_gap = max(tank.longest_gap, tank.gap)
    return coil_w
