"""The PI on random set points: the search for its settings, and the logs that `learn` is given."""

import csv
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution

from hil_tests.pcgym.cases import TICKS, Case, Episode
from stoker.arrays import Array, Arrays

LOG_TICKS = 2000
TUNING_SEED, TUNING_EPISODES = 200, 30
LARGEST_GAIN = 1000


def tune(case: Case) -> Arrays:
    """Each loop's settings with the least true squared error, by differential evolution."""
    commands = case.task.commands

    def costs(candidates: Array) -> Array:
        random, copies = np.random.default_rng(TUNING_SEED), candidates.shape[1]
        total = np.zeros(copies)
        for _ in range(TUNING_EPISODES):
            episode, task = Episode(case, random, copies), case.task(copies)
            task.gain, task.integral_gain, task.bias = np.split(candidates.T, 3, axis=1)
            while not episode.over:
                episode.step(task.classical(episode.measure()))
                total += task.cost(episode.truth())
        return total

    gains = [sorted([0, LARGEST_GAIN * np.sign(gain)]) for gain in case.task.gain]
    bounds = gains + gains + [[span.low, span.high] for span in commands]
    found = differential_evolution(
        costs, bounds, popsize=8, tol=0.001, seed=TUNING_SEED, polish=False, vectorized=True, updating="deferred"
    )
    return dict(zip(("gain", "integral_gain", "bias"), np.split(found.x, 3), strict=True))


def write_log(case: Case, seed: int, path: Path) -> None:
    """PC-Gym resets its plant after each episode, so the log has a gap as long as an episode there."""
    random = np.random.default_rng(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(
            ["time"] + [each.name for each in case.task.signals] + [each.name for each in case.task.commands]
        )
        for row in range(LOG_TICKS):
            episodes, tick = divmod(row, TICKS)
            if tick == 0:
                episode, task = Episode(case, random), case.task()
            readings = episode.measure()
            commands = task.classical(readings)
            time = case.time(2 * TICKS * episodes + tick).isoformat(timespec="milliseconds")
            writer.writerow([time, *(f"{value:.6f}" for value in np.concatenate([*readings.values(), commands[0]]))])
            episode.step(commands)
