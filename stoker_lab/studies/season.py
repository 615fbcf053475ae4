"""Does learning in the field pay? The shipped policy goes into a building and gets one heating season of its data."""

from dataclasses import replace

from stoker.plants.heating.building import minutes_of, outdoor_c
from stoker.plants.heating.plant import HeatingPlant
from stoker.plants.heating.variants import variant
from stoker.policy.folder import policy_for
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.benchmarks.benchmark import Case, Figures
from stoker_lab.fleets import training
from stoker_lab.fleets.federation import Federation
from stoker_lab.fleets.methods import Experiment, Method
from stoker_lab.studies.hot_water import COLUMNS, run, shipped_version
from stoker_lab.studies.sweep import Options, Row, Study

DWELLINGS, EXPLORE = 20, 0.02
# The season has October to March's weather. Its draws are the same households' on days that the test does not use.
DRAW_DAYS, WEATHER_DAYS = range(90, 273), range(273, 456)


def learn(building: str, method: Method, rounds: int, version: str, seed: int) -> Figures:
    home = replace(variant(building, DWELLINGS, seed, DRAW_DAYS), outdoor_c=outdoor_c(minutes_of(WEATHER_DAYS)))
    experiment = Experiment(
        HotWaterTank.name, method, agents=DWELLINGS, rounds=rounds, seed=100 + seed, explore=EXPLORE, anneal=False
    )
    federation = Federation(experiment, policy_for(HotWaterTank.spec()).weights, lambda _: HeatingPlant([home]))
    list(federation.episode())
    return training.score(federation, range(seed, seed + 1), Case(building))[0]


def study(options: Options) -> Study:
    rows, rounds = [], min(options.rounds or 182, 182)
    for building in ("big-pump", "small-tanks", "shift-workers", "regular"):
        rows += [
            Row(f"{building}: Threshold", run, ("threshold", DWELLINGS, Case(building), ""), together=True),
            Row(f"{building}: frozen", run, ("shipped", DWELLINGS, Case(building), shipped_version()), together=True),
            Row(f"{building}: independent", learn, (building, "independent", rounds, shipped_version())),
            Row(f"{building}: federated", learn, (building, "fedric", rounds, shipped_version())),
        ]
    return Study("One heating season of learning", rows, range(1, 2), COLUMNS, digits=2)
