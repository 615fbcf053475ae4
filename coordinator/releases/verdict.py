"""Whether the candidate did better or worse than stable, from whole groups' daily means. It does no I/O.

Dwellings on one circuit share their fate, so a group's day is one observation. Each metric is regressed on "ran the
candidate", with an effect for each group and, where groups ran different channels on the same day, for each day.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from stoker.arrays import Array
from stoker.settings import Table

SURE = 0.999  # for a rollback, which is looked for every day
LIKELY = 0.9  # for a promotion
SMALLEST_MARGIN = 0.002


class Rollout(Table):
    """The `[rollout]` table."""

    automatic: bool = True  # if not, canaries always run the candidate, and only operators change stable
    trial_days: int = Field(7, ge=2, le=21)  # on the candidate, before it can be promoted
    tolerance: float = Field(0.1, gt=0, le=1)  # how much worse a metric may get, as a share of its usual value
    canary_groups: list[str] = Field(default_factory=list)  # besides those in which a device learns


@dataclass(frozen=True)
class GroupDay:
    group: str
    day: int
    candidate: bool
    costs: dict[str, float]  # lower is better; "reward" is negated


@dataclass(frozen=True)
class Verdict:
    action: Literal["promote", "rollback", "wait"]
    why: str


def judge(days: list[GroupDay], rollout: Rollout) -> Verdict:
    tried = len({row.day for row in days if row.candidate})
    doubts = []
    # A metric counts only if most groups report it, so that one device cannot invent its own.
    names = {name for row in days for name in row.costs}
    for name in sorted(n for n in names if 2 * sum(n in row.costs for row in days) > len(days)):
        rows = [row for row in days if name in row.costs]
        if not (estimate := _effect(rows, np.array([row.costs[name] for row in rows]))):
            return Verdict("wait", f"{tried} days on the candidate; too few days to compare")
        effect, error, freedom = estimate
        usual = abs(np.mean([row.costs[name] for row in rows if not row.candidate]))
        margin = max(rollout.tolerance * usual, SMALLEST_MARGIN)
        if effect - stdtrit(freedom, SURE) * error > margin:
            return Verdict("rollback", f"{name} is worse by {effect:.3g} ± {error:.2g}; it is usually {usual:.3g}")
        if effect + stdtrit(freedom, LIKELY) * error > margin or (name == "reward" and effect > 0):
            doubts.append(name)
    if tried < rollout.trial_days:
        return Verdict("wait", f"{tried} of {rollout.trial_days} days on the candidate")
    if doubts:
        return Verdict("wait", f"after {tried} days, not yet shown to be as good in {', '.join(doubts)}")
    return Verdict("promote", f"no worse than stable in any metric over {tried} days")


def _effect(rows: list[GroupDay], cost: Array) -> tuple[float, float, int] | None:
    """The candidate's effect on a cost, its standard error and the degrees of freedom."""
    group = np.unique([row.group for row in rows], return_inverse=True)[1]
    day = np.unique([row.day for row in rows], return_inverse=True)[1]
    treated = np.array([float(row.candidate) for row in rows])
    for factors in ((group, day), (group,)):
        x, y = _demean(treated, factors), _demean(cost, factors)
        freedom = len(rows) - 2 - sum(int(factor.max()) for factor in factors)
        if x @ x > 0.3 and freedom >= 3:
            effect = x @ y / (x @ x)
            residual = y - effect * x
            pooled = residual @ residual / freedom / (x @ x)
            # Canaries may be noisier than the many groups that only run stable; take the larger error.
            robust = (x * residual) @ (x * residual) / (x @ x) ** 2 * len(rows) / freedom
            return float(effect), float(max(pooled, robust) ** 0.5), freedom
    return None


def _demean(values: Array, factors: tuple[Array, ...]) -> Array:
    for _ in range(30):  # alternating projections
        for factor in factors:
            values = values - (np.bincount(factor, values) / np.bincount(factor))[factor]
    return values
