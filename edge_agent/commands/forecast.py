"""`forecast`: the latest forecast, and whether it still holds."""

from datetime import datetime, timedelta
from typing import Any

import typer

from edge_agent.commands.arguments import SiteArgument
from edge_agent.commands.status import duration, freshness_lines, freshness_of
from edge_agent.site import Site
from edge_agent.site_reader import load_site
from edge_agent.storage.status import Run, read_status
from stoker.commands import Json, show
from stoker.errors import InputError


def forecast(site: SiteArgument, as_json: Json = False) -> None:
    """Show the latest forecast of heat-load or room-temperature, with its 90 % band. It exits 1 if there is none."""
    result = report(load_site(site))
    show(result, as_json, as_text)
    raise typer.Exit("values" not in result)


def report(site: Site) -> dict[str, Any]:
    if site.model.commands:
        raise InputError(f"{site.path}: {site.model.name} is a control task, and makes no forecast")
    saved = read_status(site.state_dir)
    freshness = freshness_of(site.path, site.state_dir, Run.of(site), saved)
    why_not = "the agent has reported none" if freshness["running"] else "the agent has not run yet"
    result = saved.get("forecast", {"why_not": why_not}) | freshness
    if "start" in result:  # after a pause, it goes on from the old history until the next whole step
        behind = datetime.fromisoformat(saved["entries"][0]["time"]) - datetime.fromisoformat(result["start"])
        if behind.total_seconds() > result["step_s"]:
            result["stale"] = True
            result["why_stale"].append(f"it starts from readings that were {duration(behind.total_seconds())} old")
    return result


def as_text(result: dict[str, Any]) -> str:
    if "values" not in result:
        return "\n".join([f"No forecast: {result['why_not']}.", *freshness_lines(result)])
    lines = [f"{'from':<24}{result['signal']:>10}{'low':>10}{'high':>10}"]
    for step, row in enumerate(zip(result["values"], result["low"], result["high"], strict=True)):
        start = datetime.fromisoformat(result["start"]) + timedelta(seconds=step * result["step_s"])
        lines.append(f"{start.isoformat(' ', 'minutes'):<24}" + "".join(f"{value:>10.2f}" for value in row))
    return "\n".join(lines + freshness_lines(result))
