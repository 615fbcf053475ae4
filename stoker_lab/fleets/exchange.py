"""What passes between a simulated fleet and its aggregator in one episode: delay, dropout and faults included."""

from contextlib import suppress

import numpy as np

from coordinator.federation.aggregation import Aggregator
from stoker.arrays import Array
from stoker.wire import codec
from stoker.wire.messages import Update, sealed_size
from stoker.wire.refusals import Refusal
from stoker.wire.sender import Sender
from stoker_lab.fleets.cohorts import cohort_sums
from stoker_lab.fleets.methods import Experiment, PrintedTrust


class Exchange:
    def __init__(
        self,
        experiment: Experiment,
        model: str,
        aggregator: Aggregator,
        senders: list[Sender],
        random: np.random.Generator,
    ) -> None:
        self._experiment, self._model, self._aggregator, self._senders, self._random = (
            experiment,
            model,
            aggregator,
            senders,
            random,
        )
        self._bases = [self._head] * experiment.agents
        self._due = np.full(experiment.agents, -1)  # the round in which each agent's update arrives
        self._round, self._released, self._oldest = 0, -np.inf, 0.0

    @property
    def _head(self) -> bytes:
        return next(reversed(self._aggregator.bases))

    def round(self, weights: Array, deltas: Array, rewards: Array, spoiled: bool, last: bool) -> list[int]:
        """Updates arrive spread over the round, in random order. Agents that are free then take the newest release.

        It changes `weights`, and returns the size of each signed update.
        """
        experiment, aggregator, now = self._experiment, self._aggregator, self._round
        faulty = experiment.faults.agents(experiment.agents) if spoiled else range(0)
        synchronous = aggregator.settings.mode == "synchronous"
        for agent, sender in enumerate(self._senders):
            if self._due[agent] < now and not (synchronous and aggregator.places[(_name(agent),)]):
                delta = experiment.faults.spoil(deltas[agent], self._random) if agent in faulty else deltas[agent]
                sender.add(delta, float(rewards[agent].mean()))
                self._due[agent] = now + experiment.straggle * (agent % 3 == 1)
        online = self._random.random(experiment.agents) >= experiment.dropout
        arriving, sizes = self._random.permutation(np.flatnonzero(online & (self._due == now))), []
        if experiment.secure:
            sizes, arriving = self._sum_in_cohorts(online), arriving[:0]
        learners = [_name(agent) for agent in np.flatnonzero(online).tolist()]
        for place, agent in enumerate(arriving, 1):
            at = now + place / len(arriving)
            self._oldest = self._oldest if aggregator.buffer else at
            lies = agent in faulty and experiment.faults.kind == "liar"
            sizes.append(self._submit(agent, at, None if lies else float(rewards[agent].std())))
            if aggregator.ready(at - self._released + 1e-9, at - self._oldest, learners):
                self._release(at)
        if last:  # an episode leaves nothing in flight
            self._release(now + 1)
            aggregator.bases = dict([aggregator.bases.popitem()])
        for agent in np.flatnonzero(last | (online & (self._due <= now))).tolist():
            weights[agent], self._bases[agent] = aggregator.head.flat, self._head
        self._round += 1
        return sizes

    def _sum_in_cohorts(self, online: Array) -> list[int]:
        """An agent that drops out leaves before its offer, its shares or its masked delta. So none of it arrives."""
        aggregator, random, base, sizes = self._aggregator, self._random, self._head, list[int]()
        leaves = {_name(agent): int(random.integers(3)) for agent in np.flatnonzero(~online).tolist()}
        due = np.flatnonzero(self._due == self._round).tolist()
        senders = {_name(agent): self._senders[agent] for agent in due if leaves.get(_name(agent)) != 0}
        for name in [name for name in senders if not aggregator.trust.hears(name)]:
            del senders[name]
        for total in cohort_sums(senders, base, leaves, random, sizes):
            contribution = aggregator.measure(total.members, base, codec.encode(total.delta, 1), total.coherence)
            aggregator.offer(contribution, self._round + 1)
        self._release(self._round + 1)
        return sizes

    def _submit(self, agent: int, at: float, reward_spread: float | None) -> int:
        """A liar has no spread to report: it claims perfect statistics."""
        aggregator, name, base = self._aggregator, _name(agent), self._bases[agent]
        data = self._senders[agent].take()
        aggregator.trust.attendance.mark(name)
        with suppress(Refusal):  # too stale after a long absence, as in the field
            contribution = aggregator.measure((name,), base, data)
            if isinstance(aggregator.trust, PrintedTrust):
                aggregator.trust.reports[name] = 0.0 if reward_spread is None else reward_spread + contribution.kl
            aggregator.offer(contribution, at)
        return sealed_size(Update("0" * 8, name, self._model, 1, base, data))

    def _release(self, at: float) -> None:
        if self._aggregator.buffer:
            merge = self._aggregator.merge()
            self._aggregator.advance(merge.weights)
            self._aggregator.moments, self._released = merge.moments, at


def _name(agent: int) -> str:
    return f"agent-{agent:02d}"
