"""What passes between simulated devices and the round engine: pauses, delay, dropout, faults and masks.

It knows nothing of how the devices learn. Each round it takes their deltas, and gives them the newest weights.
"""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from coordinator.federation.engine import RoundEngine
from coordinator.federation.strategy import from_group, in_group
from stoker.arrays import Array, Arrays
from stoker.wire import codec
from stoker.wire.messages import Update, sealed_size
from stoker.wire.refusals import Refusal
from stoker.wire.sender import Sender
from stoker_lab.fleets.masked_sums import cohort_sums
from stoker_lab.fleets.methods import Conditions


def agent_name(agent: int) -> str:
    return f"agent-{agent:02d}"


class Exchange:
    def __init__(self, engine: RoundEngine, first: Arrays, model: str, agents: int, conditions: Conditions) -> None:
        self.engine, self._model, self._agents, self._conditions = engine, model, agents, conditions
        engine.advance(first)
        self._senders = [Sender(engine.head.layout.size, conditions.keep) for _ in range(agents)]

    def start_episode(self, random: np.random.Generator) -> None:
        """Every agent starts from the newest weights, and time starts from 0."""
        self.engine.forget_past_releases()
        self._random, self._round = random, 0
        self._bases = [self.engine.head_hash] * self._agents
        self._due = np.full(self._agents, -1)  # the round in which each agent's update arrives

    def round(
        self, weights: Array, deltas: Array, rewards: Array, spoiled: bool, last: bool, idle: Collection[int] = ()
    ) -> list[int]:
        """Updates arrive spread over the round, in random order. Agents that are free then take the newest release.

        Each array has a row for each agent. Faulty agents misbehave if `spoiled`, `idle` ones have no delta, and the
        `last` round of an episode releases whatever is waiting. It changes `weights`, and returns each update's size.
        """
        conditions, engine, now = self._conditions, self.engine, self._round
        faulty = conditions.faults.agents(self._agents) if spoiled else range(0)
        for agent, sender in enumerate(self._senders):
            if (
                agent not in idle
                and self._due[agent] < now
                and not (engine.synchronous and engine.waiting[(agent_name(agent),)])
            ):
                delta = conditions.faults.spoil(deltas[agent], self._random) if agent in faulty else deltas[agent]
                sender.add(delta, float(rewards[agent].mean()))
                if sender.due(engine.longest_pause):
                    self._due[agent] = now + (conditions.straggle if agent % 3 == 1 else 0)
        online = self._random.random(self._agents) >= conditions.dropout
        arriving = self._random.permutation(np.flatnonzero(online & (self._due == now)))
        names = {agent_name(agent) for agent in np.flatnonzero(online).tolist()}
        sizes: list[int] = []
        if conditions.secure:
            sizes = self._sum_in_cohorts(online)
            self._release_if_due(now + 1, names)
        else:
            for place, agent in enumerate(arriving, 1):
                at = now + place / len(arriving)
                lies = agent in faulty and conditions.faults.kind == "liar"
                sizes.append(self._submit(agent, at, None if lies else float(rewards[agent].std())))
                self._release_if_due(at, names)
        if last and engine.buffer:
            engine.adopt(engine.merge(), now + 1)
        for agent in np.flatnonzero(last | (online & (self._due <= now))).tolist():
            weights[agent], self._bases[agent] = engine.head.flat, engine.head_hash
        self._round += 1
        return sizes

    def restart(self, weights: Arrays) -> None:
        """The candidate goes back to these weights, and work on the earlier ones is dropped."""
        self.engine.restart(weights)
        self._senders = [Sender(self.engine.head.layout.size, self._conditions.keep) for _ in range(self._agents)]
        self._bases, self._due = [self.engine.head_hash] * self._agents, np.full(self._agents, -1)

    def _sum_in_cohorts(self, online: Array) -> list[int]:
        """An agent that drops out leaves before its offer, its shares or its masked delta. So none of it arrives."""
        engine, random, base, sizes = self.engine, self._random, self.engine.head_hash, list[int]()
        leaves = {agent_name(agent): int(random.integers(3)) for agent in np.flatnonzero(~online).tolist()}
        due = {agent_name(agent): self._senders[agent] for agent in np.flatnonzero(self._due == self._round).tolist()}
        senders = {name: due[name] for name in due if leaves.get(name) != 0 and engine.strategy.ask_to_join(name)}
        for total in cohort_sums(senders, base, leaves, random, sizes, self._conditions.shared_noise):
            engine.receive(total.members, base, codec.encode(total.delta, 1), self._round + 1, total.coherence)
        return sizes

    def _submit(self, agent: int, at: float, reward_spread: float | None) -> int:
        """A liar has no spread to report: it claims perfect statistics."""
        name, base, data = agent_name(agent), self._bases[agent], self._senders[agent].take(self.engine.longest_pause)
        with suppress(Refusal):  # too stale after a long absence, as in the field
            self.engine.receive((name,), base, data, at, reward_spread=reward_spread)
        return sealed_size(Update("0" * 8, name, self._model, 1, base, data))

    def _release_if_due(self, at: float, online: set[str]) -> None:
        if self.engine.ready(at, online - self.engine.strategy.quarantined()):
            self.engine.adopt(self.engine.merge(), at)

    def state(self) -> Arrays:
        """Call it between episodes."""
        state = self.engine.state()
        for agent, sender in enumerate(self._senders):
            state |= in_group(f"sender{agent}", sender.state) | in_group(f"pace{agent}", sender.pace())
        return state

    def restore(self, state: Arrays, weights: Arrays) -> None:
        self.engine.restore(state, weights)
        for agent, sender in enumerate(self._senders):
            sender.state = from_group(f"sender{agent}", state)
            if pace := from_group(f"pace{agent}", state):  # older checkpoints have none
                sender.restore_pace(pace)
