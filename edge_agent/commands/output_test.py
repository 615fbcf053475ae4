"""`test-output`: drive outputs by hand, while no agent runs."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from edge_agent.commands.arguments import SiteArgument
from edge_agent.commands.check import named_outputs
from edge_agent.drivers.connections import Connections
from edge_agent.drivers.driver import DriverError
from edge_agent.points.heartbeat import Heartbeat
from edge_agent.points.settings import Output, in_order_of_release
from edge_agent.points.writing import put
from edge_agent.site import Site
from edge_agent.site_reader import load_site
from edge_agent.storage.status import exclusive
from stoker.commands import STOP_SIGNALS, Json, show, stop_on_signals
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
        return not stop.is_set() and (yes or _ask(question))

    with exclusive(loaded.state_dir):
        stop = stop_on_signals()
        outcomes = drive_each(loaded, output, value, confirm, lambda least: stop.wait(max(seconds, least)))
    show(outcomes, as_json)
    raise typer.Exit(any(outcome.startswith("failed") for outcome in outcomes.values()))


def _ask(question: str) -> bool:
    """Nothing is driven while it waits for the answer, so a signal may end the command at once."""
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in STOP_SIGNALS}
    try:
        return typer.confirm(question, err=True)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def drive_each(
    site: Site, only: str | None, value: float | None, confirm: Callable[[str], bool], hold: Callable[[float], object]
) -> dict[str, str]:
    """Drive each output that `confirm` agrees to, `hold` it for its minimum time, and release it whatever happens."""
    groups: dict[str, list[Output]] = {}  # the steps of a sequence are driven together
    for name, output in named_outputs(site).items():
        first = next(
            (each for each, group in groups.items() if output.sequence and group[0].sequence == output.sequence), name
        )
        groups.setdefault(first, []).append(output)
    groups = {name.removesuffix(".0") if group[0].sequence else name: group for name, group in groups.items()}
    if only is not None and only not in groups:
        raise InputError(f"the site has the outputs {', '.join(groups)}{suggest(only, groups)}")
    plan = {name: _test_command(site, name, group, value) for name, group in groups.items() if only in (None, name)}
    outcomes = {}
    with closing(Connections(site.devices, site.task.period_s)) as connections:
        for name, command in plan.items():
            if confirm(_question(name, groups[name], command)):
                outcomes[name] = _drive(site, connections, groups[name], command, hold)
            else:
                outcomes[name] = "skipped"
    return outcomes


def _question(name: str, outputs: list[Output], command: float) -> str:
    output, (device, *place) = outputs[0], outputs[0].point.location
    if output.sequence:
        return f"Send {command:g} to {name} ({device}, in {len(outputs)} steps), then release it?"
    least = f" for at least {output.min_on_s:g} s" if output.min_on_s else ""
    then = "relinquish it" if output.point.relinquishes else f"{output.release:g}"
    return f"Write {output.value_for(command):g} to {name} ({device}, {' '.join(place)}){least}, then {then}?"


def _drive(
    site: Site, connections: Connections, outputs: list[Output], command: float, hold: Callable[[float], object]
) -> str:
    connections.begin()
    shown = [output.point for output in outputs if output.readback]  # a device may report a change only once
    outcome, samples = "ok", connections.read([*shown, *(point for output in outputs for point in output.needs)])
    try:
        values = [(output, output.limited(output.value_for(command), samples)) for output in outputs]
        for output, value in values:
            put(connections, output, value)
        with _kept_alive(connections, values, site.watchdog, site.task.period_s):
            hold(max(output.min_on_s for output in outputs))
    except DriverError as error:
        outcome = f"failed: {error}"
    finally:
        connections.begin()
        for output in in_order_of_release(outputs):
            try:
                connections.retry_now()
                if (release := output.release_value(samples)) is not None:
                    put(connections, output, release)
            except DriverError as error:
                outcome = f"failed, and NOT released: {error}"
    return outcome


@contextmanager
def _kept_alive(
    connections: Connections, values: list[tuple[Output, float]], watchdog: Output | None, tick_s: float
) -> Iterator[None]:
    """Refresh what expires, and beat the heartbeat, without which a plant ignores its outputs. Raises DriverError."""
    heartbeat, done = Heartbeat(watchdog, connections) if watchdog else None, threading.Event()
    expiring = [(output, value) for output, value in values if output.refresh_s]
    periods_s = [output.refresh_s for output, _ in expiring] + [watchdog.refresh_s if watchdog else 0]
    every_s = min([tick_s, *filter(None, periods_s)])

    def repeat() -> None:
        while True:
            if heartbeat:
                heartbeat.beat(0.0, vouch=True)
                if heartbeat.trouble:
                    raise DriverError(heartbeat.trouble)
            if done.wait(every_s):
                return
            connections.begin()
            for output, value in expiring:
                put(connections, output, value)

    with ThreadPoolExecutor(1) as thread:
        repeating = thread.submit(repeat)
        try:
            yield
        finally:
            done.set()
    repeating.result()


def _test_command(site: Site, name: str, outputs: list[Output], value: float | None) -> float:
    """By default: on, command 1, or the middle of a continuous range."""
    if not any(output.can_be_released for output in outputs):
        raise InputError(f"{site.path}: {name} has no `release` value, so it could not be handed back")
    span = next(span for span in site.task.commands if span.name in name.split("."))
    low, high = (0, 1) if outputs[0].part else (span.low, span.high)
    if value is None:
        value = 1 if site.task.choices or outputs[0].map else (low + high) / 2
    if not low <= value <= high or (site.task.choices and value != round(value)):
        raise InputError(f"--value {value:g} is not a command for {name}, which takes {low:g} to {high:g}")
    return value
