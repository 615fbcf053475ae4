"""Antithetic evolution strategies for the tank's actor (Salimans et al., 2017), on randomised buildings.

A dwelling's reward says little about what its request costs the building, which holds policy gradients back. Evolution
scores whole buildings instead: corrected saving, less a price on discomfort. Each kind of building has its own price,
which moves until the policy is a little more comfortable there than the RBC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.control.tick import Control
from stoker.learning.evolution import Evolution
from stoker.plants.heating.building import Building
from stoker.plants.heating.plant import HeatingPlant
from stoker.plants.heating.rules import run_rbc
from stoker.plants.heating.variants import randomised
from stoker.policy.network import Layout, forward, new_network
from stoker.tasks.tank.limits import Disinfection, TankLimits
from stoker.tasks.tank.task import HotWaterTank

# The discomfort to aim for, as a share of the RBC's. The less is known about such households, the wider the margin.
COMFORT = {"regular": 0.93, "shifted": 0.92, "irregular": 0.88, "gentle": 0.8}
KINDS = list(product((4, 10, 20, 30), COMFORT))
# The kind of each simulated building. Regular households come twice, and small buildings, which are noisy, more often.
CAST = [*range(16), 0, 4, 8, 12, 0, 0, 4]
NO_DISINFECTION = TankLimits(disinfection=Disinfection(owner="plant"))
STEPS = 2 * 288  # a generation lasts two days
SETTLING = 3  # generations without trials, in which new buildings learn their habits
USUAL_PRICE = 0.03  # the saving that the RBC's whole discomfort is worth
DECAY = 0.03  # keeps weights small, and so int8 close to fp32
LIFE = 25  # generations, before the buildings are replaced


@dataclass(frozen=True)
class Settings:
    generations: int = 600
    pairs: int = 8  # for each building
    sigma: float = 0.06
    rate: float = 0.02
    unevenness: float = 0.6  # how much more a cold minute costs in a dwelling that has had many
    slack: float = 0.0  # added to COMFORT for households without habits
    highest_price: float = 0.3
    seed: int = 101


# First comfort in every kind of building; then, from there, the saving that a narrower margin allows.
STAGES = (Settings(), Settings(generations=850, sigma=0.05, slack=0.1, highest_price=0.06))


@dataclass(frozen=True)
class Progress:
    generation: int
    actor: Arrays
    saving_pct: Array  # for each of KINDS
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


class TrialBuildings:
    """Buildings that go on under the mean actor (copy 0), while further copies of each run the trials."""

    def __init__(self, buildings: list[Building], copies: int, unevenness: float) -> None:
        self._plant = HeatingPlant(buildings, copies)
        self._control = Control(HotWaterTank(self._plant.agents, NO_DISINFECTION))
        self._copies, self._unevenness = copies, unevenness
        self._ends = np.cumsum([building.dwellings * copies for building in buildings])

        # Scores are relative to the RBC's energy and discomfort in an average generation.
        baseline = run_rbc(buildings)
        rbc, generations = baseline.totals(), SETTLING + LIFE - 1  # the plant leaves the first two days unscored
        self._building_of = baseline.circuit_of
        self._tapping, self._rbc_j = rbc.tapping_min / generations, rbc.corrected_j / generations
        self._rbc_cold = np.bincount(baseline.circuit_of, rbc.cold_min / rbc.tapping_min)
        self._cold_so_far = np.full(baseline.agents, 0.3)

    def run(self, actors: list[Arrays]) -> Array:
        """One generation, with a stack of actors for each building. Returns `_scores`."""
        plant, everyone = self._plant, np.ones(self._plant.agents, bool)
        self._control.fork(plant.align_copies())
        stored_j = plant.totals().stored_j
        for _ in range(STEPS):
            observation = self._control.perceive(plant.readings(), plant.now)
            parts = np.split(np.ascontiguousarray(observation.features), self._ends[:-1])
            by_copy = [part.reshape(self._copies, -1, part.shape[1]) for part in parts]
            logits = np.vstack([each.reshape(-1, 2) for each in map(forward, actors, by_copy)])
            ask = (logits[:, 1] > logits[:, 0]) & observation.mask[:, 1]
            plant.step(self._control.act(observation, ask, everyone)[0])
        return self._scores(stored_j)

    def _scores(self, stored_before_j: Array) -> Array:
        """Saving, discomfort and priced discomfort against the RBC's, each as (buildings, copies)."""
        plant, totals = self._plant, self._plant.totals()
        # Heat left in the tanks is worth what it costs to make, so that ending a generation empty gains nothing.
        used_j = totals.corrected_j - (totals.stored_j - stored_before_j) / 2
        cold = totals.cold_min / self._tapping[plant.household_of]
        self._cold_so_far += cold[plant.circuit_of % self._copies == 0]
        typical = np.bincount(self._building_of, self._cold_so_far) / np.bincount(self._building_of)
        emphasis = 1 + self._unevenness * (self._cold_so_far / typical[self._building_of] - 1)
        sums = [np.bincount(plant.circuit_of, cold * weight) for weight in (1, emphasis[plant.household_of])]
        saving = 1 - used_j.reshape(-1, self._copies) / self._rbc_j[:, None]
        return np.array([saving, *(total.reshape(-1, self._copies) / self._rbc_cold[:, None] for total in sums)])


