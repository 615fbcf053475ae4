"""Whether the candidate did better or worse than stable, from whole groups' daily means. It does no I/O.

Dwellings on one circuit share their fate, so a group's day is one observation. Each metric is regressed on "ran the
candidate", with an effect for each group and, where groups ran different channels on the same day, for each day.
In a trial of a fast loop, a "day" is one of its periods.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from pydantic import Field

from stoker.arrays import Array
from stoker.settings import Table
from stoker.wire.trials import COLD, HOT_SUPPLY

SURE = 0.999  # for a rollback, which is looked for every day
LIKELY = 0.9  # for a promotion
SHOWN = 0.975  # for the two-sided 95 % interval that operators see
SMALLEST_MARGIN = 0.002
TRADING = 3.0  # times the tolerance, for what a nominee gives up where it trades energy and comfort
BASELINE_DAYS = 14  # before a trial; older days had other weather


Backing = Literal["none", "votes", "replays"]  # what speaks for a release, besides the means of its canaries


class Rollout(Table):
    """The `[rollout]` table."""

    automatic: bool = True  # if not, canaries always run the candidate, and only operators change stable
    trial_days: int = Field(7, ge=2, le=21)  # on the candidate, before it can be promoted
    tolerance: float = Field(0.1, gt=0, le=1)  # how much worse a metric may get, as a share of its usual value
    canary_groups: list[str] = Field(default_factory=list)  # canaries in any case
    canary_share: float = Field(1 / 3, ge=0, le=1)  # of the groups, and at least one, where learners have twins
    trial_periods: int = Field(3, ge=2, le=100)  # in place of trial_days, where a period is shorter than a day

    def stable_every(self, has_controls: bool) -> int:
        """Buildings differ more than policies do, so every canary also runs stable.

        It does so on every third day where other groups show what the weather did, and otherwise on alternate days.
        """
        if not self.automatic:
            return 0
        return 3 if has_controls else 2


class Result(NamedTuple):
    """One device's means over a day."""

    group: str
    day: int
    candidate: bool
    reward: float
    costs: dict[str, float]


@dataclass(frozen=True)
class GroupDay:
    group: str
    day: int
    candidate: bool
    costs: dict[str, float]  # lower is better; "reward" is negated


class Difference(Struct, frozen=True):
    """A metric on the candidate, less the same on stable, allowing for the differences between groups and days."""

    metric: str
    worse_by: float  # for the reward, that is how much lower it is
    error: float  # the standard error
    freedom: int  # degrees
    usual: float  # its size on stable

    @property
    def half_interval(self) -> float:
        return _student(self.freedom, SHOWN) * self.error

    @property
    def finding(self) -> Literal["better", "worse", "not known yet"]:
        if abs(self.worse_by) <= self.half_interval:
            return "not known yet"
        return "worse" if self.worse_by > 0 else "better"


@dataclass(frozen=True)
class Verdict:
    action: Literal["promote", "rollback", "wait"]
    why: str
    differences: list[Difference]


def group_days(results: list[Result]) -> list[GroupDay]:
    """Each group's means, from a little before the trial. A group that was split on a day shows nothing."""
    tried = [result.day for result in results if result.candidate]
    first = min(tried, default=0) - BASELINE_DAYS
    channels = defaultdict(set)
    costs: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        key = result.group, result.day
        channels[key].add(result.candidate)
        for name, value in (result.costs | {"reward": -result.reward}).items():
            costs[key][name].append(value)
    return [
        GroupDay(*key, channels[key] == {True}, {name: sum(v) / len(v) for name, v in values.items()})
        for key, values in costs.items()
        if key[1] >= first and len(channels[key]) == 1
    ]


def judge(
    days: list[GroupDay],
    rollout: Rollout,
    shortest: int | None = None,
    unit: str = "days",
    subject: str = "candidate",
    backing: Backing = "none",
) -> Verdict:
    """A promotion takes at least `shortest` days, or else `trial_days`. `unit` and `subject` are for the wording.

    Noise alone must not hold back a nominee that the twins have voted for. A metric then does so only if it is likely
    to be beyond the tolerance. After twice the shortest trial, the mean reward need only be no worse. Once the
    canaries' replays have shown a saving, the reward holds the nominee back only if it is likely to be worse.

    Twins aim for a set comfort, so their nominee may buy comfort with energy, or save energy where comfort is to spare.
    """
    shortest = shortest or rollout.trial_days
    tried = len({row.day for row in days if row.candidate})
    if not (differences := _differences(days)):
        return Verdict("wait", f"{tried} {unit} on the {subject}; too few to compare", [])
    estimates, doubts, given_up = {each.metric: each for each in differences}, [], ""
    if backing != "none" and {COLD, HOT_SUPPLY} <= estimates.keys():
        given_up = "reward" if estimates[COLD].worse_by < 0 else COLD
        del estimates[HOT_SUPPLY]  # the reward covers it
    for name, effect, error, freedom, usual in map(astuple, estimates.values()):
        margin = max(rollout.tolerance * usual * (TRADING if name == given_up else 1), SMALLEST_MARGIN)
        if effect - _student(freedom, SURE) * error > margin:
            half, level = estimates[name].half_interval, -usual if name == "reward" else usual
            why = f"{name} is worse by {effect:.3g} ± {half:.2g}; it is usually {level:.3g}"
            return Verdict("rollback", why, differences)
        doubt = _student(freedom, LIKELY) * error
        if name != "reward" or name == given_up:
            worst = effect - margin + (doubt if backing == "none" else -doubt)
        elif backing == "replays":
            worst = effect - doubt
        elif backing == "votes" and tried >= 2 * shortest:
            worst = effect
        else:
            worst = max(effect, effect + doubt - margin)
        if worst > 0:
            doubts.append(name)
    if tried < shortest:
        return Verdict("wait", f"{tried} of {shortest} {unit} on the {subject}", differences)
    if doubts:
        return Verdict("wait", f"after {tried} {unit}, not yet shown to be as good in {', '.join(doubts)}", differences)
    return Verdict("promote", f"no worse than stable in any metric over {tried} {unit}", differences)


def _differences(days: list[GroupDay]) -> list[Difference]:
    """Empty until all can be estimated. A metric counts only if most groups report it, so that none invents its own."""
    names, differences = {name for row in days for name in row.costs}, []
    for name in sorted(n for n in names if 2 * sum(n in row.costs for row in days) > len(days)):
        rows = [row for row in days if name in row.costs]
        if not (estimate := _effect(rows, np.array([row.costs[name] for row in rows]))):
            return []
        usual = abs(float(np.mean([row.costs[name] for row in rows if not row.candidate])))
        differences.append(Difference(name, *estimate, usual))
    return differences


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


def _student(freedom: float, probability: float) -> float:
    """A quantile of Student's t distribution."""
    from scipy.special import stdtrit  # it loads slowly, and most commands judge nothing

    return float(stdtrit(freedom, probability))
