"""Trials of a candidate on simulated buildings, judged by the coordinator's own intake and verdict."""

import os
import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coordinator.federation.intake import Intake
from coordinator.fleet import Fleet
from coordinator.init import create_fleet
from coordinator.releases import actions
from coordinator.releases.rollout import REPORTS_IN_S, judge_if_due
from coordinator.releases.verdict import Rollout
from edge_agent.fleet.daily_metrics import DailyMetrics
from edge_agent.fleet.releases import LoadedPolicy, admit, channel_for
from stoker.arrays import Array
from stoker.clock import DAY_S
from stoker.control.tick import Control
from stoker.plants.heating.building import reference
from stoker.plants.heating.plant import HeatingPlant
from stoker.policy.folder import Policy
from stoker.policy.runtime import CPU
from stoker.tasks.tank.task import HotWaterTank
from stoker.wire.messages import Health, Orders, Release, StandingChannel, open_down, seal
from stoker_lab.fleets.devices import BareDevice, enrol_devices

LONGEST_DAYS = 42


@dataclass(frozen=True)
class Trial:
    outcome: str  # "promoted", "rolled back" or "undecided"
    days: int
    exposed: set[int]  # the buildings that ran the candidate before the verdict


def leaning(policy: Policy, towards_asking: float) -> Policy:
    """A large value gives a policy that always asks for heat, or never does."""
    bias = policy.weights["actor.1.bias"] + np.array([0, towards_asking], np.float32)
    return replace(policy, weights=policy.weights | {"actor.1.bias": bias})


class _Building:
    """It reports as one device, with its dwellings' means."""

    def __init__(self, dwellings: int, seed: int, days: range) -> None:
        self.plant = HeatingPlant([reference(dwellings, seed, days)])
        self.control = Control(HotWaterTank(dwellings))
        self.daily_metrics, self.boot = DailyMetrics(self.control.task), os.urandom(16)
        self.held: dict[StandingChannel, LoadedPolicy] = {}
        self.orders: Orders | None = None

    def health(self, device: BareDevice, sequence: int, learns: bool) -> Health:
        holds, days = {channel: held.version for channel, held in self.held.items()}, list(self.daily_metrics.days)
        return Health(device.fleet, device.name, device.model, self.boot, sequence, True, learns, 0, holds, [], days)

    def live_a_day(self, day: int) -> LoadedPolicy:
        policy, written = self.held[channel_for(self.orders, day, day)], np.ones(self.plant.agents, bool)
        for _ in range(HotWaterTank.round_ticks):
            step = self.control.step(self.plant.readings(), self.plant.now, policy.runtime)
            self.plant.step(step.commands)
            self.daily_metrics.add(step, written, policy, np.nan)
        return policy


def run_trial(
    stable: Policy, candidate: Policy, canaries: int, controls: int, seed: int, rollout: Rollout | None = None
) -> Trial:
    """Buildings of 6 to 20 dwellings. The first `canaries` of them say that they learn."""
    random, days = np.random.default_rng(seed), LONGEST_DAYS
    span = range(first := int(random.integers(273, 320)), first + days)
    sizes: Array = random.integers(6, 21, canaries + controls)
    buildings = [_Building(int(size), int(random.integers(1000, 2**31)), span) for size in sizes]
    exposed: set[int] = set()
    with tempfile.TemporaryDirectory() as scratch:
        create_fleet(Path(scratch), [stable], usual_ports=False)
        with closing(Fleet(Path(scratch))) as fleet:
            fleet.config = fleet.config.model_copy(update={"rollout": rollout or Rollout()})
            devices, intake = enrol_devices(fleet, [f"building-{n}" for n in range(len(sizes))]), Intake(fleet)
            on_trial = actions.publish(fleet, candidate)
            for elapsed in range(days):
                now_s = buildings[0].plant.now.utc_s + REPORTS_IN_S
                with fleet.transaction():
                    for index, (device, building) in reversed(list(enumerate(zip(devices, buildings, strict=True)))):
                        health = building.health(device, elapsed, learns=index < canaries)
                        for reply in intake.receive(device.name, seal(health, device.key), now_s):
                            message = open_down(reply, fleet.key.public_key(), device.fleet)
                            if isinstance(message, Release) and message.channel != "trial":
                                building.held[message.channel] = admit(message, HotWaterTank, None, CPU)
                            elif isinstance(message, Orders):
                                building.orders = message
                    judge_if_due(fleet, fleet.lineage(None), now_s)
                counters = fleet.store.counters()
                if "rollbacks" in counters or "promotions" in counters:
                    return Trial("promoted" if "promotions" in counters else "rolled back", elapsed, exposed)
                ran = [building.live_a_day(int(now_s // DAY_S)) for building in buildings]
                exposed |= {index for index, policy in enumerate(ran) if policy.version == on_trial}
    return Trial("undecided", days, exposed)
