"""Writes `broker/`: the certificate, the revocation list, the configuration and each device's access rights."""

import contextlib
import ipaddress
import json
import os
import re
import signal
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from coordinator.config import BrokerKind, Config, host_and_port, listen_address
from coordinator.enrolment import revocations
from coordinator.fleet import Fleet
from stoker.files import write_atomic
from stoker.wire import certificates
from stoker.wire.messages import MAX_DOWN_BYTES
from stoker.wire.topics import COORDINATOR

BROKER = "broker"  # the name in its certificate
_MAX_PACKET = MAX_DOWN_BYTES + 1024


def refresh(fleet: Fleet, now: datetime | None = None) -> bool:
    """Renew what is due and bring the files up to date. If any changed, tell the broker, and return True."""
    config, folder, now = fleet.config, (fleet.folder / "broker").resolve(), now or datetime.now(UTC)
    with fleet.transaction():  # as a lock: an older list must not overwrite a newer one
        revocations.reconcile(fleet)
        hosts = sorted({config.host, *(node.host for node in config.broker.nodes)})
        changed = _renew(fleet, fleet.folder / "keys" / COORDINATOR, [config.host], now, 0o600)
        changed |= _renew(fleet, folder / BROKER, hosts, now, 0o644)
        changed |= _list_revoked(fleet, folder / "crl.pem", now)
        # Invited names are listed too, so that the broker is ready by the time that they join.
        admitted = {*fleet.store.devices.where(revoked=False).names(), *fleet.store.invites.names()}
        names = [COORDINATOR, *sorted(admitted)]
        writer = {"embedded": _embedded, "mosquitto": _mosquitto, "nats": _nats}[config.broker.kind]
        for name, text in writer(config, folder, names).items():
            if not (folder / name).exists() or (folder / name).read_bytes() != text.encode():
                write_atomic(folder / name, text.encode(), 0o644)
                changed = True
        if changed:
            write_atomic(folder / "changed", now.isoformat().encode(), 0o644)  # the embedded broker watches this
    if changed:
        _hang_up(folder)
    return changed


def _renew(fleet: Fleet, stem: Path, hosts: list[str], now: datetime, mode: int) -> bool:
    file, old_end = stem.with_suffix(".pem"), None
    with contextlib.suppress(FileNotFoundError, ValueError):  # a missing or damaged certificate is made again
        pem = file.read_bytes()
        old_end = certificates.valid_until(pem)
        names = x509.load_pem_x509_certificate(pem).extensions.get_extension_for_class(x509.SubjectAlternativeName)
        same_hosts = {str(name.value) for name in names.value} == set(map(_as_certified, hosts))
        if same_hosts and not certificates.needs_renewal(pem, now):
            return False
    point = certificates.public_point(certificates.load_tls_key(stem.with_suffix(".key").read_bytes()))
    write_atomic(file, fleet.authority.issue(stem.name, point, now, hosts, outlasts=old_end), mode)
    return True


def _as_certified(host: str) -> str:
    """An IPv6 address has many spellings, and a certificate gives back the shortest."""
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return host


def _list_revoked(fleet: Fleet, file: Path, now: datetime) -> bool:
    """An expired list would lock everyone out, so it is renewed half a year early.

    A serial number never leaves the list, since only the clock could say that its certificate has expired.
    """
    revoked = fleet.store.devices.where(revoked=True).names()
    serials = {certificates.serial(row.pem) for name in revoked for row in fleet.store.certificates.where(device=name)}
    old_end = None
    if (old := read_crl(file)) is not None:
        listed, old_end = {entry.serial_number for entry in old}, old.next_update_utc or now
        if serials <= listed and not certificates.is_due(old.last_update_utc, old_end, now):
            return False
        serials |= listed
    write_atomic(file, fleet.authority.revocation_list(sorted(serials), now, outlasts=old_end), 0o644)
    return True


