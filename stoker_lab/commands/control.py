"""Commands that train and score controllers in one process."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.forecasts import FORECASTS, find_model
from stoker.policy.folder import policy_for, save_policy
from stoker.tasks import find_task
from stoker.tasks.home.task import HomeEnergy
from stoker.tasks.tank.base import Tank
from stoker.tasks.tank.paper import PaperTank
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.commands import Out, Seed, Seeds, TaskName
from stoker_lab.fleets.methods import Experiment, Faults, LearnerName, Method
from stoker_lab.reports.progress import progress

Agents = Annotated[int | None, typer.Option(min=1, max=64, help="Dwellings or sites; by default 20, 12, or 6 homes.")]


def evaluate(
    task: TaskName,
    policy: Annotated[
        str,
        typer.Option(
            help="shipped, a policy folder, your own controller as module:callable, or a rule: "
            "rbc, lazy, threshold, timetable or always-hot for tanks; "
            "rules, hand-written, mpc or foresight for home-energy; and classical for other tasks."
        ),
    ] = "shipped",
    agents: Agents = None,
    seed: Seed = 1,
    seeds: Seeds = 1,
    disinfect: Annotated[bool, typer.Option("--disinfect", help="Tanks: with the weekly cycle, as installed.")] = False,
    building: Annotated[
        str,
        typer.Option(help="Tanks: regular, shifted, irregular, gentle, big-pump, small-tanks or shift-workers."),
    ] = "regular",
    weather: Annotated[Path | None, typer.Option(help="An EPW file, in place of the built-in weather.")] = None,
    prices: Annotated[Path | None, typer.Option(help="home-energy: day-ahead prices, such as ENTSO-E's.")] = None,
    year: Annotated[int | None, typer.Option(min=1990, max=2199, help="Of --prices; by default its first.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Of --prices, if its times state none.")] = None,
    draws: Annotated[list[Path] | None, typer.Option(help="Tanks: a draw file to take days from; repeatable.")] = None,
    flow_meter: Annotated[bool, typer.Option(help="Tanks: whether the dwellings have one.")] = True,
    noise: Annotated[float, typer.Option(min=0, max=2, help="Tanks: the sensors' noise, in K.")] = 0.0,
    steps: Annotated[float, typer.Option(min=0, max=2, help="Tanks: the sensors' resolution, in K.")] = 0.0,
    floor: Annotated[float | None, typer.Option(help="Tanks: the comfort floor, in °C.")] = None,
    equipped: Annotated[float, typer.Option(min=0, max=1, help="Tanks: this share runs it; the rest, the RBC.")] = 1.0,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Score a controller on held-out data, against the task's classical controller."""
    from stoker_lab.benchmarks.evaluation import Case, evaluate_seeds, summarise

    kind = find_task(task)
    case = Case(
        building,
        weather,
        tuple(draws or ()),
        flow_meter,
        disinfect,
        floor,
        equipped,
        prices,
        year,
        timezone,
        noise,
        steps,
    )
    runs = evaluate_seeds(kind, policy, agents or kind.usual_agents, range(seed, seed + seeds), case)
    result = summarise(runs)
    if out:
        from stoker_lab.reports.training import write_evaluation_report

        result["report"] = str(write_evaluation_report(task, policy, runs, seed, out))
    show(result, as_json)


def train(
    task: TaskName,
    method: Annotated[Method, typer.Option(help="How agents share what they learn.")] = "fedric",
    learner: Annotated[LearnerName, typer.Option(help="dqn needs a task with choices.")] = "ppo",
    agents: Agents = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="Trajectories for each agent; by default the task's.")
    ] = None,
    seed: Seed = 101,
    seeds: Seeds = 1,
    start: Annotated[
        str | None, typer.Option("--from", help="Refine `shipped`, a folder, or a copy of the `classical` controller.")
    ] = None,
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
    from stoker_lab.benchmarks.evaluation import summarise
    from stoker_lab.fleets import training
    from stoker_lab.recipes.imitation import imitate
    from stoker_lab.reports.training import write_training_report

    kind = find_task(task)
    if cold_penalty and kind is not PaperTank:
        raise InputError(f"--cold-penalty is for {PaperTank.name}")
    tuning: dict[str, Any] = ({} if mu is None else {"mu": mu}) | ({"mu_every": mu_every} if mu_every else {})
    limits: dict[str, Any] = {"disinfection": {"owner": "plant"}} if issubclass(kind, Tank) else {}
    experiment = Experiment(
        *(task, method, learner, agents or kind.usual_agents, rounds or kind.usual_rounds, seed),
        dropout=dropout,
        secure=secure,
        faults=Faults.parse(faulty),
        limits=limits | ({"cold_penalty": cold_penalty} if cold_penalty else {}),
        tuning=tuning,
    )
    weights = imitate(kind, experiment.agents, seed) if start == "classical" else None
    if start and not weights:
        weights = policy_for(kind.spec(), None if start == "shipped" else start).weights
    out = out or Path("out") / kind.name
    out.mkdir(parents=True, exist_ok=True)
    runs, saved = [], None
    with progress("Training", seeds * experiment.rounds) as update:
        for index in range(seeds):

            def on_round(done: int, reward: float, before: int = index * experiment.rounds) -> None:
                update(before + done, f"round {done}, reward {reward:.4g}")

            checkpoint = out / f"checkpoint-{seed + index}.safetensors"
            federation = training.train(replace(experiment, seed=seed + index), weights, checkpoint, resume, on_round)
            runs.append(training.score(federation))
            if not index:
                saved = training.save_result(federation, out / "policy", shlex.join(["stoker-bench", *sys.argv[1:]]))
    result = summarise([run.figures for run in runs]) | training.learning_figures([run.rewards for run in runs])
    show(result | {"policy": saved, "report": str(write_training_report(experiment, runs, result, out))}, as_json)


