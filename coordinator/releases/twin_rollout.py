"""Runs the trials of a model whose learners have twins: feeds trial.py, stores it, and carries out its decisions.

Every function runs inside a transaction.
"""

from msgspec.structs import asdict

from coordinator.fleet import Fleet
from coordinator.releases.lineage import Lineage
from coordinator.releases.trial import ACTION_WORDS, Decision, Device
from coordinator.store.rows import DeviceRow, PeriodRow
from stoker.policy.network import unpack
from stoker.wire.messages import Health

REPORTS_IN = 1 / 8  # of a period, after its start


def has_twins(fleet: Fleet, lineage: Lineage, health: Health, now_s: float) -> bool:
    """Most of the learners decide this, so that one liar cannot. A tie, or having no learners, changes nothing."""
    twins = lineage.model.one().twins
    if not health.learns or health.judges == twins:
        return twins
    learners = fleet.store.devices.where(model=lineage.name, learns=True, revoked=False, quarantined=False)
    if 2 * learners.where(judges=health.judges).count() <= learners.count():
        return twins
    lineage.model.update(twins=health.judges)
    if health.judges:
        fleet.store.note(now_s, f"{lineage.name}: most learners have twins, so no plant runs the candidate any more")
    else:  # canaries are about to run the candidate, and no twin has approved what it has learned
        lineage.restart_from_stable("most learners have no twins any more", now_s)
    return health.judges


def may_vote(device: Health | DeviceRow) -> bool:
    """A device that adds noise sends no vote, so none is waited for."""
    return device.learns and device.judges and device.epsilon is None


def take(fleet: Fleet, lineage: Lineage, health: Health, now_s: float) -> None:
    """Take the reports and the vote from a device's health message."""
    trial, vote = lineage.trial, health.vote
    for report in health.periods:
        if trial.report(health.sender, report, int(now_s // trial.period_s)):
            fleet.store.periods.add(PeriodRow(lineage.name, health.sender, **asdict(report)), on_conflict="REPLACE")
    if vote and may_vote(health) and trial.vote(health.sender, vote):
        fleet.store.devices.where(name=health.sender).update(
            voted_on=vote.nominee, vote=vote.percent, tried_periods=vote.tried_periods, tried_percent=vote.tried_percent
        )
        lineage.count_is_due = True


def role(fleet: Fleet, lineage: Lineage, device: str, now_s: float) -> tuple[int, int, int]:
    """The nominee that a device is to try, or 0, with its `stable_every` and `stable_offset`."""
    trial = lineage.trial
    if not trial.devices:  # it has just been read from the store
        trial.devices = _devices(fleet, lineage)
    schedule = trial.schedule(device, int(now_s // trial.period_s))
    return (trial.state.nominee, *schedule) if schedule else (0, 0, 0)


def advance(fleet: Fleet, lineage: Lineage, now_s: float) -> None:
    trial, period = lineage.trial, int(now_s / lineage.trial.period_s - REPORTS_IN)
    if period != trial.state.period or lineage.count_is_due:
        lineage.count_is_due = False
        decision = trial.decide(period, _devices(fleet, lineage), lineage.model.one().paused)
        lineage.store_trial()
        if trial.state.steady:
            fleet.store.prune_periods(lineage.name, period, trial.kept_periods)
        if decision:
            _carry_out(fleet, lineage, decision, now_s)
    if lineage.trial.wants_nominee and lineage.version("candidate") > lineage.trial.state.nominee:
        _nominate(fleet, lineage, now_s)


def _devices(fleet: Fleet, lineage: Lineage) -> dict[str, Device]:
    """Silent judges count too. Otherwise, after an outage, the first device to return would be the majority."""
    rows = fleet.store.devices.where(model=lineage.name, revoked=False, quarantined=False)
    doubted = lineage.trust.doubted()
    return {row.name: Device(row.grp, may_vote(row) and row.name not in doubted) for row in rows}


def _nominate(fleet: Fleet, lineage: Lineage, now_s: float) -> None:
    candidate, stable = lineage.current("candidate"), lineage.current("stable")
    if candidate.weights_hash != stable.weights_hash:
        version = lineage.release("trial", unpack(candidate.weights), f"nominated version {candidate.sequence}", now_s)
        lineage.trial.nominate(version, stable.sequence)
        lineage.store_trial()
        lineage.count_is_due = True
        fleet.store.count("nominations")


def _carry_out(fleet: Fleet, lineage: Lineage, decision: Decision, now_s: float) -> None:
    store, action = fleet.store, decision.action
    if action == "promote":
        lineage.promote(decision.nominee, decision.why, now_s)
    elif action in ("reject", "rollback"):
        lineage.restart_from_stable(_event(decision), now_s)
    else:
        store.note(now_s, f"{lineage.name}: {_event(decision)}")
    if action in ("drop", "reject"):
        store.count("nominees_dropped")
    elif action == "rollback":
        store.count("rollbacks")


def _event(decision: Decision) -> str:
    return f"version {decision.nominee} {ACTION_WORDS[decision.action]}: {decision.why}"
