"""Does learning in the field pay? A policy goes into a building, and its agents learn in twins for a heating season."""

from dataclasses import replace
from pathlib import Path

from stoker.arrays import Array
from stoker.plants.heating.building import minutes_of, outdoor_c
from stoker.plants.heating.plant import HeatingPlant
from stoker.plants.heating.variants import variant
from stoker.policy.folder import policy_for
from stoker.policy.network import weights_hash
from stoker.policy.runtime import Runtime
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.benchmarks.benchmark import Case, Figures
from stoker_lab.benchmarks.evaluation import benchmark_for, evaluate_seeds
from stoker_lab.fleets.federation import fleet_actor
from stoker_lab.fleets.methods import Experiment, Method
from stoker_lab.fleets.twin_fleet import Arrangement, TwinFederation
from stoker_lab.studies.sweep import Options, Row, Study

DWELLINGS, AGENTS = 20, 4
BUILDINGS = ("big-tanks", "weak-coils", "big-pump", "small-tanks", "regular")
# The season has October to March's weather. Its draws are the same households' on days that the test does not use.
DRAW_DAYS, WEATHER_DAYS = range(90, 273), range(273, 456)
SHORT_OF_CPU = {"pairs": 2, "compared": 5}  # a device tries and compares more, and does not wait a week to vote


def frozen(building: str, folder: Path | None, version: str, seeds: range) -> list[Figures]:
    actor = Runtime(policy_for(HotWaterTank.spec(), folder).onnx)
    return _with_share(evaluate_seeds(HotWaterTank, actor, DWELLINGS, seeds, Case(building)))


def learn(building: str, method: Method, rounds: int, folder: Path | None, version: str, seeds: range) -> list[Figures]:
    """Each seed's building is a fleet of its own."""
    weather_c, flats = outdoor_c(minutes_of(WEATHER_DAYS)), DWELLINGS // AGENTS
    homes = [replace(variant(building, DWELLINGS, seed, DRAW_DAYS), outdoor_c=weather_c) for seed in seeds]
    limits = benchmark_for(HotWaterTank).training_limits | {"dwellings": DWELLINGS}
    experiment = Experiment(
        HotWaterTank.name,
        method,
        "twin",
        AGENTS * len(seeds),
        rounds,
        100 + seeds[0],
        limits=limits,
        tuning=SHORT_OF_CPU,
    )
    start, arrangement = (
        policy_for(HotWaterTank.spec(), folder).weights,
        Arrangement(flats, len(seeds), compare_every=7),
    )
    federation = TwinFederation(experiment, start, lambda _: HeatingPlant(homes), arrangement)
    list(federation.episode())

    def scored(weights: Array) -> list[Figures]:
        actor = fleet_actor(federation.layout, weights.repeat(flats, axis=0))
        return _with_share(evaluate_seeds(HotWaterTank, actor, DWELLINGS, seeds, Case(building)))

    runs, candidates = (scored(rows) for rows in (federation.weights, federation.candidate))
    for index, (run, candidate) in enumerate(zip(runs, candidates, strict=True)):
        decisions = [each for each in federation.decisions if each.agent // AGENTS == index]
        run["decisions"] = [f"{each.period} {each.action}: {each.why}" for each in decisions]
        run["promotions"] = sum(each.action == "promote" for each in decisions)
        run["unsafe_commands"] += federation.unsafe_commands * (index == 0)
        run |= {f"candidate_{name}": candidate[name] for name in ("corrected_saving_pct", "discomfort_share")}
    return runs


def _with_share(runs: list[Figures]) -> list[Figures]:
    return [run | {"discomfort_share": run["discomfort_pct"] / run["baseline_discomfort_pct"]} for run in runs]


def study(options: Options) -> Study:
    rounds, rows = min(options.rounds or 182, 182), []
    weights = policy_for(HotWaterTank.spec(), options.start).weights
    start = options.start, weights_hash(weights or {}).hex()
    for building in BUILDINGS:
        rows += [
            Row(f"{building}: frozen", frozen, (building, *start), together=True),
            Row(f"{building}: federated", learn, (building, "fedric", rounds, *start), together=True),
            Row(f"{building}: independent", learn, (building, "independent", rounds, *start), together=True),
        ]
    figures = ("corrected_saving_pct", "discomfort_share")
    columns = (*figures, *(f"candidate_{name}" for name in figures), "promotions", "unsafe_commands")
    return Study("One heating season of learning", rows, range(1, 6), columns, digits=2)
