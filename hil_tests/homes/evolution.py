"""The shipped policy: evolution strategies (Salimans et al., 2017) from a rule on the margins, on made-up homes."""

from collections.abc import Callable

import numpy as np
import torch

from hil_tests.experiments.refinable import with_critic
from hil_tests.experiments.shipping import finish, gather_probes
from stoker.arrays import Array, Arrays
from stoker.control import Control
from stoker.learning.networks import Optimiser
from stoker.plants.home.homes import Homes, street
from stoker.plants.home.world import made_up
from stoker.policy.folder import Policy
from stoker.policy.network import Layout, forward, new_weights
from stoker.tasks.home.limits import SLOTS
from stoker.tasks.home.task import HomeEnergy

SEED, GENERATIONS = 101, 200
PAIRS, HOMES, DAYS = 4, 64, 4  # each home tries its own pairs of opposite changes
NOISE, RATE = 0.06, 0.012
# A hidden unit for each line: the command that it drives, how strongly, and its weights.
_RULE: tuple[tuple[int, float, dict[str, float]], ...] = (
    (0, 0.5, {"heat_dearer_next_12h": 2.0, "heat_above_least_3h": -0.8, "heat_needed_k": 0.6, "": -0.9}),
    (1, 0.35, {"battery_hold_margin_kwh": 4.0}),
    (1, 0.3, {"battery_fill_margin_kwh": 4.0, "": -0.4}),
    (2, 0.3, {"battery_sun_margin_kwh": -2.0, "": 1.0}),
    (3, 0.45, {"car_margin_slots": 4.0}),
    (4, 0.5, {"appliance_margin": 4.0, "": 0.2}),
)


def first_weights(random: np.random.Generator) -> Arrays:
    weights, names = new_weights(HomeEnergy, random), [span.name for span in HomeEnergy.features]
    for unit, (command, strength, inputs) in enumerate(_RULE):
        weights["actor.0.weight"][:, unit] = [inputs.get(name, 0) for name in names]
        weights["actor.0.bias"][unit] = inputs.get("", 0)
        weights["actor.1.weight"][unit, command] = strength
    weights["actor.1.bias"][:] = [0, -0.05, 0, 0, 0, *[-0.8] * 5]
    return weights


def _costs(layout: Layout, flat: Array, random: np.random.Generator) -> Array:
    """Of (copies, homes) policies, without the first day, on which habits are not known yet."""
    days = random.integers(365, size=(HOMES, 1)) + np.arange(DAYS)
    plant = Homes(HOMES, made_up(days, random), random, copies=len(flat))
    control, weights = Control(HomeEnergy(plant.agents)), layout.split(flat.reshape(plant.agents, -1))
    weights, costs = {name: np.ascontiguousarray(array) for name, array in weights.items()}, np.zeros(plant.agents)
    for tick in range(plant.length - SLOTS // 2):  # it ends at noon, when cars have left
        step = control.step(plant.readings(), plant.now, lambda x: forward(weights, x[:, None])[:, 0])
        plant.step(step.commands)
        costs -= step.percept.reward * (tick > SLOTS // 2)
    home, worth = plant.home, 0.8 * (plant.home.price[:, -SLOTS:].mean(axis=1) + 0.06)
    heat_kwh = home.mass_kwh_k * plant.room_c / 4 * (home.heat_pump_max_kw > 0) * (home.outdoor_c.mean(axis=1) < 13)
    left_kwh = plant.battery_pct / 100 * home.battery_kwh + heat_kwh - plant.readings()["car_need_kwh"] * 1.4
    return (costs - worth * left_kwh).reshape(flat.shape[:2])


def home_policy(generations: int, on_generation: Callable[[int, float], None]) -> Policy:
    random = np.random.default_rng(SEED)
    weights = first_weights(random)
    layout = Layout({name: array for name, array in weights.items() if name.startswith("actor")})
    flat, optimiser = torch.from_numpy(layout.flatten(weights))[None], Optimiser(1, layout.size, 1e9)
    scales = layout.split(scale := np.ones(layout.size, np.float32))
    scales["actor.0.weight"] *= 2
    scales["actor.1.weight"] *= 0.4
    scales["actor.1.weight"][:, 5:] = scales["actor.1.bias"][5:] = 0  # the spreads play no part here
    for generation in range(generations):
        noise = random.standard_normal((PAIRS, HOMES, layout.size), np.float32) * scale
        plus, minus = np.split(_costs(layout, flat.numpy() + NOISE * np.vstack([noise, -noise]), random), 2)
        change = (plus - minus).clip(*np.quantile(plus - minus, (0.02, 0.98)))
        gradient = torch.from_numpy(np.tensordot(change, noise, 2).astype(np.float32))[None]
        optimiser.step(flat, gradient, torch.from_numpy(scale) * RATE * (1 - generation / generations))
        on_generation(generation + 1, float(plus.mean() + minus.mean()) / 2)
    weights = with_critic(HomeEnergy.name, weights | layout.split(flat.numpy()[0]), lambda seed: street(24, seed), 10)
    about = {
        "method": "Evolution strategies from a rule on the margins; then a fitted critic.",
        "trained_on": "Simulated homes, with made-up prices and weather. No measured data.",
        "limits": "It has not run in a real home. docs/results.md has its results.",
        "rebuild": "stoker-bench evolve home-energy --out models/home-energy",
    }
    return finish(HomeEnergy, weights, gather_probes(HomeEnergy(24), street(24, SEED), weights, 600), about)
