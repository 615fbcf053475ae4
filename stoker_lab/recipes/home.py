"""The shipped policy: evolution strategies (Salimans et al., 2017) from a rule on the margins, on made-up homes."""

from functools import partial

import numpy as np

from stoker.arrays import Array
from stoker.control.tick import Control
from stoker.learning.evolution import Evolution
from stoker.plants.home.homes import Homes, street
from stoker.plants.home.world import made_up
from stoker.policy.folder import Policy
from stoker.policy.network import Layout, forward
from stoker.tasks.home.limits import SLOTS
from stoker.tasks.home.task import HomeEnergy
from stoker_lab.recipes.critic import with_critic
from stoker_lab.recipes.shipping import finish, gather_probes
from stoker_lab.reports.progress import Update
from stoker_lab.rivals.hand_written import first_weights

SEED, GENERATIONS = 101, 70
PAIRS, HOMES, DAYS = 4, 64, 5  # each home tries its own pairs of opposite changes
NOISE, RATE = 0.07, 0.02
# Each device has hidden units of its own, and a trial changes only one device's. Otherwise the car's large effects
# drown the battery's small ones. For each: its commands, its units, and its share of the trials.
# When the battery discharges or charges from the grid stays as the rule has it: evolution only made that worse.
_BLOCKS = (([0], range(12), 0.45), ([2], range(14, 22), 0.22), ([3], range(22, 30), 0.27), ([4], range(30, 32), 0.06))


def _scales(layout: Layout) -> Array:
    """For each device, how far a trial moves each weight."""
    parts = layout.split(scales := np.zeros((len(_BLOCKS), layout.size), np.float32))
    for block, (commands, units, _) in enumerate(_BLOCKS):
        parts["actor.0.weight"][block][:, units] = parts["actor.0.bias"][block][units] = 2
        parts["actor.1.weight"][block][np.ix_(units, commands)] = 0.8
        parts["actor.1.bias"][block][commands] = 1
    return scales


def _costs(layout: Layout, usual: Array, trials: Array, random: np.random.Generator) -> Array:
    """The cost of each trial, as (copies, homes). The unchanged policy runs the first day and the last.

    Habits form on the first. On the last, the heat and charge that a trial left in store count for what they save.
    """
    days = random.integers(365, size=(HOMES, 1)) + np.arange(DAYS)
    plant = Homes(HOMES, made_up(days, random), random, copies=len(trials))
    control, costs = Control(HomeEnergy(plant.agents)), np.zeros(plant.agents)
    changed = {name: each.copy() for name, each in layout.split(trials.reshape(plant.agents, -1)).items()}
    by_usual, by_trial = partial(forward, layout.split(usual)), lambda x: forward(changed, x[:, None])[:, 0]
    for tick in range(plant.length):
        step = control.step(plant.readings(), plant.now, by_trial if SLOTS <= tick < plant.length - SLOTS else by_usual)
        plant.step(step.commands)
        costs -= step.observation.reward
    return costs.reshape(trials.shape[:2])


def home_policy(task: type[HomeEnergy], name: str, share: float, update: Update) -> Policy:
    random, generations = np.random.default_rng(SEED), max(round(GENERATIONS * share), 1)
    weights = first_weights(random)
    layout = Layout({key: array for key, array in weights.items() if key.startswith("actor")})
    evolution, scales = Evolution(layout.flatten(weights), NOISE, random), _scales(layout)
    for generation in range(generations):
        blocks = random.choice(len(_BLOCKS), (PAIRS, HOMES), p=[chance for _, _, chance in _BLOCKS])
        costs = _costs(layout, evolution.mean, np.vstack(evolution.ask((PAIRS, HOMES), scales[blocks])), random)
        evolution.tell(costs[PAIRS:] - costs[:PAIRS], groups=blocks, rate=RATE * (1 - generation / generations))
        update((generation + 1) / generations, f"cost {costs.mean():.4g}")
    weights = with_critic(name, weights | layout.split(evolution.mean), lambda seed: street(24, seed), rounds=10)
    about = {
        "method": "Evolution strategies from a rule on the margins; then a fitted critic.",
        "trained_on": "Simulated homes, with made-up prices and weather. No measured data.",
        "limits": "It has not run in a real home. docs/results.md has its results.",
        "rebuild": "stoker-bench evolve home-energy --out models/home-energy",
    }
    return finish(task, weights, gather_probes(task(24), street(24, SEED), weights, 600), about)
