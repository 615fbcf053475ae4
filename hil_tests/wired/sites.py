"""Site files for a rig."""

import json
from typing import Any

from edge_agent.modbus.points import Point
from hil_tests.wired.rig import HEARTBEAT, Wiring
from stoker.tasks.task import Model


def inline(values: Any) -> str:
    """A value as TOML."""
    if isinstance(values, dict):
        return "{ " + ", ".join(f"{key} = {inline(value)}" for key, value in values.items()) + " }"
    if isinstance(values, list):
        return "[" + ", ".join(map(inline, values)) + "]"
    return json.dumps(int(values) if isinstance(values, float) and values.is_integer() else values)


def point_table(point: Point, device: str) -> dict[str, Any]:
    table: dict[str, Any] = {"device": device} | point.model_dump(by_alias=True, exclude_unset=True)
    return table | ({"feedback": {"device": device} | table["feedback"]} if "feedback" in table else {})


def site_text(
    task: type[Model],
    address: str,
    /,
    unit: int = 1,
    timeout_s: float | None = None,
    readback: bool = True,
    **settings: Any,
) -> str:
    """An active site for one unit. `settings` are top-level keys."""
    wiring = Wiring.of(task)
    heartbeat = {"device": "plant", "table": "holding", "register": HEARTBEAT}
    control = {"mode": "active", "watchdog": heartbeat} if task.commands else {}
    top = {"task": task.name, "state_dir": "state", "timezone": "UTC"} | control | settings
    device = {"address": address, "unit": unit} | ({"timeout_s": timeout_s} if timeout_s else {})
    tables: dict[str, dict[str, Any]] = {
        "": top,
        "[devices.plant]": device,
        "[signals]": {name: point_table(point, "plant") for name, point in wiring.signals.items()},
        "[commands]": {
            name: point_table(point, "plant") | ({} if readback else {"readback": False})
            for name, point in wiring.commands.items()
        },
    }
    blocks = [
        "\n".join([title, *(f"{key} = {inline(value)}" for key, value in table.items())])
        for title, table in tables.items()
    ]
    return "# For a simulated plant." + "\n\n".join(blocks) + "\n"
