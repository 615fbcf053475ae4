"""Which groups try the candidate, and the daily verdict that promotes it or takes it back."""

import json
import zlib
from collections import defaultdict

import numpy as np

from coordinator.fleet import Fleet
from coordinator.releases.lineage import Lineage
from coordinator.releases.verdict import GroupDay, judge
from coordinator.store.database import Store
from stoker.clock import DAY_S
from stoker.policy.network import unpack

REPORTS_IN_S = 3 * 3600  # after midnight UTC
WINDOW_DAYS = 28
FRESH_DAYS = 2  # a report this recent confirms the date
BASELINE_DAYS = 14  # before a trial; older days had other weather


class Roles:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._has_controls: dict[str, tuple[float, bool]] = {}

    def of(self, model: str, group: str, now_s: float) -> tuple[bool, int, int]:
        """Whether a group is a canary, and its `stable_every` and `stable_offset`.

        Buildings differ more than policies do, so every canary also runs stable: on every third day where other groups
        show what the weather did, and otherwise on alternate days.
        """
        store, rollout = self._fleet.store, self._fleet.config.rollout
        sql = "SELECT 1 FROM devices WHERE model = ? AND grp = ? AND learns = 1 AND NOT revoked"
        if group not in rollout.canary_groups and not store.value(sql, model, group):
            return False, 0, 0
        if not rollout.automatic:
            return True, 0, 0
        checked_s, controls = self._has_controls.get(model, (np.inf, False))
        if abs(now_s - checked_s) > 3600:
            sql = (
                "SELECT grp FROM devices WHERE model = ? AND active AND NOT revoked GROUP BY grp HAVING NOT max(learns)"
            )
            controls = any(row["grp"] not in rollout.canary_groups for row in store.rows(sql, model))
            self._has_controls[model] = now_s, controls
        return True, 3 if controls else 2, zlib.crc32(group.encode()) % 6


def judge_if_due(fleet: Fleet, lineage: Lineage, now_s: float) -> None:
    store, today = fleet.store, int((now_s - REPORTS_IN_S) // DAY_S)
    row = store.row("SELECT snapshot, judged_day, paused FROM models WHERE name = ?", lineage.name)
    if not fleet.config.rollout.automatic or row["judged_day"] == today or row["snapshot"] is None:
        return
    store.run("UPDATE models SET judged_day = ? WHERE name = ?", today, lineage.name)
    if not _date_is_confirmed(store, today, row["judged_day"]):
        return
    # A trial that outlasts the window moves on to the oldest candidate that the remaining days vouch for.
    snapshot = max(row["snapshot"], _candidate_at(store, lineage.name, (today - WINDOW_DAYS) * DAY_S, now_s))
    verdict = judge(_group_days(fleet, lineage.name, snapshot, today), fleet.config.rollout)
    store.run("UPDATE models SET snapshot = ?, verdict = ? WHERE name = ?", snapshot, verdict.why, lineage.name)
    if verdict.action == "rollback":
        weights = unpack(lineage.current("stable")["weights"])
        lineage.restart(weights, f"rolled back automatically: {verdict.why}", now_s, stable=False)
        store.count("rollbacks")
    elif verdict.action == "promote" and not row["paused"]:
        # The trial's first candidate is the one that all its days vouch for. The newest starts the next trial.
        sql = "SELECT weights FROM releases WHERE model = ? AND sequence = ?"
        cause = f"promoted version {snapshot}: {verdict.why}"
        version = lineage.release("stable", unpack(store.value(sql, lineage.name, snapshot)), cause, now_s)
        newest = lineage.version("candidate")
        store.run("UPDATE models SET snapshot = nullif(?, snapshot) WHERE name = ?", newest, lineage.name)
        store.note(now_s, f"{lineage.name}: release {version}: {cause}")
        store.count("promotions")


def _date_is_confirmed(store: Store, today: int, judged_day: int) -> bool:
    """A date that neither follows the last one nor fits the devices' newest reports may be a wrong clock's.

    It must not move or end a trial. If it is right, there is no new report to judge, and tomorrow confirms it.
    """
    reported_day = store.value("SELECT max(day) FROM days")
    return today == judged_day + 1 or (reported_day is not None and abs(today - reported_day) <= FRESH_DAYS)


def _candidate_at(store: Store, model: str, then_s: float, now_s: float) -> int:
    """The version that was the candidate then, or 0. A release's time may be wrong, so their order counts too."""
    sql = "SELECT min(sequence) FROM releases WHERE model = ? AND channel = 'candidate' AND time BETWEEN ? AND ?"
    first_since = store.value(sql, model, then_s, now_s)
    sql = """SELECT max(sequence) FROM releases WHERE model = ?1 AND channel = 'candidate' AND time < ?2
        AND (?3 IS NULL OR sequence < ?3)"""
    return store.value(sql, model, then_s, first_since) or 0


def _group_days(fleet: Fleet, model: str, snapshot: int, today: int) -> list[GroupDay]:
    rows = fleet.store.rows(
        """SELECT grp, day, channel, reward, costs FROM days JOIN devices ON name = device
        WHERE model = ?1 AND day BETWEEN ?2 AND ?4 AND NOT revoked AND NOT quarantined AND CASE channel
            WHEN 'candidate' THEN version >= ?3
            ELSE version NOT IN (SELECT sequence FROM releases WHERE model = ?1 AND withdrawn) END""",
        model,
        today - WINDOW_DAYS,
        snapshot,
        today + FRESH_DAYS,
    )
    first = min((row["day"] for row in rows if row["channel"] == "candidate"), default=today) - BASELINE_DAYS
    channels = defaultdict(set)
    costs: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        key = row["grp"], row["day"]
        channels[key].add(row["channel"])
        for name, value in (json.loads(row["costs"]) | {"reward": -row["reward"]}).items():
            costs[key][name].append(value)
    return [
        GroupDay(*key, channels[key] == {"candidate"}, {name: sum(v) / len(v) for name, v in values.items()})
        for key, values in costs.items()
        if key[1] >= first and len(channels[key]) == 1  # a group that was split that day shows nothing
    ]
