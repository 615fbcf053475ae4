"""A simulated fleet that learns in twins, with the field's trials between what it learns and what its plants run.

Sites run stable and learn on the candidate. A snapshot of that becomes stable only after the twins' vote and the
canaries' real results. A site that learns independently is a fleet of one, with trials of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from coordinator.releases.trial import Device, Trial
from coordinator.releases.verdict import Rollout
from stoker.arrays import Array
from stoker.control.tick import Control, compared_figures
from stoker.learning.twin_learner import LOG_TICKS
from stoker.plants import Plant
from stoker.wire.messages import Period
from stoker.wire.trials import period_length_s, whole_percent
from stoker_lab.fleets.exchange import agent_name
from stoker_lab.fleets.federation import Federation, fleet_actor

USUAL_ROUNDS = 35  # 15 minutes of a 100 ms loop


@dataclass
class _Fleet:
    agents: list[int]
    trial: Trial
    stable: int = 0  # versions are the periods in which they were nominated


class TwinFederation(Federation):
    """`weights` are each site's stable policy. The whole run is one episode, since twins need an unbroken log."""

    def episode(self) -> Iterator[None]:
        experiment, seed, agents = self.experiment, self._plant_seed(0), self.experiment.agents
        plant, control = self._plant_for(seed), Control(self.task(agents, self.limits), seed=seed + 1)
        self._random, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        self._exchange.start_episode(self._random)
        groups = [[agent] for agent in range(agents)] if experiment.method == "independent" else [list(range(agents))]
        period_s = period_length_s(self.task.spec().round_s)
        self._fleets = [_Fleet(group, Trial(Rollout(), period_s)) for group in groups]
        self.candidate, self._nominee = self.weights.copy(), self.weights.copy()
        self.decisions: list[tuple[int, str]] = []  # each with its round
        log = np.zeros((agents, 0, len(self.task.signals) + len(self.task.commands)))
        for period in range(experiment.rounds):
            log = np.hstack([log, self._run_period(plant, control, period)])[:, -LOG_TICKS:]
            start = self.candidate[:1] if experiment.method == "central" else self.candidate
            learned = self._learner.learn(start, {"log": log}, generator)
            assert learned.wants_excitation is not None
            control.explore = experiment.explore * learned.wants_excitation
            if experiment.federated:
                spoiled, rewards = period >= experiment.faults.from_round, learned.rewards[:, None]
                self.update_bytes += self._exchange.round(
                    self.candidate, learned.deltas, rewards, spoiled, last=False, idle=learned.why_not.keys()
                )
            else:
                self.candidate += learned.deltas
            self._vote(period)
            for fleet in self._fleets:
                self._decide(fleet, period + 1)
            self.unsafe_commands = plant.unsafe_commands
            yield

    def _run_period(self, plant: Plant, control: Control, period: int) -> Array:
        """Runs the plants, reports their means, and returns their logs."""
        task, running, versions = control.task, self.weights.copy(), {}
        for fleet in self._fleets:
            for agent in fleet.agents:
                versions[agent] = fleet.trial.version_for(agent_name(agent), period) or fleet.stable
                if versions[agent] != fleet.stable:
                    running[agent] = self._nominee[agent]
        actor, rows, figures = fleet_actor(self.layout, running), [], []
        for _ in range(task.round_ticks):
            readings = plant.readings()
            step = control.step(readings, plant.now, actor)
            plant.step(step.commands)
            rows.append(np.column_stack([*(readings[signal.name] for signal in task.signals), step.commands]))
            figures.append(compared_figures(task, step))
        means = {name: np.nanmean([tick[name] for tick in figures], axis=0) for name in figures[0]}
        rewards = means.pop("reward")
        for fleet in self._fleets:
            for agent in fleet.agents:
                costs = {name: float(values[agent]) for name, values in means.items()}
                fleet.trial.report(agent_name(agent), Period(period, versions[agent], rewards[agent], costs), period)
        self.rewards.append(float(rewards.mean()))
        return np.stack(rows, axis=1)

    def _vote(self, period: int) -> None:
        """Faulty sites spoil their votes as they do their deltas."""
        faults, central = self.experiment.faults, self.experiment.method == "central"
        voters = {
            a: fleet.trial for fleet in self._fleets for a in fleet.agents if fleet.trial.needs_vote(agent_name(a))
        }
        if not voters:
            return
        nominee, stable = self.layout.split(self._nominee), self.layout.split(self.weights)
        savings = self._learner.compare(nominee, stable, [0] if central else voters.keys())
        assert savings is not None
        for agent, trial in voters.items():
            saving = savings[0 if central else agent]
            if agent in faults.agents(self.experiment.agents) and period >= faults.from_round:
                saving = faults.spoil(np.array([saving]), self._random)[0]
            if np.isfinite(saving):
                trial.vote(agent_name(agent), trial.state.nominee, whole_percent(saving))

    def _decide(self, fleet: _Fleet, period: int) -> None:
        trial, own, quarantined = fleet.trial, fleet.agents, self.engine.strategy.quarantined()
        names = [name for name in map(agent_name, own) if name not in quarantined]
        if decision := trial.decide(period, {name: Device(name, judges=True) for name in names}):
            if decision.action == "promote":
                self.weights[own], fleet.stable = self._nominee[own], decision.nominee
            elif decision.action in ("reject", "rollback"):
                self.candidate[own] = self.weights[own]
                self._exchange.restart(self.layout.split(self.weights[0].copy()))
            self.decisions.append((period, decision.action))
        newest = self.engine.head.flat if self.experiment.federated else self.candidate[own[0]]
        if trial.wants_nominee and not any((newest == old[own[0]]).all() for old in (self.weights, self._nominee)):
            self._nominee[own] = newest
            trial.nominate(period, fleet.stable)
