"""Site files for a rig."""

from typing import Any

import tomli_w

from edge_agent.drivers.driver import Point
from hil_tests.wired.rig import HEARTBEAT, Wiring
from stoker.tasks.task import Model


def signal_tables(wiring: Wiring, device: str = "plant") -> dict[str, dict[str, Any]]:
    tables = {name: _keys(point) | {"device": device} for name, point in wiring.signals.items()}
    for name in wiring.counted:
        tables[name]["counter"] = True
    return tables


def _keys(point: Point) -> dict[str, Any]:
    return point.model_dump(by_alias=True, exclude_unset=True)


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
    wiring = Wiring(task)
    heartbeat = {"device": "plant", "table": "holding", "register": HEARTBEAT}
    control = {"mode": "active", "watchdog": heartbeat} if task.commands else {}
    top = {"task": task.name, "state_dir": "state", "timezone": "UTC"} | control | settings
    device = {"address": address, "unit": unit} | ({"timeout_s": timeout_s} if timeout_s else {})
    shared = {"release": wiring.release} | ({} if readback else {"readback": False})
    commands = {
        name: _keys(point) | shared | {"feedback": _keys(wiring.feedback[name])}
        for name, point in wiring.commands.items()
    }
    tables = {"devices": {"plant": device}, "signals": signal_tables(wiring), "commands": commands}
    return "# For a simulated plant.\n" + tomli_w.dumps(top | tables)
