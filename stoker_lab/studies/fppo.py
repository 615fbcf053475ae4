"""The methods of Ghane et al. (2025) on the paper's task. All are oracle results."""

from dataclasses import replace

from stoker.tasks.tank.paper import PaperTank
from stoker_lab.benchmarks.benchmark import Case, Figures
from stoker_lab.benchmarks.evaluation import benchmark_for
from stoker_lab.fleets import training
from stoker_lab.fleets.methods import Experiment
from stoker_lab.studies.hot_water import COLUMNS, SIZES
from stoker_lab.studies.sweep import Options, Row, Study


def run(experiment: Experiment, seeds: range) -> list[Figures]:
    """One policy, trained on seed 101, is scored on each seed, as the shipped one is."""
    return training.score(training.train(experiment), seeds, Case())


def study(options: Options) -> Study:
    limits = benchmark_for(PaperTank).training_limits
    fppo = Experiment(PaperTank.name, "fppo", rounds=options.rounds or 60, limits=limits)
    methods = {
        "FPPO, fixed μ": fppo,
        **{f"FPPO, dynamic μ every {n}": replace(fppo, tuning={"mu_every": n}) for n in (1, 2, 3)},
        **{f"FPPO, local penalty {p}": replace(fppo, limits=limits | {"cold_penalty": p}) for p in (0.2, 1)},
        **{f"FedAvg, {name.upper()}": replace(fppo, method="fedavg", learner=name) for name in ("ppo", "sac", "dqn")},
    }
    rows = [
        Row(f"{n}: {name} (oracle)", run, (replace(each, agents=n),), together=True)
        for n in SIZES
        for name, each in methods.items()
    ]
    return Study("The FPPO paper's methods", rows, range(1, 11), COLUMNS)
