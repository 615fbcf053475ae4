"""Takes one nominee at a time through the twins' vote and the canaries' results. It does no I/O.

The coordinator and simulated fleets drive it alike. Versions are any numbers that differ from release to release.

    trial = Trial(Rollout(), period_length_s(round_s))
    devices = {name: Device(group, judges=True), ...}  # without those that are revoked or quarantined
    for period in itertools.count():
        decision = trial.decide(period, devices)  # at least once a period, and after new votes
        if decision and decision.action == "promote":
            ...  # the weights of version `decision.nominee` become stable
        if decision and decision.action in ("reject", "rollback"):
            ...  # the candidate restarts from stable
        if trial.wants_nominee and the candidate differs from stable and from the last nominee:
            trial.nominate(version, stable_version)  # keep a copy of the candidate's weights
        for name in devices:
            version = trial.version_for(name, period) or stable_version
            ...  # the plant runs that version for a period, and the device learns
            trial.report(name, Period(period, version, mean_reward, mean_costs), period)
            if trial.needs_vote(name):
                trial.vote(name, Vote(trial.state.nominee, vote_percent(share_saved, error, trial.voters)))
            ...  # a canary sends its vote again, with what it saved in the periods that it has tried
"""

import hashlib
import math
import statistics
from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from coordinator.releases import ballot
from coordinator.releases.verdict import BASELINE_DAYS, Backing, Difference, Result, Rollout, group_days, judge
from stoker.clock import DAY_S
from stoker.wire.messages import Period, Vote
from stoker.wire.trials import OBJECTION, is_stable_turn

# All of these count periods.
VOTES_DUE = 4
LONGEST_VOTE = 24
REST = 2  # after a nominee has failed, so that the next one differs
FRESH = 3  # a report this recent shows that a device drives its plant, and that its clock agrees with ours

LONGEST_TRIAL = 4  # as a multiple of the shortest


Action = Literal["approve", "drop", "reject", "promote", "rollback", "expire"]
ACTION_WORDS = {
    "approve": "goes to the canaries",
    "drop": "is dropped",
    "reject": "is rejected",
    "promote": "is promoted",
    "rollback": "failed its trial",
    "expire": "stayed undecided",
}


class Device(NamedTuple):
    group: str
    judges: bool


class Decision(NamedTuple):
    """The twins approve, drop or reject a nominee. On canaries it is then promoted or rolled back, or it expires."""

    action: Action
    nominee: int
    why: str


class TrialState(Struct):
    """With the votes and reports, all that a trial needs to survive a restart."""

    stage: Literal["idle", "voting", "canaries"] = "idle"
    nominee: int = 0  # the present one, or the last
    stable: int = 0  # the version that it is compared with
    period: int | None = None  # of the last decision
    steady: bool = True  # the clock did not jump into that period
    age: int = 0  # periods in this stage; counted one by one, so that a wrong clock cannot end it
    rest: int = 0
    median: float | None = None
    canaries: list[str] = []
    stable_every: int = 0
    why: str = ""
    differences: list[Difference] = []  # on the canaries
    replayed: float | None = None  # the median percent that they saved
    ended: Action | None = None


