"""`stoker-bench train`."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.policy.folder import weights_to_refine
from stoker.tasks import TASKS, find_task
from stoker_lab.commands import Agents, Fleet, Seed, Seeds, TaskName
from stoker_lab.commands.own_task import check_own_task, explains_own_task
from stoker_lab.fleets.methods import Experiment, Faults, LearnerName, Method
from stoker_lab.reports.progress import progress


@explains_own_task
def train(
    task: TaskName,
    method: Annotated[Method, typer.Option(help="How agents share what they learn.")] = "fedric",
    learner: Annotated[
        LearnerName, typer.Option(help="twin learns in twins of the sites; dqn needs a task with choices.")
    ] = "ppo",
    fleet: Fleet = "usual",
    agents: Agents = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="Trajectories for each agent; by default the task's.")
    ] = None,
    seed: Seed = 101,
    seeds: Seeds = 1,
    start: Annotated[
        str | None, typer.Option("--from", help="Refine `shipped`, a folder, or a copy of the `classical` controller.")
    ] = None,
    explore: Annotated[
        float, typer.Option(min=0, max=1, help="The share of ticks that may explore. Twins do so only if they must.")
    ] = 1.0,
    dropout: Annotated[float, typer.Option(min=0, max=0.95, help="The chance that an agent misses a round.")] = 0.0,
    faulty: Annotated[
        str | None, typer.Option(metavar="KIND:SHARE", help="noise, flip or liar, as in liar:0.33.")
    ] = None,
    mu: Annotated[float | None, typer.Option(min=0, max=1e3, help="PPO's proximal weight.")] = None,
    mu_every: Annotated[
        int, typer.Option(min=0, help="Adapt μ every so many rounds, as FPPO does; 0 keeps it fixed.")
    ] = 0,
    cold_penalty: Annotated[
        float, typer.Option(min=0, max=100, help="The paper task's local penalty: 0.2 or 1.")
    ] = 0.0,
    secure: Annotated[
        bool, typer.Option("--secure", help="Aggregate masked deltas, in cohorts of five or more.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoints in --out.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="For policy/, checkpoints and report.html; by default out/TASK.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a simulated fleet with the field's learner, codec and aggregator, then score and save the policy."""
    from stoker.plants.unfamiliar import on_fleet
    from stoker_lab.benchmarks.benchmark import Case
    from stoker_lab.benchmarks.evaluation import benchmark_for, summarise
    from stoker_lab.fleets import training
    from stoker_lab.fleets.twin_fleet import USUAL_ROUNDS
    from stoker_lab.recipes.imitation import imitate
    from stoker_lab.recipes.shipping import quantisation_figures
    from stoker_lab.reports.training import write_training_report

    kind = on_fleet(find_task(task), fleet)
    if cold_penalty and "cold_penalty" not in kind.limits_type.model_fields:
        raise InputError("--cold-penalty is for hot-water-tank-paper")
    tuning: dict[str, Any] = ({} if mu is None else {"mu": mu}) | ({"mu_every": mu_every} if mu_every else {})
    agents = agents or kind.usual_agents
    check_own_task(kind, agents)
    limits = benchmark_for(kind).training_limits | ({"cold_penalty": cold_penalty} if cold_penalty else {})
    if learner == "twin" and "dwellings" in kind.limits_type.model_fields:
        limits["dwellings"] = agents
    experiment = Experiment(
        task=task,
        method=method,
        learner=learner,
        agents=agents,
        rounds=rounds or (USUAL_ROUNDS if learner == "twin" else kind.usual_rounds),
        fleet=fleet,
        explore=explore,
        seed=seed,
        dropout=dropout,
        secure=secure,
        faults=Faults.parse(faulty),
        limits=limits,
        tuning=tuning,
    )
    if learner == "twin" and not start:  # its plants must be under control from the first tick
        start = "shipped" if task in TASKS else "classical"
    weights = imitate(kind, experiment.agents, seed) if start == "classical" else None
    if start and not weights:
        weights = weights_to_refine(kind.spec(), None if start == "shipped" else start)
    out = out or Path("out") / kind.name
    out.mkdir(parents=True, exist_ok=True)
    runs, curves = [], []
    with progress("Training", seeds * experiment.rounds) as update:
        for index in range(seeds):

            def on_round(done: int, reward: float, before: int = index * experiment.rounds) -> None:
                update(before + done, f"round {done}, reward {reward:.4g}")

            checkpoint = out / f"checkpoint-{seed + index}.safetensors"
            federation = training.train(replace(experiment, seed=seed + index), weights, checkpoint, resume, on_round)
            (figures,) = training.score(federation, range(1, 2), Case())
            bytes_mean = fmean(federation.update_bytes or [0])
            runs.append(figures | {"rounds": len(federation.rewards), "update_bytes_mean": bytes_mean})
            curves.append(federation.rewards)
            if not index:
                saved = training.save_result(federation, out / "policy", shlex.join(["stoker-bench", *sys.argv[1:]]))
    result = summarise(runs) | training.learning_figures(curves)
    report = write_training_report(experiment, runs, curves, result, out)
    show(result | quantisation_figures(saved) | {"policy": str(out / "policy"), "report": str(report)}, as_json)
