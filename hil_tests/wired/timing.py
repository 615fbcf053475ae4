"""The loop's timing as the plant sees it: one learning agent on thermal-process, at its real period of 100 ms."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.processes import Processes, wait_for
from hil_tests.wired.proxy import Proxy
from hil_tests.wired.rig import Rig
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.clock import Clock
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.tasks.thermal_process import ThermalProcess

_READ_INPUTS, _WRITE = 4, 16


def loop_timing(seconds: float, mqtt_delay_s: float) -> dict[str, float]:
    """The delay is added in each direction between agent and broker."""
    task = ThermalProcess
    rig = Rig(task, make_plant(task, 1, 1, test=True))
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch) / "logs") as processes:
        tables: dict[str, Any] = {"aggregation": {"quorum": 1}, "rollout": {"automatic": False}}
        fleet = LocalFleet(Path(scratch), processes, [policy_for(task.spec())], "embedded", 1, **tables)
        fleet.start()
        with (
            PlantServer(rig, Clock(), "tcp://127.0.0.1:0") as server,
            Proxy(fleet.config.broker.nodes[0].port, mqtt_delay_s) as proxy,
        ):
            file = (
                fleet.add_device("heater", site=site_text(task, server.address, explore=1.0)).parent
                / "state/identity/membership.json"
            )
            file.write_text(json.dumps(json.loads(file.read_text()) | {"brokers": [["127.0.0.1", proxy.port]]}))
            fleet.start_agent("heater")
            wait_for(lambda: rig.units[0].writes, "the first command")
            server.begin()
            server.requests.clear()
            time.sleep(seconds)
            requests = list(server.requests)
            processes.stop("heater")
        status = fleet.agent_status("heater")
    reads = np.array([at for at, function in requests if function == _READ_INPUTS])
    writes = np.array([at for at, function in requests if function == _WRITE and at > reads[0]])
    waits_ms = 1000 * (writes - reads[np.searchsorted(reads, writes) - 1])
    return {
        "read_to_write_median_ms": float(np.median(waits_ms)),
        "read_to_write_p99_ms": float(np.percentile(waits_ms, 99)),
        "period_error_p99_ms": float(np.percentile(np.abs(np.diff(reads[2:]) - task.period_s), 99) * 1000),
        "ticks": status["counters"]["ticks"],
        "missed_ticks": status["counters"]["missed_ticks"],
        "releases_used": status["policy"]["version"] - 2,
        "unsafe_commands": rig.plant.unsafe_commands,
    }
