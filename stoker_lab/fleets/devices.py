"""Devices without a plant, which speak the fleet's protocol: for load and for tests of the coordinator."""

from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from coordinator.enrolment import registry
from coordinator.fleet import Fleet
from stoker.wire import certificates
from stoker.wire.enrolment import Application
from stoker.wire.link import Credentials
from stoker.wire.messages import Update, seal


@dataclass
class BareDevice:
    fleet: str
    name: str
    model: str
    key: Ed25519PrivateKey
    tls: bytes  # certificate and key, as PEM
    sequence: int = 0

    def update(self, base: bytes, delta: bytes) -> bytes:
        self.sequence += 1
        return seal(Update(self.fleet, self.name, self.model, self.sequence, base, delta), self.key)

    def credentials(self, fleet_root: Path, folder: Path) -> Credentials:
        (file := folder / f"{self.name}.pem").write_bytes(self.tls)
        return Credentials(self.name, fleet_root / "ca.pem", file, file)


def enrol_devices(fleet: Fleet, names: list[str], per_group: int = 1) -> list[BareDevice]:
    """Through the registry, as `invite` and `join` do, without HTTPS."""
    model, devices = fleet.models()[0], []
    invitations = {name: f"group-{index // per_group:04d}" for index, name in enumerate(names)}
    for name, code in zip(names, registry.invite(fleet, invitations), strict=True):
        tls_key, key = certificates.new_tls_key(), Ed25519PrivateKey.generate()
        application = Application(
            code.token, model, certificates.public_point(tls_key), key.public_key().public_bytes_raw()
        )
        pem = registry.enrol(fleet, application).certificate.encode() + certificates.key_pem(tls_key)
        devices.append(BareDevice(fleet.config.fleet, name, model, key, pem))
    return devices
