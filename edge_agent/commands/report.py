"""`status` and `forecast`: what the agent last saw and did, why, and whether that is still so."""

from datetime import datetime, timedelta
from typing import Any

import msgspec

from edge_agent.site import Site
from edge_agent.storage.status import Run, Stamp, is_running, read_status
from stoker.clock import DAY_S
from stoker.errors import InputError


def status(site: Site) -> dict[str, Any]:
    saved = read_status(site.state_dir)
    freshness, run = _freshness(site, saved), _run(site, saved)
    saved.pop("stamp", None)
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
    if not freshness["running"]:  # a running agent keeps the mode that it was started in, whatever the file says now
        run = Run.of(site)
    result = {"task": run.task, "mode": run.mode} | freshness | never_ran | saved
    return result | dwellings.pop("", {}) | ({"dwellings": dwellings} if dwellings else {})


def forecast(site: Site) -> dict[str, Any]:
    if site.model.commands:
        raise InputError(f"{site.path}: {site.model.name} is a control task, and makes no forecast")
    saved = read_status(site.state_dir)
    freshness = _freshness(site, saved)
    why_not = "the agent has reported none" if freshness["running"] else "the agent has not run yet"
    result = saved.get("forecast", {"why_not": why_not}) | freshness
    if "start" in result:  # after a pause, it goes on from the old history until the next whole step
        behind = datetime.fromisoformat(saved["entries"][0]["time"]) - datetime.fromisoformat(result["start"])
        if behind.total_seconds() > result["step_s"]:
            result["stale"] = True
            result["why_stale"].append(f"it starts from readings that were {_duration(behind.total_seconds())} old")
    return result


def _stamp(saved: dict[str, Any]) -> Stamp | None:
    """Stoker 0.2.0 wrote none."""
    return msgspec.convert(saved.get("stamp"), Stamp | None)


def _run(site: Site, saved: dict[str, Any]) -> Run:
    stamp = _stamp(saved)
    return stamp.run if stamp and stamp.run else Run.of(site)


def _freshness(site: Site, saved: dict[str, Any]) -> dict[str, Any]:
    """How old the saved status is, and each reason why it may no longer hold."""
    running, stamp, run = is_running(site.state_dir), _stamp(saved), _run(site, saved)
    age_s = stamp.age_s() if stamp else None
    reasons = []
    if not running:
        if saved:
            reasons.append("the agent is not running")
    elif not saved:
        reasons.append("the agent has written no status; it is starting, or its disk is full or read-only")
    elif not stamp:
        reasons.append("an earlier version of Stoker wrote this; restart the agent")
    elif age_s is None:
        reasons.append("this is from before the machine last started")
    elif age_s > run.longest_silence_s:
        reasons.append(
            f"the agent has written nothing for {_duration(age_s)}; it hangs, or its disk is full or read-only"
        )
    if running and run.settings_hash != Run.of(site).settings_hash:
        reasons.append(f"{site.path.name} has changed since the agent started; restart the agent to apply it")
    return {
        "running": running,
        "age_s": None if age_s is None else round(age_s, 1),
        "stale": bool(reasons),
        "why_stale": reasons,
    }


def _duration(seconds: float) -> str:
    for unit, unit_s in (("days", DAY_S), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{seconds:.0f} s"


def _freshness_lines(result: dict[str, Any]) -> list[str]:
    lines = [f"Out of date: {reason}." for reason in result["why_stale"]]
    if result["age_s"] is not None:
        lines.append(f"Written {_duration(result['age_s'])} ago.")
    return lines


def forecast_text(result: dict[str, Any]) -> str:
    if "values" not in result:
        return "\n".join([f"No forecast: {result['why_not']}.", *_freshness_lines(result)])
    lines = [f"{'from':<24}{result['signal']:>10}{'low':>10}{'high':>10}"]
    for step, row in enumerate(zip(result["values"], result["low"], result["high"], strict=True)):
        start = datetime.fromisoformat(result["start"]) + timedelta(seconds=step * result["step_s"])
        lines.append(f"{start.isoformat(' ', 'minutes'):<24}" + "".join(f"{value:>10.2f}" for value in row))
    return "\n".join(lines + _freshness_lines(result))


def as_text(result: dict[str, Any]) -> str:
    lines = [
        f"{result['task']}, {result['mode']} mode; the agent is {'running' if result['running'] else 'not running'}",
        *_freshness_lines(result),
    ]
    if not result["policy"]:
        return "\n".join(lines if result["running"] else [*lines, "It has decided nothing yet."])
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
