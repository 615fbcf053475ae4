"""One control tick for a batch of agents, without I/O. The field, the wired bench and training all run this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.lanes import missing, where
from stoker.policy import distribution
from stoker.tasks.task import Task

GOOD, MISSING, IMPLAUSIBLE, FROZEN = range(4)
_FAULT_WORDS = ("", "missing", "implausible", "frozen")
LONGEST_STEP = 3.5  # periods; a longer wait, or a step back, is a gap that no timer counts
SAVED_EXPLORATION = 4.0  # unused exploration that an agent can save up, in ticks

Actor = Callable[[Array], Array]  # normalised features -> the actor's outputs


@dataclass(slots=True)
class Percept:
    """What the agents know before they act."""

    now: Moment
    readings: Arrays  # NaN where a reading cannot be trusted
    faults: Array  # (signals, agents)
    features: Array  # (agents, features), within -1..1
    mask: Array
    reward: Array  # for the period that just ended
    usable: Array  # the policy may act
    follows: bool  # the tick before this one was a period ago


@dataclass(slots=True)
class Step:
    """What the agents decided."""

    percept: Percept
    outputs: Array  # of the actor
    action: Array
    sampled: Array  # the action was drawn from the policy's distribution
    explored: Array  # and is not its best
    by_policy: Array  # the policy proposed; otherwise the fallback did
    commands: Array
    rule: Array  # index in the task's rules, or -1
    trouble: str  # why no agent's policy could act, if that is so


def scaling(task: Task) -> tuple[Array, Array]:
    """The centre and the gain that bring each feature to -1..1, as columns."""
    spans = np.array([(span.low, span.high) for span in task.features], np.float32)
    return spans.mean(axis=1, keepdims=True), 2 / np.diff(spans)


def time_since(last_utc_s: float, now: Moment, period_s: float) -> float:
    elapsed_s = now.utc_s - last_utc_s
    return elapsed_s if 0 <= elapsed_s <= LONGEST_STEP * period_s else 0.0


def screen(
    value: Any, last: Any, unchanged_s: Any, low: Any, high: Any, frozen_s: Any, elapsed_s: float
) -> tuple[Any, Any, Any, Any]:
    """The value or NaN, and its fault; then `last` and `unchanged_s` for the next tick."""
    plausible = (value >= low) & (value <= high)
    # A gap in the readings neither clears a stuck sensor nor counts against it.
    unchanged_s = where(plausible, (unchanged_s + elapsed_s) * (value == last), unchanged_s)
    fault = where(plausible, FROZEN * (unchanged_s >= frozen_s), IMPLAUSIBLE - missing(value))
    return where(fault == GOOD, value, np.nan), fault, where(plausible, value, last), unchanged_s


def explain(task: Task, rule: int, chose: str, faults: Sequence[int], trouble: str) -> tuple[str, str]:
    """A decision's source and reason. `chose` is what the policy did, if it acted."""
    ruled = task.rules[rule].reason if rule >= 0 else ""
    if chose:
        return ("safety", ruled) if ruled else ("policy", f"the policy {chose}")
    named = zip(task.signals, faults, strict=True)
    causes = [f"{signal.name} is {_FAULT_WORDS[fault]}" for signal, fault in named if fault and not signal.optional]
    cause = ", ".join(causes) or trouble or "the policy's output is not finite"
    return "fallback", f"{cause}; {ruled}" if ruled else cause


