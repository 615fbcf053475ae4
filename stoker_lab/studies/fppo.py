"""The methods of Ghane et al. (2025) on the paper's task. All are oracle results."""

from dataclasses import replace

from stoker.tasks.tank.paper import PaperTank
from stoker_lab.benchmarks.benchmark import Case, Figures
from stoker_lab.benchmarks.evaluation import benchmark_for
from stoker_lab.fleets import training
from stoker_lab.fleets.methods import Experiment
from stoker_lab.studies.hot_water import COLUMNS
from stoker_lab.studies.sweep import Options, Row, Study

SIZES = (20, 30)  # the buildings for which the paper gives figures


def run(experiment: Experiment, seed: int) -> Figures:
    """Each seed trains a policy of its own, which is scored on that seed's test days."""
    return training.score(training.train(replace(experiment, seed=seed)), range(seed, seed + 1), Case())[0]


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
        Row(f"{n}: {name} (oracle)", run, (replace(each, agents=n),)) for n in SIZES for name, each in methods.items()
    ]
    return Study("The FPPO paper's methods", rows, range(1, 4), COLUMNS)
