"""The fleet's state as plain values, for `status`, the web page and the metrics. It only reads."""

import json
import time
from typing import Any

from coordinator.federation.cohorts import SILENT_S, stranded_devices
from coordinator.federation.intake import DUPLICATE_FOR_S
from coordinator.fleet import Fleet
from coordinator.store.database import Store


def overview(fleet: Fleet, now_s: float | None = None) -> dict[str, Any]:
    store, now_s = fleet.store, time.time() if now_s is None else now_s
    rows = store.rows(
        """SELECT devices.*, (SELECT reward FROM days WHERE device = name ORDER BY day DESC LIMIT 1) AS reward
        FROM devices ORDER BY grp, name"""
    )
    stranded = {name for model in fleet.models() for name in stranded_devices(fleet, model, now_s)}
    return {
        "fleet": fleet.config.fleet,
        "secure": fleet.config.privacy.secure,
        "models": {row["name"]: _model(store, row) for row in store.rows("SELECT * FROM models ORDER BY rowid")},
        "devices": {row["name"]: _device(row, now_s, row["name"] in stranded) for row in rows},
        "invited": [row["name"] for row in store.rows("SELECT name FROM invites WHERE expires > ?", time.time())],
        "counters": store.counters(),
    }


def _model(store: Store, row: Any) -> dict[str, Any]:
    releases = [
        dict(release) | {"weights_hash": release["weights_hash"].hex()}
        for release in store.rows(
            """SELECT sequence AS version, channel, time, cause, weights_hash FROM releases WHERE model = ?
            ORDER BY sequence DESC""",
            row["name"],
        )
    ]
    newest = {release["channel"]: release["version"] for release in reversed(releases)}
    return newest | {
        "on_trial": row["snapshot"],
        "verdict": row["verdict"],
        "paused": bool(row["paused"]),
        "waiting": store.value("SELECT count(*) FROM updates WHERE outcome = 'waiting' AND model = ?", row["name"]),
        "releases": releases,
    }


def _device(row: Any, now_s: float, stranded: bool) -> dict[str, Any]:
    noticed = {
        "silent": row["seen"] is None or now_s - row["seen"] > SILENT_S,
        "duplicate_identity": row["duplicate_seen"] is not None and now_s - row["duplicate_seen"] < DUPLICATE_FOR_S,
        "quarantined": row["quarantined"],
        "too_few_for_privacy": stranded,
    }
    alarms = {*json.loads(row["alarms"]), *(name for name, raised in noticed.items() if raised)}
    return {
        "group": row["grp"],
        **{name: bool(row[name]) for name in ("revoked", "active", "learns", "quarantined", "secure")},
        **{name: row[name] for name in ("model", "seen", "running", "reputation", "reward", "accepted", "refused")},
        "epsilon": row["epsilon"],
        "alarms": [] if row["revoked"] else sorted(alarms),
    }


def audit(fleet: Fleet, version: int | None = None, device: str | None = None, most: int = 50) -> dict[str, Any]:
    """Who contributed to which release, what was refused and why, and what operators did. Newest first."""
    store = fleet.store
    updates = store.rows(
        """SELECT time, model, members, sequence, bytes, reputation, outcome, release, share FROM updates
        WHERE (?1 IS NULL OR release = ?1) AND (?2 IS NULL OR instr(' ' || members || ' ', ' ' || ?2 || ' '))
        ORDER BY id DESC LIMIT ?3""",
        *(version, device, most if version is None else -1),
    )
    sql = "SELECT time, device, reason, detail FROM refusals WHERE ?1 IS NULL OR device = ?1 ORDER BY id DESC LIMIT ?2"
    refusals = store.rows(sql, device, most * (version is None))
    events = store.rows(
        "SELECT time, text FROM events ORDER BY id DESC LIMIT ?", most * (version is None and not device)
    )
    parts = {"updates": updates, "refusals": refusals, "events": events}
    return {name: [dict(row) for row in rows] for name, rows in parts.items()}