class Control:
    """Readings -> features -> mask -> policy -> safety filter."""

    def __init__(self, task: Task, explore: float = 0.0, seed: int | None = None) -> None:
        self.task = task
        self.explore = explore
        self.random = np.random.default_rng(seed)
        self._no_outputs = np.full((task.agents, task.outputs()), np.nan, np.float32)
        self._nobody = np.zeros(task.agents, bool)
        signals = task.signals
        self._low, self._high, self._frozen_s, self._required = (
            np.array(column)[:, None]
            for column in zip(*((s.low, s.high, s.frozen_s, not s.optional) for s in signals), strict=True)
        )
        self._centre, self._gain = scaling(task)
        task.memory |= {
            "last_utc_s": np.full(task.agents, np.nan),
            "last_values": np.full((task.agents, len(signals)), np.nan, order="F"),
            "unchanged_s": np.zeros((task.agents, len(signals)), order="F"),
            "explore_credit": np.zeros(task.agents),
        }

    def allow_constant(self, constants: Iterable[tuple[int, str]]) -> None:
        """These agents' signals are given as constants, and so are never taken for stuck sensors."""
        names = [signal.name for signal in self.task.signals]
        self._frozen_s = np.tile(self._frozen_s[:, :1], self.task.agents)
        for agent, name in constants:
            self._frozen_s[names.index(name), agent] = np.inf

    def step(self, readings: Arrays, now: Moment, actor: Actor, trouble: str = "") -> Step:
        """A whole tick. With `trouble`, such as a missed deadline, the fallback acts."""
        percept = self.perceive(readings, now)
        outputs = self._no_outputs.copy()
        if not trouble:
            try:
                outputs[:] = actor(percept.features)
            except Exception as error:  # whatever a policy does, the plant stays under control
                trouble = f"the policy failed: {error}"
        by_policy = percept.usable & np.isfinite(outputs).all(axis=1)
        outputs[~by_policy] = 0
        action, sampled, explored = self._choose(outputs, percept.mask if self.task.choices else None)
        commands, rule = self.act(percept, action, by_policy)
        return Step(percept, outputs, action, sampled & by_policy, explored, by_policy, commands, rule, trouble)

    def perceive(self, readings: Arrays, now: Moment) -> Percept:
        task, m = self.task, self.task.memory
        elapsed_s = time_since(float(m["last_utc_s"][0]), now, task.period_s)
        m["last_utc_s"][:] = now.utc_s
        values = np.array([readings[signal.name] for signal in task.signals])
        values, faults, last, unchanged_s = screen(
            values, m["last_values"].T, m["unchanged_s"].T, self._low, self._high, self._frozen_s, elapsed_s
        )
        m["last_values"], m["unchanged_s"] = last.T, unchanged_s.T
        trusted = {signal.name: value for signal, value in zip(task.signals, values, strict=True)}
        for feed in task.feeds:
            given = np.broadcast_to(readings.get(feed.name, np.nan), (task.agents, feed.length))
            trusted[feed.name] = np.where((given >= feed.low) & (given <= feed.high), given, np.nan)
        features = (np.array(task.observe(trusted, now, elapsed_s), np.float32) - self._centre) * self._gain
        mask = task.mask(trusted)
        # int8 arithmetic turns NaN into ordinary-looking output, so it must be caught here.
        usable = ~((faults > 0) & self._required).any(axis=0) & np.isfinite(features.sum(axis=0)) & mask.any(axis=1)
        features = np.fmin(np.fmax(features, -1), 1).T
        follows = abs(elapsed_s / task.period_s - 1) < 0.5
        return Percept(now, trusted, faults, features, mask, task.reward(trusted), usable, follows)

    def act(self, percept: Percept, action: Array, by_policy: Array) -> tuple[Array, Array]:
        """The only way to a command: the policy's or the fallback's proposal, through the filter."""
        proposed = self.task.command(action)
        if not by_policy.all():
            proposed = np.where(by_policy[:, None], proposed, self.task.fallback(percept.readings, percept.now))
        return self.task.filter(percept.readings, proposed)

    def explain(self, step: Step, agent: int) -> tuple[str, str]:
        """The source and the reason of one agent's decision."""
        task, percept, chose = self.task, step.percept, ""
        if step.by_policy[agent]:
            what = task.choices[step.action[agent]] if task.choices else "these values"
            chose = f"{'explored' if step.explored[agent] else 'chose'} {what}"
        lacking = [
            f"no {feed.name} are known" for feed in task.feeds if np.isnan(percept.readings[feed.name][agent, 0])
        ]
        trouble = ", ".join(lacking) or step.trouble or "the mask is empty" * (not percept.mask[agent].any())
        return explain(task, step.rule[agent], chose, percept.faults[:, agent].tolist(), trouble)

    def _choose(self, outputs: Array, mask: Array | None) -> tuple[Array, Array, Array]:
        """The best action, or a sample while the budget lasts. Only a sample that differs is charged."""
        best = distribution.best(outputs, mask)
        if not self.explore:
            return best, self._nobody, self._nobody
        m = self.task.memory
        credit = np.minimum(m["explore_credit"] + self.explore, SAVED_EXPLORATION)
        sampled = credit >= 1
        action = np.where(sampled, distribution.sample(outputs, mask, self.random).T, best.T).T
        differs = sampled if mask is None else action != best
        m["explore_credit"] = credit - differs
        return action, sampled, differs
