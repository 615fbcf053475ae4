"""`check`: read every point once, write nothing, and guess at the usual mistakes."""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from edge_agent.agent import own_policy
from edge_agent.local.prices import PriceFeed
from edge_agent.modbus.bus import Bus, BusError, Rejected
from edge_agent.modbus.points import Input, Output
from edge_agent.modbus.sensors import Poll, Sensors, value_of
from edge_agent.site import Site, qualified
from edge_agent.storage.memory import control_slots, recall_control
from stoker.arrays import Arrays
from stoker.tasks.task import Signal

_ANY = Signal("", -math.inf, math.inf)


def check(site: Site) -> dict[str, Any]:
    own_policy(site)
    signals = {signal.name: signal for signal in site.model.signals}
    inputs = {
        qualified(dwelling, name): (point, signals[name])
        for dwelling, wiring in site.dwellings.items()
        for name, point in wiring.signals.items()
    }
    extras = {
        name: (point, _ANY) for name, point in (("override", site.override), ("report_meter", site.meter)) if point
    }
    outputs = named_outputs(site)
    extras |= {f"{name}.feedback": (output.feedback, _ANY) for name, output in outputs.items() if output.feedback}
    with closing(Bus(site.devices, site.model.period_s)) as bus:
        readable = [point.place for point, _ in (inputs | extras).values() if point.value is None]
        poll = bus.read(readable + [output.place for output in outputs.values() if output.readback])
        points = {name: _look(bus, poll, point, signal) for name, (point, signal) in (inputs | extras).items()}
    held = {name: _held(output, poll) for name, output in outputs.items()}
    faults = [f"{name}: {found['fault']}" for name, found in (points | held).items() if found["fault"]]
    prices = PriceFeed(site)
    faults += [f"prices: {prices.trouble}"] * bool(prices.trouble)
    faults += ["prices: give a [prices] table, or only the rules will act"] * bool(
        site.model.feeds and not site.file.prices
    )
    readings = Sensors(site).readings(poll)
    doubts, advice = _ask_task(site, readings) if site.model.commands else ({}, [])
    faults += advice
    names = np.array(list(site.dwellings))
    return {
        "signals": {name: points[name]["value"] for name in inputs},
        "points": points,
        "outputs": held,
        "faults": faults,
        "advice": advice,
        "doubts": [f"{name} {doubt}".strip() for doubt, which in doubts.items() for name in names[which]],
        "mode": site.file.mode,
    }


def _ask_task(site: Site, readings: Arrays) -> tuple[Arrays, list[str]]:
    """Its doubts about these readings, and its advice from all that the agent has seen so far."""
    control = site.new_control()
    if saved := control_slots(site.state_dir).load():
        recall_control(saved, control, list(site.dwellings))
    advice = [text for agent in range(control.task.agents) for text in control.task.advice(agent)]
    return control.task.doubts(readings), list(dict.fromkeys(advice))


def named_outputs(site: Site) -> dict[str, Output]:
    """Each physical output once, under the first name that it has."""
    named: dict[Any, tuple[str, Output]] = {}
    for dwelling, wiring in site.dwellings.items():
        for command, outputs in wiring.commands.items():
            for index, output in enumerate(outputs):
                name = qualified(dwelling, command) + f".{index}" * (len(outputs) > 1)
                named.setdefault(output.place, (name, output))
    return dict(named.values())


def _judge(point: Input, poll: Poll, signal: Signal) -> tuple[float, str]:
    value, fault = value_of(point, poll)
    if not fault and not point.counter and not signal.low <= value <= signal.high:
        return math.nan, f"{value:g} is implausible; expected {signal.low:g} to {signal.high:g}"
    return value, fault


def _look(bus: Bus, poll: Poll, point: Input, signal: Signal) -> dict[str, Any]:
    value, fault = _judge(point, poll, signal)
    words = poll.get(point.place) if point.value is None else None
    raw = point.raw(words) if isinstance(words, list) else math.nan
    answered = isinstance(words, list | Rejected)
    return {
        "raw": raw if math.isfinite(raw) else None,
        "value": None if fault else value,
        "fault": fault,
        "hints": list(_hints(bus, poll, point, signal)) if fault and answered else [],
    }


def _hints(bus: Bus, poll: Poll, point: Input, signal: Signal) -> Iterator[str]:
    """Small changes to the point that would give a plausible value."""
    register = point.place.register
    changes: list[tuple[str, Any, str]] = [
        ("register", register - 1, "manuals often count from 1, and the wire from 0"),
        ("register", register + 1, "the address may be off by one"),
    ]
    if 30_001 <= register <= 49_999:
        changes.insert(0, ("register", register % 10_000 - 1, "that is a manual's number, not a wire address"))
    if point.place.words == 2:
        changes.insert(
            0, ("word_order", "big" if point.word_order == "little" else "little", "the words may be swapped")
        )
    if not point.is_bit:
        changes.append(("table", "input" if point.table == "holding" else "holding", "it may be in the other table"))
        changes += [("scale", point.scale / factor, "the device may count in fractions") for factor in (10, 100)]
    for key, new, why in changes:
        if key == "register" and not 0 <= new < 65_535:
            continue
        other = Input.model_validate(point.model_dump(by_alias=True, exclude_unset=True) | {key: new})
        value, fault = _judge(other, poll if other.place in poll else bus.read([other.place]), signal)
        if not fault:
            yield f"{key} = {new!r} reads {value:g}: {why}".replace("'", '"', 2 * isinstance(new, str))


def _held(output: Output, poll: Poll) -> dict[str, Any]:
    words = poll.get(output.place)
    value = output.scaled(output.raw(words)) if isinstance(words, list) else math.nan
    return {
        "value": value if math.isfinite(value) else None,
        "fault": str(words) if isinstance(words, BusError) else "",
    }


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
    lines += [f"\nfault: {text}" for text in result["advice"]]
    lines += [f"\nhint: {doubt}" for doubt in result["doubts"]]
    faults = len(result["faults"])
    lines.append(
        f"\n{faults or 'No'} fault{'s' * (faults != 1)}. The site is in {result['mode']} mode; nothing was written."
    )
    return "\n".join(lines)
