"""The part of `stoker-bench learn` that is for homes."""

from pathlib import Path

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import FIRST_MONDAY_S
from stoker.plants.home.homes import Homes
from stoker.policy.folder import save_policy
from stoker.policy.network import with_features
from stoker.series.logs import Columns, read_log
from stoker.series.table import Reading
from stoker.tasks.home.limits import SLOTS, HomeLimits
from stoker.tasks.home.task import HomeEnergy
from stoker.twins.home.twin import side_by_side
from stoker_lab.logs import home_learning
from stoker_lab.recipes.shipping import finish, gather_probes
from stoker_lab.reports.progress import progress

PROBE_DAYS = 14


def read_homes(logs: list[Path], limits: HomeLimits, reading: Reading) -> dict[str, Array]:
    """For each home, the rows that a twin takes."""
    signals, commands = ([each.name for each in group] for group in (HomeEnergy.signals, HomeEnergy.commands))
    optional = [signal.name for signal in HomeEnergy.signals if signal.optional] + commands
    columns = Columns(signals, [*commands, "price"], optional + ([] if limits.is_dynamic else ["price"]))
    return {
        name: np.column_stack([each.rows, each.wall_s - FIRST_MONDAY_S])
        for log in dict.fromkeys(logs)
        for name, each in read_log(log, columns, HomeEnergy.period_s, reading).items()
    }


def learn_for_homes(
    homes: dict[str, Array], limits: HomeLimits, weights: Arrays, rounds: int | None, seed: int, out: Path
) -> dict[str, object]:
    rounds, weights = rounds or home_learning.USUAL_ROUNDS, with_features(weights, len(HomeEnergy.features))
    with progress("Learning", rounds) as update:
        outcome = home_learning.learn(homes, limits, weights, rounds, seed, lambda done: update(done, ""))
    lived, start = side_by_side(list(outcome.twins.values()), PROBE_DAYS, np.random.default_rng(seed))
    plant = Homes(lived, limits, start=start)
    probes = gather_probes(HomeEnergy(plant.agents, limits), plant, outcome.weights, PROBE_DAYS * SLOTS)
    rules_cost, start_cost, learned_cost = outcome.costs.tolist()
    figures = {"cost": min(learned_cost, start_cost), "start_cost": start_cost, "rules_cost": rules_cost}
    about = {"trained_on": f"Twins of {len(outcome.twins)} logged home(s). The costs of a day are their prediction."}
    save_policy(out / "policy", finish(HomeEnergy, outcome.weights, probes, about | figures))
    files = {"policy": str(out / "policy"), "report": str(home_learning.write_report(outcome, out))}
    return figures | {"improved": outcome.improved, "sites": len(outcome.twins), "doubts": outcome.doubts} | files
