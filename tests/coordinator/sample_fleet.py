"""Fills a fleet with three weeks of made-up history, through intake."""

import time

import numpy as np

from coordinator.federation.intake import Intake
from stoker.wire import codec
from stoker.wire.messages import Day, Health, seal
from stoker_lab.fleets.devices import enrol_devices


def populate(fleet, count, per_group):
    devices, intake = enrol_devices(fleet, [f"device-{n:04d}" for n in range(count)], per_group), Intake(fleet)
    random, start_s = np.random.default_rng(0), time.time() - 20 * 86_400
    for elapsed in range(21):
        now_s = start_s + elapsed * 86_400
        with fleet.transaction():
            lineage = fleet.lineage(None)
            base = lineage.current("candidate").weights_hash
            for number, device in enumerate(devices):
                canary = number // per_group % 5 == 0
                channel = "candidate" if canary and elapsed % 3 else "stable"
                costs = {"cold": random.uniform(0.005, 0.02), "hot_supply": random.uniform(0.09, 0.14)}
                day = Day(
                    int(now_s // 86_400) - 1, channel, 1, random.normal(-0.25, 0.02), costs, random.normal(220, 20)
                )
                alarms = ["disinfection_overdue"] * (number % 97 == 1)
                facts = True, canary, lineage.version(channel), {"stable": 999, "candidate": 999}, alarms, [day]
                intake.receive(
                    device.name,
                    seal(Health(device.fleet, device.name, device.model, bytes(16), elapsed, *facts), device.key),
                    now_s,
                )
                if canary:
                    delta = random.normal(0, 1e-4, lineage.engine.head.layout.size).astype(np.float32)
                    intake.receive(device.name, device.update(base, codec.encode(delta)), now_s)
            lineage.aggregate_if_due(now_s)
