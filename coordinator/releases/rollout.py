"""Which groups try the candidate, and the daily verdict that promotes it or takes it back.

This is for models whose learners have no twins; twin_rollout.py has the others.
A trial follows these rules, in this order.

1. A trial begins with the first candidate that differs from stable. That version is called the snapshot.
2. Only canary groups run the candidate. They also run stable on some days, which gives the comparison.
3. A trial is judged once a day, after the devices' reports are in, and only if the date is confirmed.
4. A harmful candidate is rolled back, even while the model is paused.
5. Otherwise, if the evidence is good enough and the model is not paused, the snapshot becomes stable. Later
   candidates are not promoted with it, since they were tried on fewer days. The newest begins the next trial.
"""

import math
import zlib

import msgspec

from coordinator.fleet import Fleet
from coordinator.releases import twin_rollout
from coordinator.releases.lineage import Lineage
from coordinator.releases.verdict import Result, group_days, judge
from coordinator.store.database import Store
from stoker.clock import DAY_S

REPORTS_IN_S = 3 * 3600  # after midnight UTC
WINDOW_DAYS = 28
FRESH_DAYS = 2  # a report this recent confirms the date


class Roles:
    """Gives each group its role. Whether any active group is not a canary is looked up once an hour."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._has_controls: dict[str, tuple[float, bool]] = {}

    def of(self, model: str, group: str, now_s: float) -> tuple[bool, int, int]:
        """Whether a group is a canary, and its `stable_every` and `stable_offset`."""
        devices, rollout = self._fleet.store.devices.where(model=model, revoked=False), self._fleet.config.rollout
        if group not in rollout.canary_groups and not devices.where(grp=group, learns=True, judges=False).first():
            return False, 0, 0
        if not rollout.automatic:
            return True, 0, 0
        checked_s, controls = self._has_controls.get(model, (math.inf, False))
        if abs(now_s - checked_s) > 3600:
            active = devices.where(active=True)
            canaries = {*rollout.canary_groups, *active.where(learns=True, judges=False).column("grp")}
            controls = not canaries.issuperset(active.column("grp"))
            self._has_controls[model] = now_s, controls
        offset = zlib.crc32(group.encode()) % 6  # spreads the groups evenly over cycles of two days and of three
        return True, rollout.stable_every(controls), offset


def judge_if_due(fleet: Fleet, lineage: Lineage, now_s: float) -> None:
    store, today = fleet.store, int((now_s - REPORTS_IN_S) // DAY_S)
    model = lineage.model.one()
    if model.twins:
        twin_rollout.advance(fleet, lineage, now_s)
        return
    if model.judged_day == today or model.snapshot is None:
        return
    lineage.model.update(judged_day=today)
    if not _date_is_confirmed(store, today, model.judged_day):
        return
    # If a trial outlasts the window, its snapshot moves on to the candidate of the window's first day.
    snapshot = max(model.snapshot, _candidate_at(store, lineage.name, (today - WINDOW_DAYS) * DAY_S, now_s))
    rows = store.trial_days(lineage.name, snapshot, today - WINDOW_DAYS, today + FRESH_DAYS)
    results = [Result(row.grp, row.day, row.channel == "candidate", row.reward, row.costs) for row in rows]
    verdict = judge(group_days(results), fleet.config.rollout)
    if verdict.differences:  # canaries that never run stable have none once their earlier days are out of the window
        lineage.model.update(differences=msgspec.json.encode(verdict.differences).decode())
    if not fleet.config.rollout.automatic:
        return
    lineage.model.update(snapshot=snapshot, verdict=verdict.why)
    if verdict.action == "rollback":
        lineage.restart_from_stable(f"rolled back automatically: {verdict.why}", now_s)
        store.count("rollbacks")
    elif verdict.action == "promote" and not model.paused:
        lineage.promote(snapshot, verdict.why, now_s)
        newest = lineage.version("candidate")
        lineage.model.update(snapshot=None if newest == snapshot else newest, verdict="", differences="[]")


def _date_is_confirmed(store: Store, today: int, judged_day: int) -> bool:
    """A date that neither follows the last one nor fits the devices' newest reports may be a wrong clock's.

    It must not move or end a trial. If it is right, there is no new report to judge, and tomorrow confirms it.
    """
    reported_day = store.last_reported_day()
    return today == judged_day + 1 or (reported_day is not None and abs(today - reported_day) <= FRESH_DAYS)


def _candidate_at(store: Store, model: str, then_s: float, now_s: float) -> int:
    """The version that was the candidate then, or 0. A release's time may be wrong, so their order counts too."""
    candidates = list(store.release_summaries.where(model=model, channel="candidate"))
    first_since = min((each.sequence for each in candidates if then_s <= each.time <= now_s), default=math.inf)
    return max((each.sequence for each in candidates if each.time < then_s and each.sequence < first_since), default=0)
