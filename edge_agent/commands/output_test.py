"""`test-output`: drive outputs by hand, while no agent runs."""

from collections.abc import Callable
from contextlib import closing
from typing import Annotated

import typer

from edge_agent.commands.arguments import SiteArgument
from edge_agent.commands.check import named_outputs
from edge_agent.drivers.connections import Connections
from edge_agent.drivers.driver import DriverError
from edge_agent.points.actuators import put
from edge_agent.points.settings import Output
from edge_agent.site import Site
from edge_agent.site_reader import load_site
from edge_agent.storage.status import exclusive
from stoker.commands import Json, show, stop_on_signals
from stoker.errors import InputError
from stoker.settings import suggest


def test_output(
    site: SiteArgument,
    output: Annotated[
        str | None, typer.Argument(help="One output, as `check` names it; by default each in turn.")
    ] = None,
    value: Annotated[
        float | None, typer.Option(help="The command to send; by default 1, or the middle of its range.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, max=600, help="How long to hold it.")] = 10,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Drive each output for a moment, after asking, and release it. This writes even in shadow mode."""
    loaded = load_site(site)

    def confirm(question: str) -> bool:
        return not stop.is_set() and (yes or typer.confirm(question, err=True))

    with exclusive(loaded.state_dir):
        stop = stop_on_signals()
        outcomes = drive_each(loaded, output, value, confirm, lambda least: stop.wait(max(seconds, least)))
    show(outcomes, as_json)
    raise typer.Exit(any(outcome.startswith("failed") for outcome in outcomes.values()))


def drive_each(
    site: Site, only: str | None, value: float | None, confirm: Callable[[str], bool], hold: Callable[[float], object]
) -> dict[str, str]:
    """Drive each output that `confirm` agrees to, `hold` it for its minimum time, and release it whatever happens."""
    outputs = named_outputs(site)
    if only is not None and only not in outputs:
        raise InputError(f"the site has the outputs {', '.join(outputs)}{suggest(only, outputs)}")
    plan = {name: _test_value(site, name, output, value) for name, output in outputs.items() if only in (None, name)}
    outcomes = {}
    with closing(Connections(site.devices, site.task.period_s)) as connections:
        for name, wanted in plan.items():
            output = outputs[name]
            device, *place = output.point.location
            least = f" for at least {output.min_on_s:g} s" if output.min_on_s else ""
            if not confirm(
                f"Write {wanted:g} to {name} ({device}, {' '.join(place)}){least}, then {output.release:g}?"
            ):
                outcomes[name] = "skipped"
                continue
            outcomes[name] = "ok"
            try:
                put(connections, output, wanted)
                hold(output.min_on_s)
            except DriverError as error:
                outcomes[name] = f"failed: {error}"
            finally:
                try:
                    connections.retry_now()
                    put(connections, output, output.release or 0, release=True)
                except DriverError as error:
                    outcomes[name] = f"failed, and NOT released: {error}"
    return outcomes


def _test_value(site: Site, name: str, output: Output, value: float | None) -> float:
    """By default: on, command 1, or the middle of a continuous range."""
    if output.release is None:
        raise InputError(f"{site.path}: {name} has no `release` value, so it could not be handed back")
    span = next(span for span in site.task.commands if span.name in name.split("."))
    low, high = (0, 1) if output.part else (span.low, span.high)
    if value is None:
        value = 1 if site.task.choices else (low + high) / 2
    if not low <= value <= high or (site.task.choices and value != round(value)):
        raise InputError(f"--value {value:g} is not a command for {name}, which takes {low:g} to {high:g}")
    return output.map[round(value)] if output.map else value
