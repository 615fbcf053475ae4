"""Kills the coordinator at random instants under load, then checks the store against what devices were told."""

import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from hil_tests.wired.crowd import Crowd
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.processes import Processes, wait_for
from stoker.policy.folder import Policy
from stoker.policy.network import unpack

DEVICES = 12


def kill_under_load(folder: Path, processes: Processes, policy: Policy, kills: int) -> dict[str, Any]:
    aggregation = {"quorum": 4, "min_wait_rounds": 0, "max_staleness": 100}
    fleet = LocalFleet(folder, processes, [policy], "mosquitto", aggregation=aggregation, rollout={"automatic": False})
    fleet.start_broker()
    chance = random.Random(0)
    with Crowd(fleet, DEVICES) as crowd:
        for _ in range(kills):
            fleet.start_coordinator()
            before = len(crowd.acknowledged)
            wait_for(lambda: crowd.round() and len(crowd.acknowledged) > before, "an acknowledgement")  # noqa: B023
            until_s = time.monotonic() + chance.uniform(0.05, 0.5)
            while crowd.round() and time.monotonic() < until_s:
                time.sleep(0.002)
            processes.kill("coordinator")
    with fleet.open() as opened, opened.transaction():
        rows = list(opened.store.update_summaries)
        final = crowd.layout.flatten(unpack(opened.lineage(None).current("candidate").weights))
    stored = Counter((row.members, row.sequence) for row in rows)
    # The weights must have moved by exactly the recorded share of each applied update, once.
    expected = crowd.layout.flatten(policy.weights).astype(float)
    for row in rows:
        expected[-1 - int(row.members.rpartition("-")[2])] += (row.share or 0) * crowd.STEP
    return {
        "kills": kills,
        "acknowledged": len(crowd.acknowledged),
        "releases": fleet.status()["counters"].get("releases_aggregated", 0),
        "lost": len(crowd.acknowledged - stored.keys()),
        "applied_twice": sum(count > 1 for count in stored.values()),
        "largest_weight_error": float(np.abs(final - expected).max()),
    }
