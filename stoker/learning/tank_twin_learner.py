"""Improves a tank's policy in a twin of its building, for the least energy at a comfort no worse than the RBC's.

1. An agent fits a building to the logs of all its flats. The flats that it cannot see live its own flats' days.
2. In each round the twin lives two more days. Mirrored changes to the weights show which way saves energy, at a price
   on discomfort.
3. The policy is also made a little warmer or colder, by how far the twin's comfort was from the aim.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from stoker.arrays import Array, Arrays
from stoker.learning.building_evolution import (
    COMFORT,
    HIGHEST_PRICE,
    LIFE,
    LOWEST_PRICE,
    SETTLING,
    USUAL_PRICE,
    Standardised,
)
from stoker.learning.evolution import Evolution
from stoker.learning.learner import Learned, Learner, numpy_generator, weights_of
from stoker.learning.tank_actor import actor_of, sharpened, sharpness, warmer
from stoker.policy.network import Layout
from stoker.tasks.tank.limits import TankLimits
from stoker.tasks.task import Limits, Model
from stoker.twins.heating.fitting import FittedBuilding, FlatRows, Question, fit_building
from stoker.twins.heating.flat import FITTED_DAYS
from stoker.twins.heating.trials import GENERATION_DAYS, TrialBuildings
from stoker.twins.log import NoTwin

REFIT_ROUNDS = 180  # equipment is fitted again after so many; its newest days are taken in with each new twin
PRICE_GAIN = 0.08  # the price of discomfort grows by this share in a round that misses the aim by the RBC's discomfort
LARGEST_MISS = 1.5


@dataclass(frozen=True)
class Settings:
    pairs: int = 8
    sigma: float = 0.05
    rate: float = 0.02
    warming_k: float = 1.0  # in a round that misses the aim by the RBC's discomfort
    compared: int = 12  # the generations for which two policies are compared


@dataclass
class _Agent:
    building: FittedBuilding | None = None
    why_not: str = ""
    refit_in: int = 0  # rounds
    price: float = USUAL_PRICE
    evolution: Evolution | None = None


class TankTwinLearner(Learner):
    """Its experience is `log`: (flats, ticks, signals and `charge` and local time). Agents have equally many flats."""

    def __init__(self, limits: TankLimits, layout: Layout, agents: int, settings: Settings) -> None:
        self._limits, self._layout, self._settings = limits, layout, settings
        self._agents = [_Agent() for _ in range(agents)]
        self.state, self.step_size = {}, settings.rate
        self._logs: Sequence[Array] = []  # for each agent
        self._trials: TrialBuildings | None = None
        self._learning: list[int] = []  # the agents whose twins are in the trials
        self._rounds_left = 0  # for those twins
        self._random = np.random.default_rng(0)  # each round replaces it

    @classmethod
    def for_device(cls, model: type[Model], layout: Layout, limits: Limits | None) -> Self:
        assert isinstance(limits, TankLimits)
        return cls(limits, layout, 1, Settings())

    def learn(self, start: Array, experience: Arrays, random: torch.Generator, rate_scale: float = 1.0) -> Learned:
        self._random = numpy_generator(random)
        self._logs = np.split(experience["log"], len(self._agents))
        weights = [self._layout.split(row) for row in start]
        self._renew_twins([actor_of(each) for each in weights])
        deltas, rewards = np.zeros_like(start), np.zeros(len(start))
        if self._learning:
            actors, costs = self._generation([actor_of(weights[index]) for index in self._learning], rate_scale)
            for index, actor, cost in zip(self._learning, actors, costs, strict=True):
                deltas[index], rewards[index] = self._layout.flatten(weights[index] | actor) - start[index], -cost
        why_not = {index: agent.why_not for index, agent in enumerate(self._agents) if not agent.building}
        return Learned(deltas, rewards, why_not)

    def compare(
        self, proposed: Arrays, current: Arrays | None, agents: Collection[int] | None = None, ran: Array | None = None
    ) -> Array:
        """The RBC stands for the classical controller. With `ran`, the twin lives only the days since it first ran."""
        savings, buildings = np.full((len(self._agents), 2), np.nan), {}
        for index in self._learning if agents is None else set(self._learning).intersection(agents):
            building = self._agents[index].building
            assert building
            with suppress(NoTwin):
                buildings[index] = building if ran is None else building.living(self._flats(index, ran))
        if not buildings:
            return savings
        sides = [proposed, current] if current else [proposed]
        actors = [weights_of(actor_of(side), index) for side in sides for index in buildings]
        trials = self._new_trials(list(buildings.values()), self._settings.compared, 1, repeats=len(sides))
        trials.settle(actors, SETTLING)
        scores = []
        for _ in range(self._settings.compared):
            own = trials.run(trials.alike(actors))[:2, :, 0]
            scores.append([*np.hsplit(own, len(sides)), trials.rbc_scores[:, : len(buildings)]])
        savings[list(buildings)] = _share_saved(np.array(scores))
        return savings

    def _renew_twins(self, actors: list[Arrays]) -> None:
        """Twins that have lived all their days are made anew from the newest logs, as are those that are lacking."""
        self._rounds_left -= 1
        for index, agent in enumerate(self._agents):
            agent.refit_in -= 1
            if self._rounds_left <= 0 or not agent.building:
                self._fit(agent, self._flats(index))
        buildings = {index: agent.building for index, agent in enumerate(self._agents) if agent.building}
        if buildings and (self._rounds_left <= 0 or list(buildings) != self._learning):
            self._trials = self._new_trials(list(buildings.values()), LIFE, 1 + 2 * self._settings.pairs)
            self._trials.settle([actors[index] for index in buildings], SETTLING)
            self._rounds_left = LIFE
        self._learning = list(buildings)

    def _fit(self, agent: _Agent, flats: dict[str, FlatRows]) -> None:
        try:
            if agent.building and agent.refit_in > 0:
                agent.building = agent.building.living(flats)
            else:
                agent.building = fit_building(flats, self._question(len(flats)), self._random)
                days = max(len(flat.log.whole_days) for flat in agent.building.flats.values())
                agent.refit_in = REFIT_ROUNDS if days >= FITTED_DAYS else 0
        except NoTwin as error:
            agent.building, agent.why_not = None, str(error)

    def _question(self, flats: int) -> Question:
        limits = self._limits
        if flats == 1 and not limits.dwellings:
            raise NoTwin("set limits.dwellings to the number of flats on the circuit, since its twin is a building")
        dwellings = max(limits.dwellings or flats, flats)
        return Question(dwellings, min(limits.equipped or dwellings, dwellings), limits)

    def _flats(self, agent: int, ran: Array | None = None) -> dict[str, FlatRows]:
        logs = self._logs[agent]
        if ran is not None:
            first_s = np.fmin.reduce(np.split(ran, len(self._agents))[agent][..., -1], axis=None, initial=np.inf)
            logs = np.where(logs[..., -1:] >= first_s, logs, np.nan)
        return {f"flat {place}": FlatRows(log[:, :-1], log[:, -1]) for place, log in enumerate(logs, 1)}

    def _new_trials(
        self, buildings: list[FittedBuilding], generations: int, copies: int, repeats: int = 1
    ) -> TrialBuildings:
        twins = [each.sample(GENERATION_DAYS * (SETTLING + generations), self._random) for each in buildings]
        equipped = [each.question.equipped / each.question.dwellings for each in buildings]
        return TrialBuildings(twins * repeats, np.array(equipped * repeats), copies, self._limits)

    def _generation(self, actors: list[Arrays], rate_scale: float) -> tuple[list[Arrays], Array]:
        """Returns the improved actors, and what the given ones cost."""
        trials, settings, agents = self._trials, self._settings, [self._agents[index] for index in self._learning]
        assert trials
        spaces, stacks = [], []
        for agent, actor, features in zip(agents, actors, trials.features(), strict=True):
            spaces.append(space := Standardised(actor, features))
            mean = space.flat(sharpened(actor, 1 / sharpness(actor)))
            agent.evolution = agent.evolution or Evolution(mean, settings.sigma, self._random)
            agent.evolution.mean = mean
            stacks.append(space.actor(np.vstack([mean, *np.vstack(agent.evolution.ask((1, settings.pairs)))])))
        saving, discomfort, priced = trials.run(stacks)
        misses = np.clip(discomfort[:, 0] - COMFORT * trials.rbc_scores[1], -LARGEST_MISS, LARGEST_MISS)

        improved = []
        for place, agent in enumerate(agents):
            assert agent.evolution
            plus, minus = (saving[place] - agent.price * priced[place])[1:].reshape(2, 1, -1)
            agent.evolution.tell(plus - minus, np.zeros(plus.shape, int), settings.rate * rate_scale)
            agent.price = float(np.clip(agent.price * np.exp(PRICE_GAIN * misses[place]), LOWEST_PRICE, HIGHEST_PRICE))
            actor = warmer(spaces[place].actor(agent.evolution.mean), settings.warming_k * rate_scale * misses[place])
            improved.append(sharpened(actor, sharpness(actors[place])))
        return improved, _cost(saving[:, 0] - trials.rbc_scores[0], COMFORT + misses)


def _cost(saving: Array, discomfort: Array) -> Array:
    """Energy as a share of the RBC's. Discomfort is cheap up to the aim, and dear beyond it."""
    return 1 - saving + LOWEST_PRICE * discomfort + HIGHEST_PRICE * np.maximum(discomfort - COMFORT, 0)


def _share_saved(scores: Array) -> Array:
    """For each twin, the first side's saving over the second, and its standard error by the jackknife.

    `scores` are (generations, sides with the RBC last, saving and discomfort, twins).
    """
    count, total = len(scores), scores.sum(axis=0)
    means = np.array([total / count, *((total - scores) / (count - 1))])
    saving, discomfort = means[:, :, 0], means[:, :, 1]
    costs = _cost(saving - saving[:, -1:], discomfort / discomfort[:, -1:].clip(0.1))
    shares = 1 - costs[:, 0] / costs[:, 1]
    return np.column_stack([shares[0], shares[1:].std(axis=0) * (count - 1) ** 0.5])
