"""What each page shows."""

from collections import Counter, defaultdict
from typing import Any

from coordinator.fleet import Fleet
from coordinator.overview import audit, overview
from coordinator.savings import group_saving
from coordinator.store.database import Scope
from coordinator.web.plots import Plot, plot
from stoker.clock import DAY_S

PLOTTED_DAYS = 90
LISTED_DEVICES = 100  # on the fleet's page; a larger fleet lists only those with alarms there


def fleet_view(fleet: Fleet, now_s: float, search: str) -> dict[str, Any]:
    state = overview(fleet, now_s)
    devices = state["devices"]
    members = defaultdict(list)
    for device in devices.values():
        members[device["group"]].append(device)
    canaries = _canary_groups(fleet, state)
    groups = [_summary(name, group, name in canaries) for name, group in members.items() if search in name]
    listed = {
        name: device
        for name, device in devices.items()
        if search in " ".join([name, device["group"], *device["alarms"]])
        and (search or device["alarms"] or len(devices) <= LISTED_DEVICES)
    }
    return state | {
        "search": search,
        "total": _summary("", list(devices.values()), canary=False),
        "groups": sorted(groups, key=lambda group: (-group["alarmed"], group["name"])),
        "listed": dict(list(listed.items())[:LISTED_DEVICES]),
        "matching": len(listed),
        "plots": {model: _day_plots(fleet, now_s, "model", model) for model in state["models"]},
        "events": audit(fleet, most=10)["events"],
    }


def group_view(fleet: Fleet, now_s: float, name: str) -> dict[str, Any] | None:
    listed = {key: device for key, device in overview(fleet, now_s)["devices"].items() if device["group"] == name}
    if not listed:
        return None
    plots = _day_plots(fleet, now_s, "grp", name)
    return {"name": name, "listed": listed, "plots": plots, "saving": group_saving(fleet.store, name)}


def device_view(fleet: Fleet, now_s: float, name: str) -> dict[str, Any] | None:
    if not (device := overview(fleet, now_s)["devices"].get(name)):
        return None
    history = audit(fleet, device=name, most=200)
    plots = _day_plots(fleet, now_s, "name", name)
    if updates := history["updates"]:
        plots.append(plot("Reputation", [("reputation", row["time"], row["reputation"]) for row in updates]))
    return {"name": name, "device": device, "plots": plots} | {kind: rows[:20] for kind, rows in history.items()}


def _canary_groups(fleet: Fleet, state: dict[str, Any]) -> set[str]:
    groups = set()
    for device in state["devices"].values():
        if trial := state["models"][device["model"]]["trial"]:
            canary = device["group"] in trial["canaries"]
        else:
            learns_on_plant = device["learns"] and not device["judges"] and not device["revoked"]
            canary = learns_on_plant or device["group"] in fleet.config.rollout.canary_groups
        if canary:
            groups.add(device["group"])
    return groups


def _summary(name: str, devices: list[dict[str, Any]], canary: bool) -> dict[str, Any]:
    live = [device for device in devices if not device["revoked"]]
    rewards = [device["reward"] for device in live if device["reward"] is not None]
    learners = [device for device in live if device["learns"]]
    return {
        "name": name,
        "devices": len(live),
        "learners": len(learners),
        "canary": canary,
        "alarmed": sum(bool(device["alarms"]) for device in live),
        "alarms": Counter(alarm for device in live for alarm in device["alarms"]).most_common(),
        "versions": sorted({device["running"] for device in live if device["running"]}),
        "reputation": min((device["reputation"] for device in learners), default=None),
        "reward": sum(rewards) / len(rewards) if rewards else None,
    }


def _day_plots(fleet: Fleet, now_s: float, scope: Scope, value: str) -> list[Plot]:
    """Daily means by channel, over the devices whose `scope` has this value."""
    store, since = fleet.store, now_s // DAY_S - PLOTTED_DAYS
    figures = [("Reward", 1, days) for days in store.daily_figures("reward", scope, value, since).values()]
    for name, days in list(store.daily_figures("costs", scope, value, since).items())[:8]:
        figures.append((f"{name.replace('_', ' ').capitalize()}, % of time", 100, days))
    if scope != "model":  # every flat of a building may report the same meter
        meters = store.daily_figures("meter", scope, value, since)
        figures += [("Building meter, kWh a day", 1, days) for days in meters.values()]
    return [
        plot(title, [(channel, day * DAY_S, scale * figure) for channel, day, figure in days])
        for title, scale, days in figures
    ]
