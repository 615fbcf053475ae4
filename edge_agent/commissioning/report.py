"""`status`: what the agent last saw and did, and why."""

from datetime import datetime, timedelta
from typing import Any

from edge_agent.disk.status import is_running, read_status
from edge_agent.site import Site
from stoker.errors import InputError


def status(site: Site) -> dict[str, Any]:
    saved = read_status(site.state_dir)
    dwellings = {
        entry["dwelling"]: {
            "readings": entry["readings"],
            "decision": {key: entry[key] for key in ("time", "commands", "source", "reason", "written")},
        }
        for entry in saved.pop("entries", [])
    }
    never_ran: dict[str, Any] = {
        "readings": {},
        "decision": None,
        "policy": None,
        "link": None,
        "learning": None,
        "counters": {},
    }
    result = (
        {"task": site.model.name, "mode": site.file.mode, "running": is_running(site.state_dir)} | never_ran | saved
    )
    return result | dwellings.pop("", {}) | ({"dwellings": dwellings} if dwellings else {})


def forecast(site: Site) -> dict[str, Any]:
    if site.model.commands:
        raise InputError(f"{site.path}: {site.model.name} is a control task, and makes no forecast")
    saved = read_status(site.state_dir).get("forecast", {"why_not": "the agent has not run yet"})
    return saved | {"running": is_running(site.state_dir)}


def forecast_text(result: dict[str, Any]) -> str:
    if "values" not in result:
        return f"No forecast: {result['why_not']}."
    lines = [f"{'from':<24}{result['signal']:>10}{'low':>10}{'high':>10}"]
    for step, row in enumerate(zip(result["values"], result["low"], result["high"], strict=True)):
        start = datetime.fromisoformat(result["start"]) + timedelta(seconds=step * result["step_s"])
        lines.append(f"{start.isoformat(' ', 'minutes'):<24}" + "".join(f"{value:>10.2f}" for value in row))
    return "\n".join(lines + ["The agent is not running, so this may be old."] * (not result["running"]))


def as_text(result: dict[str, Any]) -> str:
    lines = [
        f"{result['task']}, {result['mode']} mode; the agent is {'running' if result['running'] else 'not running'}"
    ]
    if not result["policy"]:
        return "\n".join([*lines, "It has decided nothing yet."])
    for name, dwelling in result.get("dwellings", {"": result}).items():
        decision = dwelling["decision"]
        commands = ", ".join(f"{key} = {value:g}" for key, value in decision["commands"].items())
        unwritten = f"; not written: {result.get('handed_back') or 'the device did not take it'}"
        readings = ", ".join(
            f"{key} {'-' if value is None else f'{value:g}'}" for key, value in dwelling["readings"].items()
        )
        lines += [f"{name}:"] * bool(name)
        lines.append(f"readings  {readings}")
        if commands:
            lines.append(f"decision  {commands} at {decision['time']}{unwritten * (not decision['written'])}")
            lines.append(f"because   {decision['reason']} (source: {decision['source']})")
        else:
            lines.append(f"forecast  at {decision['time']}: {decision['reason']}")
    policy, learning = result["policy"], result["learning"]
    lines += [
        "policy    " + (f"release {policy['version']} ({policy['channel']})" if policy["version"] else "from the disk"),
        f"link      {result['link']['state']}",
        "learning  " + (f"yes, {learning['rounds']} rounds" if learning["active"] else f"no: {learning['why_not']}"),
        *([f"          {learning['note']}"] if learning.get("note") else []),
        f"alarms    {', '.join(result['alarms']) or 'none'}",
        *(f"fault     {fault}" for fault in result["faults"]),
        "counters  " + ", ".join(f"{name} {count}" for name, count in result["counters"].items()),
    ]
    return "\n".join(lines)
