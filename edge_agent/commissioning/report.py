"""`status`: what the agent last saw and did, and why."""

from typing import Any

from edge_agent.disk.status import is_running, read_status
from edge_agent.site import Site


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
    result = {"task": site.task.name, "mode": site.file.mode, "running": is_running(site.state_dir)} | never_ran | saved
    return result | dwellings.pop("", {}) | ({"dwellings": dwellings} if dwellings else {})


def as_text(result: dict[str, Any]) -> str:
    lines = [
        f"{result['task']}, {result['mode']} mode; the agent is {'running' if result['running'] else 'not running'}"
    ]
    if not result["policy"]:
        return "\n".join([*lines, "It has decided nothing yet."])
    for name, dwelling in result.get("dwellings", {"": result}).items():
        decision = dwelling["decision"]
        commands = ", ".join(f"{key} = {value:g}" for key, value in decision["commands"].items())
        unwritten = f"; not written: {result['handed_back'] or 'the device did not take it'}"
        readings = ", ".join(
            f"{key} {'-' if value is None else f'{value:g}'}" for key, value in dwelling["readings"].items()
        )
        lines += [f"{name}:"] * bool(name)
        lines.append(f"readings  {readings}")
        lines.append(f"decision  {commands} at {decision['time']}{unwritten * (not decision['written'])}")
        lines.append(f"because   {decision['reason']} (source: {decision['source']})")
    policy, learning = result["policy"], result["learning"]
    lines += [
        "policy    " + (f"release {policy['version']} ({policy['channel']})" if policy["version"] else "from the disk"),
        f"link      {result['link']['state']}",
        "learning  " + (f"yes, {learning['rounds']} rounds" if learning["active"] else f"no: {learning['why_not']}"),
        f"alarms    {', '.join(result['alarms']) or 'none'}",
        *(f"fault     {fault}" for fault in result["faults"]),
        "counters  " + ", ".join(f"{name} {count}" for name, count in result["counters"].items()),
    ]
    return "\n".join(lines)
