import os
from contextlib import closing

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from coordinator.enrolment import registry
from coordinator.federation.intake import Intake
from coordinator.fleet import Fleet
from coordinator.init import create_fleet
from coordinator.releases.rollout import judge_if_due
from stoker.policy.network import Layout, unpack
from stoker.wire import certificates, codec
from stoker.wire.enrolment import Application
from stoker.wire.messages import Health, Update, open_down, seal

MODEL = "hot-water-tank"


class Desk:
    """A coordinator without sockets, and devices that talk to it."""

    def __init__(self, root):
        self.root, self.now_s = root, 2e9
        self.keys, self.sequences, self.boots = {}, {}, {}
        self.random = np.random.default_rng(0)
        self.reopen()

    def reopen(self):
        self.fleet = Fleet(self.root)
        self.intake = Intake(self.fleet)

    def configure(self, old, new):
        (self.root / "fleet.toml").write_text((self.root / "fleet.toml").read_text().replace(old, new))
        self.reopen()

    def operator(self):
        return closing(Fleet(self.root))

    def join(self, *names, group=None, model=MODEL):
        for name in names:
            self.keys[name], self.sequences[name], self.boots[name] = Ed25519PrivateKey.generate(), 0, os.urandom(16)
            keys = (
                certificates.public_point(certificates.new_tls_key()),
                self.keys[name].public_key().public_bytes_raw(),
            )
            registry.enrol(self.fleet, Application(registry.invite(self.fleet, {name: group})[0].token, model, *keys))

    def current(self, channel="candidate", model=MODEL):
        with self.fleet.transaction():
            return self.fleet.lineage(model).current(channel)

    def flat(self, channel="candidate"):
        weights = unpack(self.current(channel).weights)
        return Layout(weights).flatten(weights)

    def update(self, name, delta=None, key=None, **changes):
        self.sequences[name] += 1
        if delta is None:
            delta = self.random.normal(0, 1e-4, len(self.flat())).astype(np.float32)
        fields = {"fleet": self.fleet.config.fleet, "sender": name, "model": MODEL, "sequence": self.sequences[name]}
        fields |= {
            "base": self.current().weights_hash,
            "delta": delta if isinstance(delta, bytes) else codec.encode(delta),
        }
        return seal(Update(**fields | changes), key or self.keys[name])

    def health(self, name, **changes):
        self.sequences[name] += 1
        fields = {"fleet": self.fleet.config.fleet, "sender": name, "model": MODEL, "boot": self.boots[name]}
        fields |= {"sequence": self.sequences[name], "active": True, "learns": False, "running": 1}
        return seal(
            Health(**fields | {"holds": {"stable": 2**40, "candidate": 2**40}, "alarms": [], "days": []} | changes),
            self.keys[name],
        )

    def send(self, name, data):
        with self.fleet.transaction():
            replies = self.intake.receive(name, data, self.now_s)
        return [open_down(reply, self.fleet.key.public_key(), self.fleet.config.fleet) for reply in replies]

    def turn(self, days=0.0):
        self.now_s += days * 86_400
        with self.fleet.transaction():
            for lineage in map(self.fleet.lineage, self.fleet.models()):
                lineage.aggregate_if_due(self.now_s)
                judge_if_due(self.fleet, lineage, self.now_s)

    def round(self, names="abcd"):
        for name in names:
            self.send(name, self.update(name))
        self.turn(days=1)

    def counter(self, name):
        return self.fleet.store.counters().get(name, 0)

    def outcomes(self):
        return [row["outcome"] for row in self.fleet.store.rows("SELECT outcome FROM updates ORDER BY id")]


@pytest.fixture
def desk(tmp_path, policy):
    create_fleet(tmp_path / "fleet", [policy], usual_ports=False)
    desk = Desk(tmp_path / "fleet")
    desk.join(*"abcd")
    return desk
