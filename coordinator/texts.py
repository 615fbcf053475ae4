"""What `status` and `audit` print."""

import time
from collections import Counter
from typing import Any

from coordinator.overview import by_attention
from stoker.alarms import describe, urgency

_HEADER = ("device", "group", "task", "state", "version", "reputation", "last seen", "alarms")


def status_text(result: dict[str, Any]) -> str:
    lines = [f"fleet {result['fleet']}" + ("" if result["automatic"] else "; automatic rollout is off")]
    raised = Counter(name for device in result["devices"].values() for name in device["alarms"])
    for name in sorted(raised, key=urgency):
        lines.append(f"  {describe(name).severity}: {describe(name).title} ({name}) on {raised[name]} device(s)")
    for name, model in result["models"].items():
        lines += _model_lines(name, model)
    rows = [_HEADER]
    for name, device in sorted(result["devices"].items(), key=lambda item: by_attention(item[1])):
        facts = str(device["running"] or "-"), f"{device['reputation']:.2f}", _when(device["seen"])
        rows.append(
            (name, device["group"], device["model"], device["state"], *facts, ", ".join(device["alarms_since"]))
        )
    rows += [(name, "", "", "invited", "", "", "", "") for name in result["invited"]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([*lines, "", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])


def _model_lines(name: str, model: dict[str, Any]) -> list[str]:
    notes = list(filter(None, ["paused" if model["paused"] else "", model["verdict"]]))
    if (trial := model["trial"]) and trial["stage"] == "canaries":
        notes.append(f"twins' median {trial['twins_median_pct']:+g} %; canaries {', '.join(trial['canaries'])}")
    lines = ["", "; ".join([f"{name}: stable {model['stable']}, candidate {model['candidate']}", *notes])]
    for each in model["differences"]:
        change = -each["worse_by"] if each["metric"] == "reward" else each["worse_by"]
        lines.append(f"  {each['metric']} on trial: {each['finding']}, {change:+.2g} ± {each['half_interval']:.2g}")
    for row in [r for i, r in enumerate(model["releases"]) if i < 5 or r["channel"] == "stable"][:12]:
        cause = row["cause"] + (" (withdrawn)" if row["withdrawn"] else "")
        lines.append(f"  {row['version']:>6} {row['channel']:<10}{_when(row['time'])}  {cause}")
    return lines


def audit_text(result: dict[str, Any]) -> str:
    rows = [(row["time"], row["text"]) for row in result["events"]]
    for row in result["refusals"]:
        rows.append((row["time"], f"{row['device']}: refused ({row['reason']}): {row['detail']}"))
    for row in result["updates"]:
        share = f" in release {row['release']}, share {row['share']:.2f}" if row["release"] else ""
        rows.append((row["time"], f"{row['members']}: update {row['sequence']} {row['outcome']}{share}"))
    return "\n".join(f"{_when(time_s)}  {text}" for time_s, text in sorted(rows)) or "Nothing is recorded."


def _when(time_s: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(time_s)) if time_s else "never"
