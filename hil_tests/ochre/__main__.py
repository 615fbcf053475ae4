"""Fits flats to two weeks of OCHRE's tanks, with 0.3 K of noise on the sensors, and prints a table."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from stoker.arrays import Array
from stoker.plants.heating import physics
from stoker.plants.heating.building import reference
from stoker.plants.heating.plant import STEP_MIN, HeatingPlant
from stoker.plants.heating.rules import rbc_of
from stoker.twins.heating.flat import fit_flat
from stoker.twins.heating.log import FlatLog

DAYS, NOISE_K = range(14), 0.3
TANKS = ((90, 1.0), (120, 0.5), (150, 1.0), (200, 0.7), (300, 1.5))  # litres, and the coil as a factor


def ochre_log(python: str, tank_l: float, coil: float, flow: Array, supply_c: Array) -> Array:
    with tempfile.TemporaryDirectory() as scratch:
        inputs, log = Path(scratch, "inputs.npz"), Path(scratch, "log.npy")
        np.savez(inputs, flow=flow, supply_c=supply_c, tank_l=tank_l, coil_w_k=coil * physics.COIL_W_K)
        subprocess.run([python, "-P", Path(__file__).with_name("tank.py"), inputs, log], check=True, stdout=sys.stderr)
        return np.load(log)


def main(python: str) -> None:
    building, random = reference(20, 1, DAYS), np.random.default_rng(1)
    plant, supply_c = HeatingPlant([building]), []
    rbc = rbc_of(plant)
    while plant.steps_left:
        supply_c.append(plant.readings()["supply_c"][0])
        plant.step(rbc(plant.readings(), plant.now))
    by_minute_c = np.interp(np.arange(len(building.flow)) / STEP_MIN, np.arange(len(supply_c)), supply_c)
    print("| Tank, L | With a meter: volume | Coil | Error, K | Without, given the volume: litres | Coil | Error, K |")
    print("|---|---|---|---|---|---|---|")
    for index, (tank_l, coil) in enumerate(TANKS):
        flow = building.flow[:, index]
        rows = np.insert(ochre_log(python, tank_l, coil, flow, by_minute_c), 4, np.nan, axis=1)  # no occupants
        rows[:, :3] += random.normal(0, NOISE_K, (len(rows), 3))
        local_s = 60.0 * STEP_MIN * np.arange(len(rows))
        metered = fit_flat(FlatLog.of(rows, local_s), 65.0)
        rows[:, 3] = np.nan
        unmetered = fit_flat(FlatLog.of(rows, local_s), 65.0, tank_l)
        cells = [str(tank_l)]
        for flat, share in ((metered, metered.tank_l / tank_l), (unmetered, unmetered.flow.sum() / flow.sum())):
            cells += [f"{share - 1:+.0%}", f"{flat.coil / coil - 1:+.0%}", f"{flat.error_k:.1f}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
