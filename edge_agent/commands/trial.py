"""`test-output` and `release`: driving outputs by hand, while no agent runs."""

from collections.abc import Callable
from contextlib import closing

from edge_agent.commands.check import named_outputs
from edge_agent.modbus.bus import Bus, BusError
from edge_agent.modbus.outputs import Outputs, put
from edge_agent.modbus.points import Output
from edge_agent.site import Site
from stoker.errors import InputError
from stoker.settings import suggest


def release(site: Site) -> list[str]:
    """Hand every output back. Returns what failed."""
    with closing(Bus(site.devices, site.task.period_s)) as bus:
        return Outputs(site, bus).hand_back_for_good()


def test_outputs(
    site: Site, only: str | None, value: float | None, confirm: Callable[[str], bool], hold: Callable[[float], object]
) -> dict[str, str]:
    """Drive each output that `confirm` agrees to, `hold` it for its minimum time, and release it whatever happens."""
    outputs = named_outputs(site)
    if only is not None and only not in outputs:
        raise InputError(f"the site has the outputs {', '.join(outputs)}{suggest(only, outputs)}")
    plan = {name: _test_value(site, name, output, value) for name, output in outputs.items() if only in (None, name)}
    outcomes = {}
    with closing(Bus(site.devices, site.task.period_s)) as bus:
        for name, wanted in plan.items():
            output = outputs[name]
            device, table, register, _ = output.place
            least = f" for at least {output.min_on_s:g} s" * bool(output.min_on_s)
            if not confirm(
                f"Write {wanted:g} to {name} ({device}, {table} {register}){least}, then {output.release:g}?"
            ):
                outcomes[name] = "skipped"
                continue
            outcomes[name] = "ok"
            try:
                put(bus, output, wanted)
                hold(output.min_on_s)
            except BusError as error:
                outcomes[name] = f"failed: {error}"
            finally:
                try:
                    bus.try_all_again()
                    put(bus, output, output.release or 0)
                except BusError as error:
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
