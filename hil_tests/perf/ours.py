"""Stoker's side of each comparison. Each function sets up, and returns what takes one measurement."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from coordinator.federation.intake import Intake
from coordinator.fleet import Fleet
from coordinator.init import create_fleet
from coordinator.service import BATCH
from edge_agent import Controller
from hil_tests.perf.peers import STEPS, seconds_each
from stoker.plants import make_plant
from stoker.tasks.tank.paper import PaperTank
from stoker.tasks.tank.task import HotWaterTank
from stoker.wire import codec
from stoker_lab.fleets.devices import enrol_devices
from stoker_lab.fleets.federation import Federation
from stoker_lab.fleets.methods import Experiment
from stoker_lab.recipes.shipping import finish

AGENTS, ROUNDS = 20, 3
DEVICES = 3 * BATCH

Measure = Callable[[], float]


class Compared(PaperTank):
    """The peers' network, of 9,220 parameters, and their length of a trajectory."""

    name = "compared"
    round_ticks = STEPS


def step_us() -> Measure:
    """The shipped policy, over days of a simulated dwelling."""
    plant, controller, ticks = make_plant(HotWaterTank, 1, 101), Controller.load(HotWaterTank.name), []
    for _ in range(2016):
        readings = {name: float(values[0]) for name, values in plant.readings().items()}
        ticks.append((readings, datetime.fromtimestamp(plant.now.utc_s, UTC)))
        plant.step(np.array([[controller.step(*ticks[-1]).commands["charge"]]]))

    def measure() -> float:
        fresh = Controller.load(HotWaterTank.name)
        began_s = time.perf_counter()
        for readings, now in ticks:
            fresh.step(readings, now)
        return 1e6 * (time.perf_counter() - began_s) / len(ticks)

    return measure


def new_federation() -> Federation:
    """As `train` runs it: a building, the int8 policy, the stabiliser, compression, trust and aggregation."""
    limits = {"disinfection": {"owner": "plant"}}
    return Federation(Experiment(f"{__name__}:{Compared.__name__}", agents=AGENTS, rounds=10**4, limits=limits))


def train_samples_per_s(federation: Federation) -> Measure:
    rounds = federation.episode()
    return lambda: AGENTS * STEPS / seconds_each(lambda: next(rounds), ROUNDS)


def updates_per_s(federation: Federation, folder: Path, stack: ExitStack) -> Measure:
    """Each is verified, decoded, scored, committed and acknowledged; each round is aggregated and released."""
    weights = federation.layout.split(federation.weights[0].copy())
    weights["actor.2.weight"] *= 50  # a decided policy, which int8 can follow
    create_fleet(folder, [finish(Compared, weights, federation.probes, {})], usual_ports=False)
    fleet = stack.enter_context(closing(Fleet(folder)))
    devices, intake = enrol_devices(fleet, [f"device-{n}" for n in range(DEVICES)], 20), Intake(fleet)
    random, times_s = np.random.default_rng(0), iter(time.time() + 86_400 * np.arange(1, 1000))
    deltas = [codec.encode(random.normal(0, 1e-4, federation.layout.size).astype(np.float32)) for _ in range(DEVICES)]

    def measure() -> float:
        with fleet.transaction():
            base = fleet.lineage(None).engine.head_hash
        messages = [
            (each.name, each.update(base, deltas[n]))
            for each, n in zip(devices, random.permutation(DEVICES), strict=True)
        ]
        before, now_s, began_s = fleet.store.counters().get("updates_accepted", 0), next(times_s), time.perf_counter()
        for first in range(0, DEVICES, BATCH):
            with fleet.transaction():
                for name, data in messages[first : first + BATCH]:
                    intake.receive(name, data, now_s)
                fleet.lineage(None).aggregate_if_due(now_s)
        return (fleet.store.counters()["updates_accepted"] - before) / (time.perf_counter() - began_s)

    return measure