def read_crl(file: Path) -> x509.CertificateRevocationList | None:
    """None if it is missing or damaged."""
    try:
        return x509.load_pem_x509_crl(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def admitted_names(folder: Path, kind: BrokerKind) -> set[str] | None:
    """Whom the files in `broker/` let in. None if they are missing or damaged."""
    file, pattern = {
        "embedded": ("names.txt", r"^(.+)$"),
        "mosquitto": ("acl", r"^user (.+)$"),
        "nats": ("nats-1.conf", r'"user": "CN=(.+)"'),
    }[kind]
    try:
        text = (folder / file).read_text()
    except (FileNotFoundError, ValueError):
        return None
    names = set(re.findall(pattern, text, re.MULTILINE))
    return names if COORDINATOR in names and "\0" not in text else None


def _hang_up(folder: Path) -> None:
    """Both brokers reload on SIGHUP. A stale pid file may name another process, so its name is checked."""
    for file in folder.glob("*.pid"):
        with contextlib.suppress(OSError, ValueError):
            pid = int(file.read_text())
            if Path(f"/proc/{pid}/comm").read_text().strip() in ("mosquitto", "nats-server"):
                os.kill(pid, signal.SIGHUP)


def _embedded(config: Config, folder: Path, names: list[str]) -> dict[str, str]:
    return {"names.txt": "\n".join(names) + "\n"}


def _mosquitto(config: Config, folder: Path, names: list[str]) -> dict[str, str]:
    node, topics = config.broker.nodes[0], config.topics
    rights = [
        f"user {name}\n"
        + "".join(f"topic read {topic}\n" for topic in topics.readable(name))
        + "".join(f"topic write {topic}\n" for topic in topics.writable(name))
        for name in names
    ]
    settings = f"""# Written by stoker-coordinator from fleet.toml; changes here are lost.
listener {node.port} {listen_address(node.host)}
cafile {folder}/ca.pem
certfile {folder}/broker.pem
keyfile {folder}/broker.key
crlfile {folder}/crl.pem
require_certificate true
use_identity_as_username true
use_username_as_clientid true
allow_anonymous false
acl_file {folder}/acl
max_packet_size {_MAX_PACKET}
set_tcp_nodelay true
persistence false
pid_file {folder}/mosquitto.pid
"""
    with contextlib.suppress(KeyError):  # in a container, the owner may have no name
        settings += f"""# Started by root, Mosquitto becomes this user; otherwise the line has no effect.
user {folder.owner()}
"""
    return {"acl": "\n".join(rights), "mosquitto.conf": settings}


def _nats(config: Config, folder: Path, names: list[str]) -> dict[str, str]:
    def allow(topics: list[str]) -> dict[str, list[str]]:
        return {"allow": [topic.replace("/", ".").replace("+", "*") for topic in topics]}

    topics, nodes = config.topics, config.broker.nodes
    users = [
        {
            "user": f"CN={name}",
            "allowed_connection_types": ["MQTT"],
            "permissions": {"publish": allow(topics.writable(name)), "subscribe": allow(topics.readable(name))},
        }
        for name in names
    ]
    keys = {"cert_file": f"{folder}/broker.pem", "key_file": f"{folder}/broker.key", "ca_file": f"{folder}/ca.pem"}
    tls = keys | {"verify_and_map": True, "timeout": 10}
    files = {}
    for number, node in enumerate(nodes, 1):
        bind = listen_address(node.host)
        # Left to itself, NATS keeps two copies of its MQTT state in a cluster of three, and stalls when one is lost.
        copies = {"stream_replicas": min(len(nodes), 3), "consumer_memory_storage": True}
        settings = {
            "server_name": f"node{number}",
            "host": "127.0.0.1",
            "port": -1,  # NATS's own protocol cannot be turned off; no user may use it
            "max_payload": _MAX_PACKET,
            "pid_file": f"{folder}/nats-{number}.pid",
            "jetstream": {"store_dir": f"{folder}/nats-{number}"},
            "mqtt": {"host": bind, "port": node.port, "tls": tls} | copies,
            "authorization": {"users": users, "timeout": 10},
        }
        if len(nodes) > 1:
            # Devices' certificates come from the same CA, so routes need the broker's name as well.
            settings["cluster"] = {
                "name": config.fleet,
                "host": bind,
                "port": node.cluster_port,
                "no_advertise": True,
                "routes": [f"nats://{host_and_port(each.host, each.cluster_port)}" for each in nodes if each != node],
                "tls": tls,
                "authorization": {"user": f"CN={BROKER}", "timeout": 10},
            }
        files[f"nats-{number}.conf"] = json.dumps(settings, indent=1) + "\n"
    return files
