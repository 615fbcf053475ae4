"""`log` and `replay`: the decision log as CSV, and as another policy would have decided."""

import csv
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from edge_agent.controller import Controller, Decision
from edge_agent.site import Site
from edge_agent.storage.decisions import DecisionLog, Entry
from stoker.errors import InputError
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.series.text import spreadsheet_safe


def _entries(site: Site) -> Iterator[Entry]:
    empty = True
    for entry in DecisionLog(site.state_dir, site.file.log_mb):
        empty = False
        yield entry
    if empty:
        raise InputError(f"{site.state_dir}: no decision is logged yet; start `stoker-agent run` first")


def _row(entry: Entry) -> dict[str, Any]:
    facts = {"source": entry.source, "reason": entry.reason, "written": int(entry.written), "version": entry.version}
    decided = {f"decided_{name}": value for name, value in entry.commands.items()}
    return {"time": entry.time, "dwelling": entry.dwelling, **entry.readings, **entry.in_force, **facts, **decided}


def _write(rows: Iterator[dict[str, Any]], file: IO[str] | None) -> None:
    writer = None
    for row in rows:
        if file and not writer:
            writer = csv.DictWriter(file, list(row), extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
        if writer:
            writer.writerow({key: spreadsheet_safe(value) for key, value in row.items()})


def export(site: Site, file: IO[str]) -> None:
    _write(map(_row, _entries(site)), file)


def replay(site: Site, policy: Path | None, file: IO[str] | None) -> dict[str, Any]:
    """The logged readings are what they were: the plant does not answer the replayed commands."""
    runtime = Runtime(policy_for(site.task.spec(), policy or site.policy_dir).onnx)
    controllers: dict[str, Controller] = {}
    same: Counter[bool] = Counter()
    sources: Counter[str] = Counter()

    def decide(entry: Entry) -> Decision:
        if entry.dwelling not in controllers:
            controllers[entry.dwelling] = Controller(site.new_control(only=entry.dwelling), runtime)
        controller = controllers[entry.dwelling]
        decision = controller.step(entry.readings | entry.feeds, datetime.fromisoformat(entry.time), entry.held)
        if entry.applied:
            controller.applied(entry.applied if entry.written else {})
        same[decision.commands == entry.commands] += 1
        sources[decision.source] += 1
        return decision

    def rows() -> Iterator[dict[str, Any]]:
        for entry in _entries(site):
            decision = decide(entry)
            again = decision.commands | {"source": decision.source, "reason": decision.reason}
            yield _row(entry) | {f"replayed_{key}": value for key, value in again.items()}

    _write(rows(), file)
    counts = {f"by_{source}": count for source, count in sources.items()}
    return {"decisions": same.total(), "same_pct": 100 * same[True] / same.total()} | counts
