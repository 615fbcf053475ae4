"""Site files for a rig."""

from typing import Any

import tomli_w

from edge_agent.drivers.modbus.example import usual_points
from hil_tests.wired.rig import HEARTBEAT
from stoker.tasks.task import Model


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
    heartbeat = {"device": "plant", "table": "holding", "register": HEARTBEAT}
    control = {"mode": "active", "watchdog": heartbeat} if task.commands else {}
    top = {"task": task.name, "state_dir": "state", "timezone": "UTC"} | control | settings
    device = {"address": address, "unit": unit} | ({"timeout_s": timeout_s} if timeout_s else {})
    signals, commands = usual_points(task)
    for index, keys in enumerate(commands.values(), len(signals)):  # the actuators are shown after the signals
        register = index * (2 if keys["type"] == "float32" else 1)
        keys["feedback"] = {"device": "plant", "table": "input", "register": register, "type": keys["type"]}
        if not readback:
            keys["readback"] = False
    tables = {"devices": {"plant": device}, "signals": signals, "commands": commands}
    return "# For a simulated plant.\n" + tomli_w.dumps(top | tables)
