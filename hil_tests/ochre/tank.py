"""Runs in OCHRE's environment, without Stoker: `tank.py INPUTS.npz LOG.npy`.

OCHRE's tank has no coil, so one is added as heat into its lower five nodes, under the usual thermostat.
"""

import sys
from datetime import datetime, timedelta

import numpy as np
import pandas
from ochre.Models import StratifiedWaterModel

TOP_NODE, LOWER_NODE, COIL_NODES = 1, 7, range(7, 12)
COIL_EFFECTIVENESS = 0.185  # in each node; over all five, as much as the reference plant's coil has


def main(inputs_file: str, log_file: str) -> None:
    inputs, start = np.load(inputs_file), datetime.fromisoformat("2029-01-01")
    flow, supply_c, coil_w_k = inputs["flow"], inputs["supply_c"], float(inputs["coil_w_k"])
    schedule = pandas.DataFrame(
        {"Water Heating (L/min)": flow.astype(float), "Mains Temperature (C)": 10.0, "Zone Temperature (C)": 20.0},
        index=pandas.date_range(start, periods=len(flow), freq="min"),
    )
    settings = {"Tank Volume (L)": float(inputs["tank_l"]), "Tank Height (m)": 1.2, "UA (W/K)": 1.5}
    settings |= {"Initial Temperature (C)": 55.0, "Mixed Delivery Temperature (C)": 40.0}
    times = {"start_time": start, "time_res": timedelta(minutes=1), "duration": timedelta(minutes=len(flow))}
    tank = StratifiedWaterModel(schedule=schedule, verbosity=0, save_results=False, **times, **settings)
    rows, asks, accepts = [], False, False
    for minute, water_c in enumerate(supply_c):
        top_c, lower_c = tank.states[TOP_NODE], tank.states[LOWER_NODE]
        if minute % 5 == 0:
            asks, accepts = (asks or top_c < 40) and top_c < 58, (accepts or lower_c < 45) and lower_c < 58
            rows.append([top_c, lower_c, water_c, flow[max(minute - 5, 0) : minute].sum(), 1 if asks else 2 * accepts])
        heat_w = np.zeros(len(tank.states))
        for node in COIL_NODES if lower_c < 58 and (asks or (accepts and water_c >= 55)) else ():
            cooling_k = COIL_EFFECTIVENESS * max(water_c - tank.states[node], 0)
            heat_w[node], water_c = coil_w_k * cooling_k, water_c - cooling_k
        tank.update(heat_w)
    np.save(log_file, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
