"""The fleet's state as plain values, for `status`, the web page and the metrics. It only reads."""

import time
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from coordinator import alarms
from coordinator.fleet import Fleet
from coordinator.releases.lineage import differences, trial_state
from coordinator.releases.trial import ACTION_WORDS
from coordinator.store.database import Store
from coordinator.store.rows import DeviceRow, ModelRow
from stoker.alarms import SEVERITIES, urgency
from stoker.forecasts import FORECASTS
from stoker.wire.trials import period_length_s

_STAGE_TEXTS = {
    "voting": "version {nominee} is with the twins: {why}",
    "canaries": "version {nominee} is with the canaries: {why}",
    "idle": "the trial has ended, and version {nominee} {outcome}: {why}",
}


def overview(fleet: Fleet, now_s: float | None = None) -> dict[str, Any]:
    store, now_s = fleet.store, time.time() if now_s is None else now_s
    rewards, starts = store.latest_rewards(), store.alarm_starts()
    devices = {
        row.name: _device(row, rewards.get(row.name), names, starts.get(row.name, {}))
        for row, names in alarms.of_all_devices(fleet, now_s)
    }
    return {
        "fleet": fleet.config.fleet,
        "secure": fleet.config.privacy.secure,
        "automatic": fleet.config.rollout.automatic,
        "models": {model.name: _model(store, model) for model in list(store.models)},
        "devices": devices,
        "invited": [invite.name for invite in store.invites if invite.expires > time.time()],
        "counters": store.counters(),
    }


def _model(store: Store, model: ModelRow) -> dict[str, Any]:
    releases = store.release_summaries.where(model=model.name).newest()
    standing = [release for release in releases if release.channel != "trial"]
    newest: dict[str, Any] = {release.channel: release.sequence for release in reversed(standing)}
    return {
        **newest,
        **_trial(store, model),
        "differences": [asdict(each) | _fields(each, "half_interval", "finding") for each in differences(store, model)],
        "paused": model.paused,
        "waiting": store.updates.where(model=model.name, outcome="waiting").count(),
        "releases": [
            {
                "version": row.sequence,
                **_fields(row, "channel", "time", "cause", "withdrawn"),
                "weights_hash": row.weights_hash.hex(),
            }
            for row in releases
        ],
    }


def _trial(store: Store, model: ModelRow) -> dict[str, Any]:
    if not model.twins:
        return {"on_trial": model.snapshot, "verdict": model.verdict, "trial": None}
    state = trial_state(store, model)
    outcome = ACTION_WORDS.get(state.ended or "", "is not on trial")
    return {
        "on_trial": None if state.stage == "idle" else state.nominee,
        "verdict": _STAGE_TEXTS[state.stage].format(**asdict(state), outcome=outcome) if state.nominee else "",
        "trial": {
            **_fields(state, "stage", "nominee", "canaries"),
            "twins_median_pct": state.median,
            "replayed_pct": state.replayed,
            "period_s": period_length_s(model.round_s),
        },
    }


def _device(row: DeviceRow, reward: float | None, names: set[str], starts: dict[str, float]) -> dict[str, Any]:
    return {
        "group": row.grp,
        "state": _state(row, names),
        **_fields(row, "revoked", "active", "learns", "judges", "quarantined", "secure", "model", "seen", "running"),
        **_fields(row, "reputation", "accepted", "refused", "epsilon"),
        "reward": reward,
        "alarms": sorted(names),
        "alarms_since": {name: starts.get(name) for name in sorted(names, key=urgency)},
    }


def _state(row: DeviceRow, names: set[str]) -> str:
    """What the device is doing, in a word or two."""
    states = {
        "revoked": row.revoked,
        "stopped": row.stopped,
        "not heard from": "silent" in names,
        "handed back": bool(names & {"manual_override", "write_budget_spent"}),
        "in fallback": "fallback" in names,
    }
    mode = "forecasting" if row.model in FORECASTS else "active" if row.active else "shadow"
    return next((state for state, holds in states.items() if holds), f"{mode}, learning" if row.learns else mode)


def by_attention(device: dict[str, Any]) -> tuple[object, ...]:
    """A sort key that puts the device with the most pressing alarm first."""
    return min(map(urgency, device["alarms_since"]), default=(len(SEVERITIES),)), device["state"] == "revoked"


def _fields(row: object, *names: str) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}


def audit(fleet: Fleet, version: int | None = None, device: str | None = None, most: int = 50) -> dict[str, Any]:
    """Who contributed to which release, what was refused and why, and what operators did. Newest first."""
    store = fleet.store
    if version is not None:
        return to_builtins({"updates": store.audited_updates(version, device, -1), "refusals": [], "events": []})
    refusals = store.refusals if device is None else store.refusals.where(device=device)
    updates, events = store.audited_updates(None, device, most), [] if device else store.events.newest(most)
    return to_builtins({"updates": updates, "refusals": refusals.newest(most), "events": events})
