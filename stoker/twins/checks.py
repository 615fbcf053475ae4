"""Whether a twin can be trusted, and how far ahead a learner must look in it."""

from dataclasses import dataclass

import numpy as np

from stoker.arrays import Array
from stoker.tasks.task import Limits
from stoker.twins.plant import Rollout, TwinPlant
from stoker.twins.twin import Twin

STARTS = 32
SHORTEST_HORIZON, LONGEST_HORIZON = 12, 120  # ticks
LASTING = 0.3  # the autocorrelation down to which a cost is taken to last
LEAST_SKILL = 0.5
MOST_DISAGREEMENT = 0.35


@dataclass(frozen=True)
class Check:
    horizon: int  # the ticks over which an action is credited with what follows it
    skill: Array  # for each moved signal, over the horizon on held-out stretches: 1 is exact, and 0 is "it stays"
    disagreement: Array  # for each command: how far the members differ on its effect, as a share of that effect

    @property
    def known(self) -> Array:
        """The commands whose effect the log shows."""
        return (self.disagreement <= MOST_DISAGREEMENT) & (self.skill.max() >= LEAST_SKILL)

    def doubt(self, twin: Twin) -> str:
        """Why the twin must not be learned in, or nothing."""
        if self.known.any():
            return ""
        if self.skill.max() < LEAST_SKILL:
            return f"the twin cannot predict held-out stretches of the log {self.horizon} ticks ahead"
        names = ", ".join(span.name for span in twin.task.commands)
        return f"the log does not show the effect of {names}: the twin's members disagree on it"


def check(twin: Twin, limits: Limits | None, random: np.random.Generator) -> Check:
    horizon = _horizon(twin, limits, random)
    predicted, logged = held_out_runs(twin, horizon, random)
    missed = ((predicted.mean(axis=1) - logged) ** 2).sum(axis=(0, 1))
    drifted = ((logged - logged[0]) ** 2).sum(axis=(0, 1))
    responses = _pulse_responses(twin, horizon, random)
    scatter, size = responses.var(axis=2, ddof=1).sum(axis=(0, 2)), (responses.mean(axis=2) ** 2).sum(axis=(0, 2))
    varies = twin.varies[len(twin.task.signals) :]
    disagreement = np.where(varies, np.sqrt((scatter + 1e-12) / (size + 1e-12)), np.inf)
    return Check(horizon, (drifted - missed) / (drifted + 1e-9), disagreement)


def held_out_runs(twin: Twin, ticks: int, random: np.random.Generator) -> tuple[Array, Array]:
    """The moved signals as each member predicts them from the logged commands alone, and as they were logged.

    Both are scaled. They are (ticks, members, starts, moved) and (ticks, starts, moved).
    """
    first = np.arange(len(twin.steps) - ticks)
    first = first[twin.held_out[first] & twin.held_out[first + min(ticks, len(first) // 50)]]
    gaps = twin.steps[first + ticks] - twin.steps[first] - ticks
    starts = random.choice(first[gaps <= np.quantile(gaps, 0.3)], 2 * STARTS)
    rollout, predicted = Rollout(twin, np.tile(starts, (twin.members, 1)), 1, ticks), []
    for _ in range(ticks):
        predicted.append(rollout.scaled[0][..., twin.moved])
        rollout.step(rollout.values[:, len(twin.task.signals) :], disturbed=False)
    return np.array(predicted), twin.scaled[twin.steps[starts + np.arange(ticks)[:, None]]][..., twin.moved]


def _horizon(twin: Twin, limits: Limits | None, random: np.random.Generator) -> int:
    """Twice the time for which a high cost lasts in the log. No controller removes one faster than its dead time."""
    starts = random.integers(len(twin.steps), size=(twin.members, STARTS // 4))
    plant = TwinPlant([twin], [starts], 1, 2 * LONGEST_HORIZON, limits)
    rewards = np.nan_to_num([plant.follow_log().reward for _ in range(plant.steps_left)])
    rewards -= np.median(rewards)
    rewards = np.sign(rewards) * np.sqrt(np.abs(rewards))  # so that a few large costs do not decide alone
    rewards -= rewards.mean()
    lags = np.arange(1, LONGEST_HORIZON // 2 + 1)
    covariance = np.array([np.mean(rewards[lag:] * rewards[:-lag]) for lag in lags])
    return int(
        np.clip(2 * (1 + np.cumprod(covariance > LASTING * covariance[0]).sum()), SHORTEST_HORIZON, LONGEST_HORIZON)
    )


def _pulse_responses(twin: Twin, ticks: int, random: np.random.Generator) -> Array:
    """What a little more of each command, for a moment, does to the log: (ticks, commands, members, moved)."""
    signals, commands = len(twin.task.signals), len(twin.task.commands)
    starts = np.tile(random.integers(len(twin.steps), size=STARTS), (twin.members, 1))
    pulses = np.repeat(np.eye(1 + commands, commands, -1) * 0.3 * twin.spread[signals:], starts.size, axis=0)
    rollout, states = Rollout(twin, starts, 1 + commands, ticks), []
    for tick in range(ticks):
        rollout.step(rollout.values[:, signals:] + (pulses if tick < ticks / 8 else 0))
        states.append(rollout.scaled[..., twin.moved].mean(axis=2))
    return np.array(states)[:, 1:] - np.array(states)[:, :1]
