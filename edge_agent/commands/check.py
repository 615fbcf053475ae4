"""`check`: read every point once, write nothing, and guess at the usual mistakes."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import typer

from edge_agent.commands.arguments import SiteArgument
from edge_agent.drivers.connections import Connections, Samples
from edge_agent.drivers.driver import Sample
from edge_agent.points.sensors import Sensors
from edge_agent.points.settings import Input, Output, points_of, qualified
from edge_agent.roles.role import own_policy
from edge_agent.site import Site
from edge_agent.site_reader import load_site
from edge_agent.storage.memory import control_store, recall_control
from edge_agent.storage.status import price_text
from stoker.arrays import Arrays
from stoker.commands import Json, show
from stoker.tasks.task import Signal

_ANY = Signal("", -math.inf, math.inf)


def check(site: SiteArgument, as_json: Json = False) -> None:
    """Validate the site file and read each point once. It writes nothing, and exits 1 if it finds a fault."""
    result = report(load_site(site))
    show(result, as_json, as_text)
    raise typer.Exit(bool(result["faults"]))


def report(site: Site) -> dict[str, Any]:
    own_policy(site)  # it refuses a policy that could not run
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
    extras |= {f"{name}.feedback": (output.feedback, _ANY) for name, output in outputs.items() if output.feedback}
    with closing(Connections(site.devices, site.model.period_s)) as connections:
        readable = points_of(*(each for each, _ in (inputs | extras).values()))
        samples = connections.read(readable + [output.point for output in outputs.values() if output.readback])
        points = {name: _look(connections, samples, each, signal) for name, (each, signal) in (inputs | extras).items()}
    held = {name: _held(samples.get(output.point, Sample())) for name, output in outputs.items()}
    faults = [f"{name}: {found['fault']}" for name, found in (points | held).items() if found["fault"]]
    price, price_faults = _prices(site) if site.model.feeds else ({}, [])
    faults += price_faults
    readings = Sensors(site.model, site.dwellings).readings(samples)
    doubts, advice = _ask_task(site, readings) if site.model.commands else ({}, [])
    faults += advice
    names = np.array(list(site.dwellings))
    return price | {
        "signals": {name: points[name]["value"] for name in inputs},
        "points": points,
        "outputs": held,
        "faults": faults,
        "advice": advice + price_faults,
        "doubts": [f"{name} {doubt}".strip() for doubt, which in doubts.items() for name in names[which]],
        "mode": site.file.mode,
    }


def _prices(site: Site) -> tuple[dict[str, Any], list[str]]:
    """What the agent would know now, and the faults."""
    from edge_agent.price_feed import PriceFeed  # imported here, to save the service the memory

    with closing(PriceFeed(site)) as feed:
        feed.start()
        faults = feed.faults(time.time()) if site.file.prices else ["give a [prices] table, or only the rules will act"]
        return feed.status(time.time()), [f"prices: {fault}" for fault in faults]


def _ask_task(site: Site, readings: Arrays) -> tuple[Arrays, list[str]]:
    """The task's doubts about these readings, and its advice from all that the agent has seen so far."""
    control = site.new_control()
    if saved := control_store(site.state_dir).load():
        recall_control(saved, control, list(site.dwellings))
    advice = [text for agent in range(control.task.agents) for text in control.task.advice(agent)]
    return control.task.doubts(readings), list(dict.fromkeys(advice))


def named_outputs(site: Site) -> dict[str, Output]:
    """Each physical output once, under the first name that it has."""
    named: dict[Any, tuple[str, Output]] = {}
    for dwelling, wiring in site.dwellings.items():
        for command, outputs in wiring.commands.items():
            for index, output in enumerate(outputs):
                name = qualified(dwelling, f"{command}.{index}" if len(outputs) > 1 else command)
                named.setdefault(output.point, (name, output))
    return dict(named.values())


def _judge(wired: Input, samples: Samples, signal: Signal) -> Sample:
    sample = wired.sample(samples)
    if sample.fault or wired.counter or signal.low <= sample.value <= signal.high:
        return sample
    return Sample(fault=f"{sample.value:g} is implausible; expected {signal.low:g} to {signal.high:g}", raw=sample.raw)


def _look(connections: Connections, samples: Samples, wired: Input, signal: Signal) -> dict[str, Any]:
    sample = _judge(wired, samples, signal)
    hints = list(_hints(connections, wired, signal)) if sample.fault else []
    return {"raw": _finite(sample.raw), "value": _finite(sample.value), "fault": sample.fault, "hints": hints}


def _hints(connections: Connections, wired: Input, signal: Signal) -> Iterator[str]:
    """Small changes to the point that would give a plausible value."""
    if not (point := wired.point) or point.device in connections.silent:
        return
    for key, new, why in point.likely_mistakes():
        other = point.model_validate(point.model_dump(by_alias=True, exclude_unset=True) | {key: new})
        sample = _judge(wired.model_copy(update={"point": other}), connections.read([other]), signal)
        if not sample.fault:
            yield f"{key} = {json.dumps(new)} reads {sample.value:g}: {why}"


def _held(sample: Sample) -> dict[str, Any]:
    return {"value": _finite(sample.value), "fault": sample.fault if sample.raw is None else ""}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def as_text(result: dict[str, Any]) -> str:
    def cell(value: float | None) -> str:
        return f"{'-' if value is None else format(value, '.7g'):>12}"

    width = max(map(len, [*result["points"], *result["outputs"], "signal"]))
    lines = [f"{'signal':<{width}}{'raw':>12}{'value':>12}"]
    for name, found in result["points"].items():
        lines.append(f"{name:<{width}}{cell(found['raw'])}{cell(found['value'])}  {found['fault']}".rstrip())
        lines += [f"    hint: {hint}" for hint in found["hints"]]
    lines.append(f"\n{'output':<{width}}{'holds':>24}")
    lines += [
        f"{name:<{width}}{cell(held['value']):>24}  {held['fault']}".rstrip()
        for name, held in result["outputs"].items()
    ]
    lines += [f"\nprice: {price_text(result)}"] if "price" in result else []
    lines += [f"\nfault: {text}" for text in result["advice"]]
    lines += [f"\nhint: {doubt}" for doubt in result["doubts"]]
    faults = len(result["faults"])
    count = "1 fault" if faults == 1 else f"{faults or 'No'} faults"
    lines.append(f"\n{count}. The site is in {result['mode']} mode; nothing was written.")
    return "\n".join(lines)
