"""`init`: a commented site file to edit."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from stoker.tasks.tank.base import Tank
from stoker.tasks.task import Model

_TEMPLATE = """# A Stoker site. Edit the device and its registers, then run: stoker-agent check {file}
task = {task}
state_dir = "state"    # relative to this file
timezone = {zone}
{policy}{control}
[devices.plant]
address = {address}    # or rtu:///dev/serial/by-id/..., or rtu+tcp://HOST:PORT
unit = {unit}
{profile}
# register is the address on the wire, counted from 0: manuals often count from 1. value = raw * scale + offset.
# With a profile, write {{ device = "plant", point = "NAME" }}; `stoker-agent profiles` lists the names.
[signals]
{signals}
{commands}"""

_CONTROL = """\
mode = "shadow"        # decides and logs, and writes nothing; "active" drives the plant
explore = 0.0          # the largest share of ticks that may try something else; 0.02 lets a joined device learn

# Required when active: the register that the plant watches, so that it can take over from a dead agent...
# watchdog = {{ device = "plant", table = "holding", register = 200 }}
# ...or, if it watches none:
# watchdog = "none"
{limits}"""
_PRICES = """
[prices]
file = "prices.csv"    # such as an ENTSO-E export; or topic = "..." on a [local_broker]
"""
_COMMANDS = """
# release is the value that gives control back to the plant's own controller.
[commands]
{}
"""

_TANK_SIGNALS = """\
tank_top_c = { device = "plant", table = "input", register = 0, type = "int16", scale = 0.1, missing = [-32768] }
tank_lower_c = { device = "plant", table = "input", register = 1, type = "int16", scale = 0.1, missing = [-32768] }
supply_c = { device = "plant", table = "input", register = 2, type = "int16", scale = 0.1, missing = [-32768] }
occupants = { value = 2 }
# With a flow meter: litres at 40 °C, here from a register that counts up.
# drawn_l = { device = "plant", table = "input", register = 3, scale = 0.1, counter = true }"""
_TANK_COMMANDS = """\
# 0 off, 1 ask for heat, 2 charge if the supply is hot, 3 disinfect. For a valve and a relay, see docs/site-file.md.
charge = { device = "plant", table = "holding", register = 100, type = "uint16", release = 9 }"""


def site_template(
    file: Path,
    task: type[Model],
    task_name: str,
    address: str,
    unit: int,
    zone: str | None,
    profile: str | None,
    policy: Path | None = None,
) -> str:
    """Its registers are those of `stoker-bench plant`."""
    point = '{name} = {{ device = "plant", table = "{table}", register = {at}, type = "float32"{more} }}'
    signals = [
        point.format(name=s.name, table="input", at=2 * i, more=", counter = true" * s.counted)
        + "    # optional" * s.optional
        for i, s in enumerate(task.signals)
    ]
    commands = [
        point.format(name=c.name, table="holding", at=100 + 2 * i, more=", release = -9999")
        for i, c in enumerate(task.commands)
    ]
    tank = issubclass(task, Tank)
    return _TEMPLATE.format(
        file=file.name,
        task=json.dumps(task_name),
        zone=json.dumps(zone or _local_zone()),
        policy=f"policy = {json.dumps(os.path.relpath(policy, file.parent))}\n" if policy else "",
        control=_CONTROL.format(limits=_defaults("limits", task.limits_type())) + _PRICES * bool(task.feeds)
        if commands
        else "",
        address=json.dumps(address),
        unit=unit,
        profile=f"profile = {json.dumps(profile)}\n" if profile else "",
        signals="\n".join([_TANK_SIGNALS, *signals[5:]] if tank else signals),
        commands=_COMMANDS.format(_TANK_COMMANDS if tank else "\n".join(commands)) if commands else "",
    )


def _defaults(title: str, table: BaseModel) -> str:
    values: dict[str, Any] = table.model_dump(mode="json")
    lines = [
        f"# {key} = {json.dumps(value)}    # {type(table).model_fields[key].description or ''}".rstrip("# ")
        for key, value in values.items()
        if not isinstance(value, dict) and value is not None
    ]
    inner = [
        _defaults(f"{title}.{key}", getattr(table, key)) for key, value in values.items() if isinstance(value, dict)
    ]
    return "\n".join(["", f"[{title}]", *lines, ""]) + "".join(inner)


def _local_zone() -> str:
    with suppress(OSError, KeyError, ValueError):
        return ZoneInfo(os.environ.get("TZ") or str(Path("/etc/localtime").readlink()).partition("zoneinfo/")[2]).key
    return "UTC"
