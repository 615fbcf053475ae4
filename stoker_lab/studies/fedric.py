"""The experiments of the FedRIC paper (Wang), on Stoker's plants."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.tasks import find_task
from stoker_lab.benchmarks.deciders import by_policy
from stoker_lab.benchmarks.process import score_process
from stoker_lab.fleets.exchange import agent_name
from stoker_lab.fleets.federation import Federation, fleet_actor
from stoker_lab.fleets.methods import Experiment, Faults
from stoker_lab.reports.page import Report
from stoker_lab.studies.sweep import Options, Results, Row, Study

TASKS = ("thermal-process", "assembly-line", "smart-grid")
CHECK_EVERY = 10  # rounds, where a row asks how fast a score is reached


def run(experiment: Experiment, timed: bool, seed: int) -> dict[str, Any]:
    """It is scored on held-out episodes."""
    federation = Federation(replace(experiment, seed=seed))
    faulty = {agent_name(agent) for agent in experiment.faults.agents(experiment.agents)}
    caught: dict[str, int] = {}
    curve, began_s = [], time.process_time()

    def score() -> dict[str, Any]:
        weights = federation.weights if not experiment.federated else federation.engine.head.flat[None]
        return score_process(
            federation.task, by_policy(fleet_actor(federation.layout, weights)), experiment.agents, seed
        )

    while len(federation.rewards) < experiment.rounds:
        for _ in federation.episode():
            for name in federation.engine.strategy.quarantined():
                caught.setdefault(name, len(federation.rewards) - experiment.faults.from_round)
            if timed and len(federation.rewards) % CHECK_EVERY == 0:
                curve.append(score()["score"])
    rounds = [caught[name] for name in faulty & caught.keys()]
    return score() | {
        "faulty": len(faulty),
        "quarantined": len(rounds),
        "by_round": float(max(rounds)) if rounds else None,
        "honest_quarantined": len(caught.keys() - faulty),
        "update_bytes": float(np.mean(federation.update_bytes or 0)),
        "cpu_s": time.process_time() - began_s,
        "rewards": federation.rewards,
        "scores": curve,
    }


def shipped(task_name: str, delay_s: float, seed: int) -> dict[str, Any]:
    task = find_task(task_name)
    return score_process(task, by_policy(Runtime(policy_for(task.spec()).onnx)), 12, seed, delay_s)


def study(options: Options) -> Study:
    base = Experiment(TASKS[0], rounds=options.rounds or 150)
    fedavg = replace(base, method="fedavg")
    rows: dict[str, Experiment] = {}
    for task, rounds in zip(TASKS, (150, 300, 120), strict=True):
        for method in ("fedric", "fedavg", "central", "independent"):
            rows[f"{task}: {method}"] = replace(base, task=task, method=method, rounds=options.rounds or rounds)
    rows |= {
        "SAC": replace(base, learner="sac", rounds=options.rounds or 100),
        "no stabiliser": replace(base, stabilise=False),
        "no trust": replace(base, trust="none"),
        "synchronous": replace(base, synchronous=True),
        "global frozen for 10 rounds": replace(base, release_every=10),
        "no compression": replace(base, compress=False),
        **{f"{share:.0%} dropout": replace(base, dropout=share) for share in (0.1, 0.2, 0.3)},
        "30% dropout: fedavg": replace(fedavg, dropout=0.3),
    }
    for kind in ("noise", "flip", "liar"):
        for name, experiment in (
            ("fedric", base),
            ("fedavg", fedavg),
            ("printed rule", replace(base, trust="printed")),
        ):
            rows[f"{kind}: {name}"] = replace(experiment, faults=Faults(kind, 1 / 3))
    rows["liar from half-way: fedric"] = replace(base, faults=Faults("liar", 1 / 3, base.rounds // 2))
    rows["secure, 20% dropout"] = replace(base, secure=True, dropout=0.2)
    rows["secure, one liar"] = replace(base, secure=True, faults=Faults("liar", 1 / 12))
    rows["stragglers: asynchronous"] = replace(base, straggle=3)
    rows["stragglers: synchronous"] = replace(base, straggle=3, synchronous=True)
    every = [Row(f"{task}: shipped", shipped, (task, 0.0)) for task in TASKS]
    every += [Row(name, run, (experiment, bool(experiment.straggle))) for name, experiment in rows.items()]
    every += [
        Row(f"shipped, {ms} ms from command to heater", shipped, (TASKS[0], ms / 1000)) for ms in (10, 100, 200, 300)
    ]
    columns = ("score", "unsafe_commands", "faulty", "quarantined", "by_round", "honest_quarantined", "update_bytes")
    return Study(
        "FedRIC's experiments; on thermal-process unless named", every, range(1, 6), columns, illustrate=_curves
    )


def _curves(report: Report, results: Results) -> None:
    panels = {"Methods": "thermal-process: ", "A third of the fleet lies": "liar: ", "Stragglers": "stragglers: "}
    about = "The cost of control while the fleet trains, as a mean over seeds. Lower is better."
    with report.plot("Learning curves", about, len(panels), len(panels), height=3.2) as axes:
        for ax, (title, prefix) in zip(axes, panels.items(), strict=True):
            for name, runs in results.items():
                if name.startswith(prefix) and "rewards" in runs[0]:
                    ax.semilogy(-np.mean([run["rewards"] for run in runs], axis=0), label=name.removeprefix(prefix))
                    ax.legend()
            ax.set(title=title, xlabel="round", ylabel="cost while training")