def evolve(
    task: TaskName = HotWaterTank.name,
    out: Annotated[Path | None, typer.Option(help="The policy folder to write; by default out/TASK/policy.")] = None,
    share: Annotated[float, typer.Option(min=0, max=10, help="Of the usual length of training.")] = 1.0,
    as_json: Json = False,
) -> None:
    """Build a policy as the shipped ones were: by mirrored trials, which only a simulator allows.

    hot-water-tank takes half an hour on one core, and a continuous task a few minutes. A forecast learns from
    made-up sites.
    """
    from stoker_lab.recipes import home as homes
    from stoker_lab.recipes import process as mirrored
    from stoker_lab.recipes import tank_evolution as evolution
    from stoker_lab.recipes.forecast import forecast_policy
    from stoker_lab.recipes.tank import tank_policy

    kind = find_model(task)
    if kind.choices and kind is not HotWaterTank:
        raise InputError(f"evolve is for hot-water-tank and continuous tasks; use `train` for {kind.name}")
    (out := out or Path("out") / kind.name / "policy").mkdir(parents=True, exist_ok=True)
    if task in FORECASTS:
        policy = forecast_policy(FORECASTS[task], share)
    elif kind is HomeEnergy:
        with progress("Evolving", count := max(round(homes.GENERATIONS * share), 1)) as update:
            policy = homes.home_policy(count, lambda done, cost: update(done, f"cost {cost:.4g}"))
    elif kind is HotWaterTank:
        stages = [replace(stage, generations=max(round(stage.generations * share), 1)) for stage in evolution.STAGES]
        with progress("Evolving", stages[-1].generations) as update:
            policy = tank_policy(stages, lambda done: update(done.generation, f"saving {done.saving_pct.mean():.1f} %"))
    else:
        with progress("Improving", updates := max(round(mirrored.UPDATES * share), 1)) as update:
            policy = mirrored.process_policy(
                find_task(task), task, updates, lambda done, cost: update(done, f"cost {cost:.4g}")
            )
    save_policy(out, policy)
    show({"policy": str(out), "int8_agreement": policy.about["int8_agreement"]}, as_json)


def study(
    name: Annotated[
        Literal["hot-water", "fppo", "season", "canaries", "fedric", "tuning", "heat-load"],
        typer.Argument(
            help="hot-water: rules and the shipped policy. fppo: that paper's methods. season: learning in unfamiliar "
            "buildings. canaries: false rollbacks. fedric: that paper's experiments. tuning: the classical "
            "controllers. heat-load: forecasts on the Białogard meters."
        ),
    ],
    seeds: Annotated[int | None, typer.Option(min=1, max=100, help="By default as many as the docs report.")] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="Of each training run; by default as the docs report.")
    ] = None,
    only: Annotated[str, typer.Option(help="Run only the rows whose names match this regular expression.")] = "",
    draws: Annotated[list[Path] | None, typer.Option(help="hot-water: also try these draw files.")] = None,
    data: Annotated[Path | None, typer.Option(help="heat-load: the folder with the data set.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Local processes; by default one for each core.")] = None,
    ray: Annotated[
        str | None, typer.Option(help="Use Ray instead: a cluster's address, or `local`. Needs the ray extra.")
    ] = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Run one of the sweeps behind the results pages. Finished runs are kept in --out, so a sweep can be continued."""
    from stoker_lab.studies import Options, run_study

    options = Options(seeds, rounds, only, tuple(draws or ()), workers, ray, out or Path("out") / name, data)
    result = run_study(name, options)
    show(result, as_json, lambda _: result["markdown"] + f"\nReport: {result['report']}")
