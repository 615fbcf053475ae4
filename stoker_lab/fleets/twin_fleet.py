"""A simulated fleet that learns in twins, with the field's trials between what it learns and what its plants run.

Sites run stable and learn on the candidate. A snapshot of that becomes stable only after the twins' vote and the
canaries' real results. A site that learns independently is a fleet of one, with trials of its own.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from coordinator.releases.trial import Device, Trial
from coordinator.releases.verdict import Rollout
from stoker.arrays import Array
from stoker.control.tick import Control, compared_figures
from stoker.learning.twin_learner import LOG_TICKS
from stoker.plants import Plant
from stoker.wire.messages import Period, Vote
from stoker.wire.trials import OBJECTION, period_length_s, vote_percent
from stoker_lab.fleets.exchange import agent_name
from stoker_lab.fleets.federation import Federation, fleet_actor

USUAL_ROUNDS = 35  # 15 minutes of a 100 ms loop


@dataclass
class _Fleet:
    agents: list[int]
    trial: Trial
    stable: Array
    version: int = 0  # of stable


class TwinFederation(Federation):
    """`weights` are what each site runs between trials: stable, or an earlier release if its twin objected to that.

    The whole run is one episode, since twins need an unbroken log. Versions are the periods of their nomination.
    """

    def episode(self) -> Iterator[None]:
        experiment, seed, agents = self.experiment, self._plant_seed(0), self.experiment.agents
        plant, control = self._plant_for(seed), Control(self.task(agents, self.limits), seed=seed + 1)
        self._random, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        self._exchange.start_episode(self._random)
        groups = [[agent] for agent in range(agents)] if experiment.method == "independent" else [list(range(agents))]
        period_s = period_length_s(self.task.spec().round_s)
        self._fleets = [_Fleet(group, Trial(Rollout(), period_s), self.weights[0].copy()) for group in groups]
        self.candidate, self._nominee = self.weights.copy(), self.weights.copy()
        self.decisions: list[tuple[int, str]] = []  # each with its round
        log = np.zeros((agents, 0, len(self.task.signals) + len(self.task.commands)))
        self._own_versions = np.zeros(agents, int)  # of `weights`
        self._objects = np.zeros(agents, bool)  # to the present nominee
        self._versions: list[Array] = []  # that each site ran, for each period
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
            self._replay(log, period)
            for fleet in self._fleets:
                self._decide(fleet, period + 1)
            self.unsafe_commands = plant.unsafe_commands
            yield

    @property
    def result(self) -> Array:
        return self._fleets[0].stable

    def _run_period(self, plant: Plant, control: Control, period: int) -> Array:
        """Runs the plants, reports their means, and returns their logs."""
        task, running, versions, trials = control.task, self.weights.copy(), self._own_versions.copy(), self._trials()
        for agent, trial in trials.items():
            if nominee := trial.version_for(agent_name(agent), period):
                running[agent], versions[agent] = self._nominee[agent], nominee
        self._versions.append(versions)
        actor, rows, figures = fleet_actor(self.layout, running), [], []
        for _ in range(task.round_ticks):
            readings = plant.readings()
            step = control.step(readings, plant.now, actor)
            plant.step(step.commands)
            rows.append(np.column_stack([*(readings[signal.name] for signal in task.signals), step.commands]))
            figures.append(compared_figures(task, step))
        means = {name: np.nanmean([tick[name] for tick in figures], axis=0) for name in figures[0]}
        rewards = means.pop("reward")
        for agent, trial in trials.items():
            costs = {name: float(values[agent]) for name, values in means.items()}
            trial.report(agent_name(agent), Period(period, int(versions[agent]), rewards[agent], costs), period)
        self.rewards.append(float(rewards.mean()))
        return np.stack(rows, axis=1)

    def _vote(self, period: int) -> None:
        voters = {a: trial for a, trial in self._trials().items() if trial.needs_vote(agent_name(a))}
        for agent, percent in self._compare(voters.keys()).items():
            voters[agent].vote(agent_name(agent), Vote(voters[agent].state.nominee, self._sent(agent, percent, period)))
            self._objects[agent] = percent < OBJECTION

    def _replay(self, log: Array, period: int) -> None:
        """Sites that have just run the nominee replay all their periods on it."""
        trials = self._trials()
        tried = np.equal(self._versions, [trial.state.nominee or -1 for trial in trials.values()]).T
        canaries = [a for a in np.flatnonzero(tried[:, -1]).tolist() if agent_name(a) in trials[a].votes]
        ticks = tried.repeat(self.task.round_ticks, axis=1)[:, -log.shape[1] :]
        for agent, percent in self._compare(canaries, np.where(ticks[..., None], log, np.nan)).items():
            vote, periods = trials[agent].votes[agent_name(agent)], int(tried[agent].sum())
            trials[agent].vote(
                agent_name(agent), Vote(vote.nominee, vote.percent, periods, self._sent(agent, percent, period))
            )

    def _trials(self) -> dict[int, Trial]:
        return {agent: fleet.trial for fleet in self._fleets for agent in fleet.agents}

    def _compare(self, agents: Collection[int], ran: Array | None = None) -> dict[int, int]:
        """The percent that the nominee saves, for those who can tell."""
        if not agents:
            return {}
        central, trials = self.experiment.method == "central", self._trials()
        nominee, stable = self.layout.split(self._nominee), self.layout.split(self.weights)
        savings = self._learner.compare(nominee, stable, [0] if central else agents, ran)
        assert savings is not None
        found = {agent: savings[0 if central else agent] for agent in agents}
        return {
            a: vote_percent(saved, error, trials[a].voters) for a, (saved, error) in found.items() if np.isfinite(saved)
        }

    def _sent(self, agent: int, percent: int, period: int) -> int:
        """Faulty sites spoil the votes that they send, as they do their deltas."""
        faults = self.experiment.faults
        if agent not in faults.agents(self.experiment.agents) or period < faults.from_round:
            return percent
        return vote_percent(faults.spoil(np.array([percent / 100]), self._random)[0], 0, 1)

    def _decide(self, fleet: _Fleet, period: int) -> None:
        trial, own, quarantined = fleet.trial, fleet.agents, self.engine.strategy.quarantined()
        names = [name for name in map(agent_name, own) if name not in quarantined]
        doubted = self.engine.strategy.doubted()
        if decision := trial.decide(period, {name: Device(name, judges=name not in doubted) for name in names}):
            if decision.action == "promote":
                willing = [agent for agent in own if not self._objects[agent]]
                fleet.stable, fleet.version = self._nominee[own[0]].copy(), decision.nominee
                self.weights[willing], self._own_versions[willing] = fleet.stable, fleet.version
            elif decision.action in ("reject", "rollback"):
                self.candidate[own] = fleet.stable
                self._exchange.restart(self.layout.split(fleet.stable.copy()))
            self.decisions.append((period, decision.action))
        newest = self.engine.head.flat if self.experiment.federated else self.candidate[own[0]]
        if trial.wants_nominee and not any((newest == old).all() for old in (fleet.stable, self._nominee[own[0]])):
            self._nominee[own], self._objects[own] = newest, False
            trial.nominate(period, fleet.version)
