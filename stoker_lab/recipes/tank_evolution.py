"""Antithetic evolution strategies for the tank's actor (Salimans et al., 2017), on randomised buildings.

A dwelling's reward says little about what its request costs the building, which holds policy gradients back. Evolution
scores whole buildings instead: corrected saving, less a price on discomfort. Each kind of building has its own price,
which moves until the policy is a little more comfortable there than the RBC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.learning.evolution import Evolution
from stoker.plants.heating.building import Building
from stoker.plants.heating.randomised import randomised
from stoker.policy.network import Layout, new_network
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.recipes.trial_buildings import GENERATION_DAYS, TrialBuildings


class Kind(NamedTuple):
    equipment: str
    habits: str
    dwellings: int
    comfort: float = 0.88  # the discomfort to aim for, as a share of the RBC's
    equipped: float = 1.0
    weight: float = 1.0


# Buildings of one kind differ, so the less alike they are, the wider the margin of comfort.
KINDS = (
    *[Kind("reference", "regular", 4, 0.93)] * 3,
    *[Kind("reference", "regular", size, 0.93, weight=1.3) for size in (10, 10, 20, 20, 30)],
    Kind("usual", "shifted", 10, 0.92),
    Kind("usual", "shifted", 20, 0.92),
    Kind("usual", "irregular", 6, 0.92),
    Kind("usual", "irregular", 16, 0.92),
    Kind("usual", "gentle", 8, 0.9),
    Kind("usual", "gentle", 16, 0.9),
    Kind("usual", "regular", 16, 0.95, equipped=0.6),
    Kind("large tanks", "regular", 20, 0.85),
    Kind("large tanks", "regular", 16, 0.85),
    Kind("large tanks", "irregular", 10),
    Kind("small tanks", "regular", 16),
    Kind("weak coils", "regular", 20, 0.82),
    Kind("weak coils", "shifted", 10),
    Kind("strong pump", "regular", 16),
    Kind("weak pump", "regular", 12),
    Kind("cool", "regular", 18),
    Kind("any", "regular", 14),
    Kind("any", "shifted", 8),
)
SETTLING = 3  # generations without trials, in which new buildings learn their habits
LIFE = 25  # generations, before the buildings are replaced
USUAL_PRICE, LOWEST_PRICE, HIGHEST_PRICE = 0.03, 0.008, 0.1  # the saving that the RBC's whole discomfort is worth
DECAY = 0.02  # keeps weights small, and so int8 close to fp32
FEATURE_SPREAD, MOST_GAIN = 0.5, 2.5
AVERAGED_LIVES = 4  # the result is the mean actor over so many


@dataclass(frozen=True)
class Settings:
    generations: int = 1000
    pairs: int = 8  # for each building
    sigma: float = 0.06
    rate: float = 0.025
    unevenness: float = 1.0  # how much more a cold minute costs in a dwelling that has had many
    seed: int = 101


@dataclass(frozen=True)
class Progress:
    generation: int
    actor: Arrays
    saving_pct: Array  # for each of KINDS
    discomfort: Array  # as a share of the RBC's
    price: Array


def threshold_actor(random: np.random.Generator) -> Arrays:
    """The starting point: one unit holds the Threshold rule (ask below 42 °C, go on to 44), and the others are idle."""
    names = [span.name for span in HotWaterTank.features]
    actor = new_network("actor", (len(names), *HotWaterTank.hidden, 2), random, last_gain=0.0)
    actor["actor.0.weight"][:, 0] = 0
    actor["actor.0.weight"][[names.index("top_c"), names.index("asked")], 0] = -3.0, 0.2
    actor["actor.0.bias"][0] = -0.4
    actor["actor.1.weight"][0] = -1.5, 1.5
    return actor


class Standardised:
    """Evolution changes the first layer as if the features were centred and of like spread.

    Many lie near one end of their range, and a change to their weights would otherwise mostly move a bias.
    """

    def __init__(self, actor: Arrays, features: Array) -> None:
        self._layout, self._mean = Layout(actor), features.mean(axis=0)
        self._gain = (FEATURE_SPREAD / features.std(axis=0).clip(FEATURE_SPREAD / MOST_GAIN))[:, None]

    def flat(self, actor: Arrays) -> Array:
        weight, bias = actor["actor.0.weight"], actor["actor.0.bias"]
        first = {"actor.0.weight": weight / self._gain, "actor.0.bias": bias + self._mean @ weight}
        return self._layout.flatten(actor | first)

    def actor(self, flat: Array) -> Arrays:
        actor = self._layout.split(flat)
        weight = actor["actor.0.weight"] * self._gain
        return actor | {"actor.0.weight": weight, "actor.0.bias": actor["actor.0.bias"] - self._mean @ weight}


def buildings(days: int, random: np.random.Generator) -> list[Building]:
    """One of each kind, in the training months."""
    first = int(random.integers(90 - days))
    span = range(first, first + days)
    return [randomised(kind.equipment, kind.habits, kind.dwellings, span, random) for kind in KINDS]


def evolve(settings: Settings, actor: Arrays | None = None) -> Iterator[Progress]:
    """Yields whenever the buildings are replaced."""
    random, copies = np.random.default_rng(settings.seed), 1 + 2 * settings.pairs
    actor = actor or threshold_actor(random)
    aims, equipped, weight = np.array([(kind.comfort, kind.equipped, kind.weight) for kind in KINDS]).T

    def new_trials(copies: int) -> TrialBuildings:
        new_buildings = buildings(GENERATION_DAYS * (SETTLING + LIFE), random)
        return TrialBuildings(new_buildings, equipped, copies, settings.unevenness)

    def unchanged(actor: Arrays, copies: int) -> list[Arrays]:
        return [{name: np.stack([array] * copies) for name, array in actor.items()}] * len(KINDS)

    sample = new_trials(1)
    for _ in range(SETTLING):
        sample.run(unchanged(actor, 1))
    space = Standardised(actor, np.vstack(sample.features))
    evolution = Evolution(space.flat(actor), settings.sigma, random, DECAY)
    kind_of_pair = np.arange(len(KINDS))[:, None].repeat(settings.pairs, axis=1)
    price, means = np.full(len(KINDS), USUAL_PRICE), []
    for first in range(0, settings.generations, LIFE):
        trials, results = new_trials(copies), []
        for _ in range(SETTLING):
            trials.run(unchanged(space.actor(evolution.mean), copies))
        for generation in range(first, first + LIFE):
            stacks = np.hstack([np.tile(evolution.mean, (len(KINDS), 1, 1)), *evolution.ask(kind_of_pair.shape)])
            saving, discomfort, priced = trials.run([space.actor(stack) for stack in stacks])
            plus, minus = np.hsplit((saving - price[:, None] * priced)[:, 1:], 2)
            emphasis = weight * np.maximum(price / USUAL_PRICE, 1) ** 0.3  # a kind that stays cold counts more
            rate = settings.rate * (1 - 0.9 * generation / settings.generations)
            evolution.tell(plus - minus, kind_of_pair, rate, emphasis[:, None])
            means.append(evolution.mean)
            results.append((saving[:, 0], discomfort[:, 0]))
        saved, ratio = np.mean(results, axis=0)
        price = np.clip(price * np.exp(np.clip(ratio - aims, -0.2, 0.2)), LOWEST_PRICE, HIGHEST_PRICE)
        averaged = space.actor(np.mean(means[-AVERAGED_LIVES * LIFE :], axis=0))
        yield Progress(first + LIFE, actor=averaged, saving_pct=100 * saved, discomfort=ratio, price=price)