def evolve(settings: Settings, start: Progress | None = None) -> Iterator[Progress]:
    """Yields whenever the buildings are replaced, with the actor averaged over their generations."""
    random = np.random.default_rng([settings.seed, start.generation if start else 0])
    actor = start.actor if start else threshold_actor(random)
    aims = [COMFORT[habits] + (settings.slack if habits in ("irregular", "gentle") else 0) for _, habits in KINDS]
    price = np.minimum(start.price, settings.highest_price) if start else np.full(len(KINDS), USUAL_PRICE)
    layout = Layout(actor)
    evolution = Evolution(layout.flatten(actor), settings.sigma, random, DECAY)
    copies, cast = 1 + 2 * settings.pairs, np.array(CAST)
    building_of_pair = np.arange(len(cast))[:, None].repeat(settings.pairs, axis=1)
    for first in range(start.generation if start else 0, settings.generations, LIFE):
        day = int(random.integers(90 - 2 * (SETTLING + LIFE)))
        days = range(day, day + 2 * (SETTLING + LIFE))
        buildings = [randomised(KINDS[kind][1], KINDS[kind][0], days, random) for kind in cast]
        plants = TrialBuildings(buildings, copies, settings.unevenness)
        for _ in range(SETTLING):
            plants.run([layout.split(np.tile(evolution.mean, (copies, 1)))] * len(cast))
        means, results = [], []
        for generation in range(first, first + LIFE):
            trials = np.hstack([np.tile(evolution.mean, (len(cast), 1, 1)), *evolution.ask(building_of_pair.shape)])
            saving, discomfort, priced = plants.run([layout.split(stack) for stack in trials])
            plus, minus = np.hsplit((saving - price[cast, None] * priced)[:, 1:], 2)
            emphasis = np.maximum(price[cast, None] / USUAL_PRICE, 1) ** 0.3  # a kind that stays cold counts more
            rate = settings.rate * (1 - 0.9 * generation / settings.generations)
            evolution.tell(plus - minus, building_of_pair, rate, emphasis)
            means.append(evolution.mean)
            results.append((saving[:, 0], discomfort[:, 0]))
        saved, ratio = (np.bincount(cast, result) / np.bincount(cast) for result in np.mean(results, axis=0))
        price = np.clip(price * np.exp(np.clip(ratio - aims, -0.2, 0.2)), 0.01, settings.highest_price)
        yield Progress(first + LIFE, actor=layout.split(np.mean(means, axis=0)), saving_pct=100 * saved, price=price)
