"""Runs the scenarios with pytest, and turns its JUnit file into a report."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from stoker.errors import InputError
from stoker_lab.reports.page import Report


def run_scenarios(out: Path, only: str | None, **settings: object) -> dict[str, Any]:
    junit = out / "junit.xml"
    junit.unlink(missing_ok=True)
    variables = {f"STOKER_HIL_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    options = ["-c", os.devnull, "-p", "no:cacheprovider", "--tb=short", "--show-capture=no", f"--junitxml={junit}"]
    folder = Path(__file__).parent
    command = [sys.executable, "-m", "pytest", str(folder), f"--rootdir={folder}", "-v", *options, "-k", only or ""]
    subprocess.run(command, env=os.environ | variables, stdout=sys.stderr, check=False)
    cases = list(ElementTree.parse(junit).iter("testcase")) if junit.exists() else []
    if not cases:
        raise InputError(f"no scenario matches {only!r}")
    rows = []
    for case in cases:
        trouble = next((each for each in case if each.tag in ("failure", "error", "skipped")), None)
        outcome = "passed" if trouble is None else "skipped" if trouble.tag == "skipped" else "failed"
        name = case.get("name", "").removeprefix("test_").replace("_", " ")
        rows.append(
            (name, outcome, float(case.get("time", 0)), "" if trouble is None else trouble.get("message", "")[:300])
        )
    counts = {"passed": 0, "failed": 0, "skipped": 0} | Counter(row[1] for row in rows)
    report = Report(
        "Fault scenarios", "The real agent process against a simulated plant, which judges safety by itself."
    )
    report.tiles({name: str(count) for name, count in counts.items()})
    report.table(("Scenario", "Outcome", "Seconds", "Why"), rows)
    return counts | {"junit": str(junit), "report": str(report.save(out))}