class Trial:
    def __init__(self, rollout: Rollout, period_s: float, state: TrialState | None = None) -> None:
        self._rollout, self.period_s, self.state = rollout, period_s, state or TrialState()
        self._daily = daily = period_s >= DAY_S
        self._shortest = rollout.trial_days if daily else rollout.trial_periods
        self._unit = "days" if daily else f"periods of {period_s:g} s"
        self.kept_periods = BASELINE_DAYS + LONGEST_TRIAL * self._shortest
        self.devices: Mapping[str, Device] = {}
        self.votes: dict[str, Vote] = {}
        self.reports: dict[str, dict[int, Period]] = {}  # by device and period

    @property
    def wants_nominee(self) -> bool:
        return self.state.stage == "idle" and self.state.age >= self.state.rest

    @property
    def voters(self) -> int:
        return sum(device.judges for device in self.devices.values())

    def nominate(self, version: int, stable: int) -> None:
        self.state = TrialState("voting", version, stable, self.state.period, self.state.steady)
        self.state.why = "no vote has been counted yet"
        self.votes = {}

    def cancel(self) -> None:
        """End the trial because stable or the candidate was replaced from outside it."""
        if self.state.stage != "idle":
            self.state.why = "its releases were replaced"
            self._end("drop", 0)

    def needs_vote(self, device: str) -> bool:
        """A vote that comes after the count can still excuse the device's group."""
        return self.state.stage != "idle" and device not in self.votes

    def vote(self, device: str, vote: Vote) -> bool:
        """Returns whether the vote was taken. A device cannot change it, but can add what it has tried since."""
        if self.state.stage == "idle" or vote.nominee != self.state.nominee:
            return False
        earlier = self.votes.get(device)
        if taken := not earlier or (vote.percent == earlier.percent and vote.tried_periods > earlier.tried_periods):
            self.votes[device] = vote
        return taken

    def report(self, device: str, report: Period, period: int) -> bool:
        """Returns whether the report was taken. A repeated one is not, nor one by a clock that is far from ours."""
        reports = self.reports.setdefault(device, {})
        if taken := -1 <= period - report.period <= FRESH and report.period not in reports:
            reports[report.period] = report
        return taken

    def schedule(self, device: str, period: int) -> tuple[int, int] | None:
        """The `stable_every` and `stable_offset` of a device that is to try the nominee."""
        state, known = self.state, self.devices.get(device)
        if state.stage != "canaries" or not known or known.group not in state.canaries:
            return None
        if known.group in self._groups_voting_below(OBJECTION) or not self._is_reporting(device, period):
            return None
        return state.stable_every, state.canaries.index(known.group)

    def version_for(self, device: str, period: int) -> int | None:
        """The nominee, if the device runs it in this period. None stands for stable."""
        schedule = self.schedule(device, period)
        return self.state.nominee if schedule and not is_stable_turn(period, *schedule) else None

    def decide(self, period: int, devices: Mapping[str, Device], paused: bool = False) -> Decision | None:
        """Count the votes, or once a period judge the canaries' results. While `paused`, nothing is promoted."""
        state, self.devices = self.state, devices
        if new_period := period != state.period:
            state.steady = state.period is None or abs(period - state.period) <= FRESH
            state.period = period
        if not state.steady:  # the clock may be wrong, or the devices have not been heard for long
            return None
        if new_period:
            state.age += 1
            for reports in self.reports.values():
                for old in [each for each in reports if abs(period - each) > self.kept_periods]:
                    del reports[old]
        if state.stage == "voting":
            return self._count_votes(period)
        if state.stage != "canaries":
            return None
        self._replace_objectors(period)
        return self._judge_results(paused) if new_period else None

    def _count_votes(self, period: int) -> Decision | None:
        state, judges = self.state, [name for name, device in self.devices.items() if device.judges]
        votes = [self.votes[name].percent for name in judges if name in self.votes]
        state.median = statistics.median(votes) if votes else None
        state.why = f"{len(votes)} of {len(judges)} twins have voted" if judges else "no device sends votes"
        finding = ballot.count(votes, len(judges), overdue=state.age >= VOTES_DUE)
        if finding:
            state.why += f", with a median saving of {state.median:+g} %"
        if finding == "liked":
            if self._choose_canaries(period):
                state.stage, state.age = "canaries", 0
                return Decision("approve", state.nominee, state.why)
            state.why += ", but no group can try it: a canary must be active, add no noise and have the right time"
        elif finding:
            return self._end("reject" if finding == "clearly worse" else "drop", REST)
        return self._end("drop", REST) if state.age >= LONGEST_VOTE else None

    def _choose_canaries(self, period: int) -> bool:
        state, rollout, groups = self.state, self._rollout, self._reporting_groups(period)
        willing = self._in_line(groups)
        wanted = max(1, math.floor(rollout.canary_share * len(groups) + 1e-9))
        state.canaries = willing[:wanted] + [group for group in willing[wanted:] if group in rollout.canary_groups]
        state.stable_every = rollout.stable_every(has_controls=len(state.canaries) < len(groups))
        return bool(state.canaries)

    def _replace_objectors(self, period: int) -> None:
        """The next group in line stands in for a canary that objects after the count, or liars could block a trial."""
        canaries = self.state.canaries
        for place in sorted(map(canaries.index, self._groups_voting_below(OBJECTION).intersection(canaries))):
            for stand_in in self._in_line(self._reporting_groups(period).difference(canaries))[:1]:
                canaries[place] = stand_in

    def _in_line(self, groups: set[str]) -> list[str]:
        """Those that do not object, in a fixed order. Groups whose twins expect a small loss come last."""
        reluctant = self._groups_voting_below(0)
        willing = groups - self._groups_voting_below(OBJECTION)
        return sorted(willing, key=lambda group: (group in reluctant, hashlib.sha256(group.encode()).digest()))

    def _judge_results(self, paused: bool) -> Decision | None:
        state = self.state
        results = [
            Result(device.group, report.period, report.version == state.nominee, report.reward, report.costs)
            for name, device in self.devices.items()
            for report in self.reports.get(name, {}).values()
            if report.version == state.stable or (report.version == state.nominee and device.group in state.canaries)
        ]
        overdue = state.age > LONGEST_TRIAL * self._shortest
        saved = self._saved_by_canaries()
        # A week holds too few cold showers or dear hours to show a gain, so a replay that finds none decides nothing.
        inconclusive = self._daily and saved is not None and 0 <= saved < ballot.LIKED
        backing: Backing = "votes" if saved is None or inconclusive else "replays"
        verdict = judge(group_days(results), self._rollout, self._shortest, self._unit, "nominee", backing)
        state.differences, state.replayed = verdict.differences or state.differences, saved
        if self._rollout.automatic:
            replays = "" if saved is None else f"the canaries saved a median of {saved:+g} %"
            state.why = f"{verdict.why}; {replays}" if replays else verdict.why
            if verdict.action == "rollback":
                return self._end("rollback", REST)
            if inconclusive and state.age < 2 * self._shortest:
                state.why = replays
            elif saved is not None and saved < ballot.LIKED and not inconclusive:
                state.why = replays
                replayed = sum(vote.tried_periods for vote in self._canaries_votes())
                if state.age >= self._shortest and (saved < 0 or replayed >= 2 * self._shortest):
                    return self._end("rollback", REST) if saved < ballot.CLEARLY_WORSE else self._end("expire", 0)
            elif verdict.action == "promote" and saved is None and self._canaries_votes() and not overdue:
                state.why += "; the canaries' replays have yet to come"
            elif verdict.action == "promote" and not paused:
                return self._end("promote", 0)
        return self._end("expire", 0) if overdue else None

    def _canaries_votes(self) -> list[Vote]:
        names = [name for name, device in self.devices.items() if device.group in self.state.canaries and device.judges]
        return [self.votes[name] for name in names if name in self.votes]

    def _saved_by_canaries(self) -> float | None:
        """The median of their replays, once most canaries have one and together they cover the shortest trial."""
        votes = self._canaries_votes()
        replays = [vote for vote in votes if vote.tried_periods]
        if 2 * len(replays) <= len(votes) or sum(vote.tried_periods for vote in replays) < self._shortest:
            return None
        return statistics.median(vote.tried_percent for vote in replays)

    def _end(self, action: Action, rest: int) -> Decision:
        state = self.state
        state.stage, state.age, state.rest, state.canaries, state.ended = "idle", 0, rest, [], action
        return Decision(action, state.nominee, state.why)

    def _groups_voting_below(self, percent: int) -> set[str]:
        voters = [name for name, vote in self.votes.items() if vote.percent < percent and name in self.devices]
        return {self.devices[name].group for name in voters}

    def _reporting_groups(self, period: int) -> set[str]:
        return {device.group for name, device in self.devices.items() if self._is_reporting(name, period)}

    def _is_reporting(self, device: str, period: int) -> bool:
        return any(abs(period - reported) <= FRESH for reported in self.reports.get(device, ()))
