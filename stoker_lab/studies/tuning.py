"""Tunes each industrial task's classical controller for its own cost, on a training seed."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from stoker.arrays import Array
from stoker.plants.unfamiliar import UNFAMILIAR, FleetName, on_fleet
from stoker.tasks import TASKS
from stoker_lab.benchmarks.deciders import by_classical
from stoker_lab.benchmarks.process import run_costs
from stoker_lab.studies.sweep import Options, Row, Study

SEED, SITES = 101, 24


def tune(task_name: str, fleet: FleetName, evaluations: int, seed: int) -> dict[str, Any]:
    """Nelder-Mead on the logarithms of the gains, from the present ones."""
    kind: Any = on_fleet(TASKS[task_name], fleet)
    start = kind.gains.model_dump()

    def cost(logs: Array) -> float:
        task = kind(SITES)
        task.gains = kind.gains.model_copy(update=dict(zip(start, np.exp(logs), strict=True)))
        result = run_costs(task, by_classical, SEED)
        return float(result["cost"] + result["unsafe_commands"])

    logs = np.log(list(start.values()))
    simplex = np.vstack([logs, logs + 0.5 * np.eye(len(logs))])
    options = {"maxfev": evaluations, "initial_simplex": simplex, "fatol": 1e-5}
    found = minimize(cost, logs, method="Nelder-Mead", options=options)
    gains = ", ".join(f"{name} = {value:.3g}" for name, value in zip(start, np.exp(found.x), strict=True))
    return {"present_cost": cost(logs), "best_cost": float(found.fun), "gains": gains}


def study(options: Options) -> Study:
    rows = [
        Row(f"{name}, {fleet}", tune, (name, fleet, options.rounds or 100))
        for fleet in ("usual", "unfamiliar")
        for name in UNFAMILIAR
    ]
    return Study("Tuning the classical controllers", rows, range(1), ("present_cost", "best_cost", "gains"), digits=4)
