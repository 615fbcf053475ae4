"""The reports of `train` and `evaluate`."""

from pathlib import Path

import numpy as np

from stoker_lab.benchmarks.benchmark import Figures
from stoker_lab.fleets.methods import Experiment
from stoker_lab.reports.page import BLUE, GREY, Report

_ORACLE = "These are oracle results: the task's demand flag looks an hour into the future."


def write_training_report(
    experiment: Experiment, runs: list[Figures], curves: list[list[float]], result: Figures, folder: Path
) -> Path:
    report = Report(
        f"Training {experiment.task}",
        f"{experiment.method} with {experiment.learner.upper()}, {experiment.agents} simulated agents, "
        f"{experiment.rounds} rounds, {len(runs)} seed(s) from {experiment.seed}.",
    )
    report.tiles(
        {
            "R∞, the mean final reward": f"{result['r_inf']:.4g}",
            "σ∞, its variance over seeds": f"{result['sigma_inf']:.2g}" if len(runs) > 1 else "needs --seeds",
            "R_min, the lowest of any round": f"{result['r_min']:.4g}",
            "C, reward gained in a round": f"{result['convergence_rate']:.2g}",
        }
    )
    about = "The reward is the task's own measure of good control, and higher is better. Each grey line is one seed."
    with report.plot("Learning curves", about, height=3.4) as (ax,):
        rounds = np.arange(1, experiment.rounds + 1)
        ax.plot(rounds, np.transpose(curves), color=GREY, lw=0.6, alpha=0.7)
        ax.plot(rounds, np.mean(curves, axis=0), color=BLUE, label="mean over seeds")
        ax.set(xlabel="round", ylabel="mean reward in a tick")
        ax.legend()
    _results(report, runs, experiment.seed, "Each seed's policy, as int8, on held-out seed 1")
    return report.save(folder)


def write_evaluation_report(task: str, policy: str, runs: list[Figures], seed: int, folder: Path) -> Path:
    report = Report(f"Evaluating {task}", f"Controller: {policy}. All of it is simulated.")
    _results(report, runs, seed, "Results")
    return report.save(folder)


def _results(report: Report, runs: list[Figures], seed: int, title: str) -> None:
    report.heading(title)
    if "oracle" in runs[0]:
        report.text(_ORACLE)
    names = [name for name, value in runs[0].items() if not isinstance(value, dict | list)]
    report.table(("Seed", *(str(seed + i) for i in range(len(runs)))), [(n, *(run[n] for run in runs)) for n in names])
