"""`check`: read every point once, write nothing, and guess at the usual mistakes."""

import math
import time
from contextlib import closing
from typing import Annotated, Any

import numpy as np
import typer

from edge_agent.commands.arguments import SiteArgument
from edge_agent.commands.hints import device_hints, judged, point_hints
from edge_agent.drivers.connections import Connections, Samples
from edge_agent.drivers.driver import DriverError
from edge_agent.drivers.settings import Sample
from edge_agent.local_broker import link_faults, local_link
from edge_agent.points.sensors import Sensors
from edge_agent.points.settings import Input, Output, points_of, qualified
from edge_agent.roles.role import own_policy
from edge_agent.site import Site
from edge_agent.site_reader import load_site
from edge_agent.storage.memory import control_store, recall_control
from edge_agent.storage.status import price_text
from stoker.arrays import Arrays
from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.settings import suggest
from stoker.tasks.task import Signal

BROKER_WAIT_S = 10.0
_ANY = Signal("", -math.inf, math.inf)


def check(
    site: SiteArgument,
    wait: Annotated[float, typer.Option(min=0, max=86_400, help="Seconds to wait for values that devices push.")] = 0,
    device: Annotated[
        str | None, typer.Option("--list", metavar="DEVICE", help="List what this device offers.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Validate the site file and read each point once. It drives nothing, and exits 1 if it finds a fault."""
    if device is not None:
        offered = _offered(load_site(site), device, wait)
        show(offered, as_json, lambda _: "\n".join(map(_printable, offered.items())) or "It offers nothing.")
        return
    result = report(load_site(site), wait)
    show(result, as_json, as_text)
    raise typer.Exit(bool(result["faults"]))


def _offered(site: Site, name: str, wait_s: float) -> dict[str, str]:
    if name not in site.devices:
        raise InputError(f"--list: the site has the devices {', '.join(site.devices)}{suggest(name, site.devices)}")
    with closing(Connections({name: site.devices[name]}, math.inf)) as connections:
        try:
            return connections.driver_of[name].offers(name, wait_s)
        except DriverError as error:
            raise InputError(f"devices.{name}: {error}") from error


def _printable(offer: tuple[str, str]) -> str:
    return "".join(char if char.isprintable() else "?" for char in f"{offer[0]:<60} # {offer[1][:60]}")


def report(site: Site, wait_s: float = 0) -> dict[str, Any]:
    own_policy(site)  # it refuses a policy that could not run
    broker_faults = _try_local_broker(site) if site.file.local_broker else []
    signals = {signal.name: signal for signal in site.model.signals}
    inputs = {
        qualified(dwelling, name): (point, signals[name])
        for dwelling, wiring in site.dwellings.items()
        for name, point in wiring.signals.items()
    }
    others = {
        "override": site.override,
        "report_meter": site.meter,
        "verify.meter": site.verify_meter,
        "verify.outdoor_c": site.outdoor,
    }
    extras = {name: (point, _ANY) for name, point in others.items() if point}
    outputs = named_outputs(site)
    for key in ("feedback", "percent_of", "min", "max"):
        wired = {f"{name}.{key}": getattr(output, key) for name, output in outputs.items()}
        extras |= {name: (each, _ANY) for name, each in wired.items() if each and each.point}
    with closing(Connections(site.devices, site.model.period_s)) as connections:
        readable = points_of(*(each for each, _ in (inputs | extras).values()))
        readable += [output.point for output in outputs.values() if output.readback]
        samples, until_s = connections.read(readable), time.monotonic() + wait_s
        unasked = [point for point in readable if point.pushed or point.reported]
        while (awaited := [point for point in unasked if samples[point].fault]) and time.monotonic() < until_s:
            time.sleep(0.2)
            samples |= connections.read(awaited)
        unanswered = [name for name, driver in connections.driver_of.items() if name in driver.unanswered]
        points = {name: _look(connections, samples, each, signal) for name, (each, signal) in (inputs | extras).items()}
        watchdog_doubts = _doubted_watchdog(site, connections)
    held = {name: _held(site, output, samples.get(output.point, Sample())) for name, output in outputs.items()}
    point_faults = [f"{name}: {found['fault']}" for name, found in (points | held).items() if found["fault"]]
    price, feed_faults = _prices(site) if site.model.feeds else ({}, [])
    feed_faults = list(dict.fromkeys(feed_faults + broker_faults))  # each feed on the broker reports it too
    readings = Sensors(site.model, site.dwellings).readings(samples)
    doubts, advice = _ask_task(site, readings) if site.model.commands else ({}, [])
    advice += device_hints(site, unanswered, readable)
    names = np.array(list(site.dwellings))
    return price | {
        "signals": {name: points[name]["value"] for name in inputs},
        "points": points,
        "outputs": held,
        "faults": point_faults + feed_faults + advice,
        "advice": advice + feed_faults,
        "doubts": [f"{name} {doubt}".strip() for doubt, which in doubts.items() for name in names[which]]
        + _doubted_releases(site, outputs, samples)
        + watchdog_doubts
        + _doubted_privacy(site),
        "mode": site.file.mode,
    }


def _doubted_releases(site: Site, outputs: dict[str, Output], samples: Samples) -> list[str]:
    """Before Stoker has driven a plant, an output that takes a code holds the one that gives the plant control."""
    if not outputs or not site.task.choices or site.active:
        return []
    return [
        f"{name} holds {sample.value:g} while the plant has control, but its `release` is {output.release:g}"
        for name, output in outputs.items()
        if not (output.part or output.map or output.release is None)
        and not (sample := samples.get(output.point, Sample())).fault
        and sample.raw is not None
        and not output.point.holds(sample, output.release)
    ]


def _doubted_watchdog(site: Site, connections: Connections) -> list[str]:
    """It is no fault, since a heartbeat may be write-only."""
    if not site.watchdog or (point := site.watchdog.point).pushed or point.device in connections.silent:
        return []
    fault = connections.read([point])[point].fault
    return [f"watchdog cannot be read ({fault}); `test-output` shows whether it can be written"] if fault else []


def _doubted_privacy(site: Site) -> list[str]:
    unused = sorted(site.file.privacy.model_fields_set & {"clip", "delta", "rounds"})
    if site.file.privacy.epsilon or not unused:
        return []
    return [f"[privacy] has {', '.join(unused)} but no epsilon, so no noise is added"]


def _try_local_broker(site: Site) -> list[str]:
    """It connects, and publishes nothing. Raises InputError if the password or the CA cannot be read."""
    with closing(local_link(site, on_message=lambda *_: None)) as link:
        link.start()
        until_s = time.monotonic() + BROKER_WAIT_S
        while link.state == "connecting" and time.monotonic() < until_s:
            time.sleep(0.05)
        return link_faults(link)


def _prices(site: Site) -> tuple[dict[str, Any], list[str]]:
    """What the agent would know now, and the faults."""
    from edge_agent.feeds.feeds import Feeds  # imported here, since only a home needs the readers of files

    with closing(Feeds(site)) as feeds:
        feeds.start()
        return feeds.status(time.time()), feeds.faults(time.time())


def _ask_task(site: Site, readings: Arrays) -> tuple[Arrays, list[str]]:
    """The task's doubts about these readings, and its advice from all that the agent has seen so far."""
    control = site.new_control()
    if saved := control_store(site.state_dir, control.task.name).load():
        recall_control(saved, control, list(site.dwellings))
    advice = [text for agent in range(control.task.agents) for text in control.task.advice(agent)]
    return control.task.doubts(readings), list(dict.fromkeys(advice))


def named_outputs(site: Site) -> dict[str, Output]:
    """Each physical output once, in the order of writing and under the first name that it has."""
    named: dict[Any, tuple[str, Output]] = {}
    for dwelling, wiring in site.dwellings.items():
        for command, outputs in wiring.commands.items():
            for index, output in enumerate(outputs):
                name = qualified(dwelling, f"{command}.{index}" if len(outputs) > 1 else command)
                named.setdefault(output.point, (name, output))
    return dict(named.values())


def _look(connections: Connections, samples: Samples, wired: Input, signal: Signal) -> dict[str, Any]:
    sample = judged(wired, samples, signal)
    hints = list(point_hints(connections, samples, wired, signal)) if sample.fault else []
    return {"raw": _finite(sample.raw), "value": _finite(sample.value), "fault": sample.fault, "hints": hints}


def _held(site: Site, output: Output, sample: Sample) -> dict[str, Any]:
    fault = sample.fault if sample.raw in (None, math.inf) else ""
    # A quantity may be cut to the device's range. A code that is cut becomes another command.
    release = output.release if site.task.choices and not (output.map or output.needs) else None
    if release is not None and not sample.lowest <= output.point.raw_for(release) <= sample.highest:
        fault = f"`release` is outside the device's range, which is {sample.lowest:g} to {sample.highest:g}"
    return {"value": _finite(sample.value), "fault": fault}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def as_text(result: dict[str, Any]) -> str:
    def cell(value: float | None) -> str:
        return f"{'-' if value is None else format(value, '.7g'):>14}"

    width = max(map(len, [*result["points"], *result["outputs"], "signal"]))
    lines = [f"{'signal':<{width}}{'raw':>14}{'value':>14}"]
    for name, found in result["points"].items():
        lines.append(f"{name:<{width}}{cell(found['raw'])}{cell(found['value'])}  {found['fault']}".rstrip())
        lines += [f"    hint: {hint}" for hint in found["hints"]]
    lines.append(f"\n{'output':<{width}}{'holds':>28}")
    lines += [
        f"{name:<{width}}{cell(held['value']):>28}  {held['fault']}".rstrip()
        for name, held in result["outputs"].items()
    ]
    lines += [f"\nprice: {price_text(result)}"] if "price" in result else []
    lines += [f"\nfault: {text}" for text in result["advice"]]
    lines += [f"\nhint: {doubt}" for doubt in result["doubts"]]
    faults = len(result["faults"])
    count = "1 fault" if faults == 1 else f"{faults or 'No'} faults"
    lines.append(f"\n{count}. The site is in {result['mode']} mode; nothing was written.")
    return "\n".join(lines)
