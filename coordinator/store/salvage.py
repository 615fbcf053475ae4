"""What a fleet's folder still knows of the time since the backup, when its store is damaged or gone."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from coordinator.enrolment import brokers, revocations
from coordinator.fleet import Fleet
from stoker.wire import certificates
from stoker.wire.messages import Name

LONGEST_GAP_ROWS = 5000  # after so many unreadable rows, the rest of a table is given up

Row = TypeVar("Row")
Bytes32 = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Device(msgspec.Struct):
    name: Name
    grp: Name
    model: Name
    token_hash: Bytes32
    signing_key: Bytes32
    tls_point: bytes
    revoked: Literal[0, 1]
    sequence: int


class Certificate(msgspec.Struct):
    device: Name
    expires: float
    pem: bytes

    def __post_init__(self) -> None:
        certificates.serial(self.pem)  # raises if it is garbled


class Invite(msgspec.Struct):
    name: Name
    grp: Name
    token_hash: Bytes32
    expires: float


class Model(msgspec.Struct):
    name: Name
    next_sequence: Annotated[int, Meta(le=2**40)]


@dataclass
class Remains:
    """The rows of a damaged store that can be read and make sense."""

    devices: list[Device] = field(default_factory=list)
    certificates: list[Certificate] = field(default_factory=list)
    invites: list[Invite] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)


def read(file: Path) -> Remains:
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA writable_schema = ON")  # with this, SQLite also reads a file that was cut short
            return Remains(
                devices=list(_rows(db, "devices", Device)),
                certificates=list(_rows(db, "certificates", Certificate)),
                invites=list(_rows(db, "invites", Invite)),
                models=list(_rows(db, "models", Model)),
            )
    except sqlite3.DatabaseError:
        return Remains()


def _rows(db: sqlite3.Connection, table: str, kind: type[Row]) -> Iterator[Row]:
    """One at a time, so that a bad page does not hide those after it."""
    last, gap = 0, 0
    while gap < LONGEST_GAP_ROWS:
        try:
            row = db.execute(f"SELECT rowid, * FROM {table} WHERE rowid > ? LIMIT 1", [last + gap]).fetchone()
        except (sqlite3.DatabaseError, UnicodeDecodeError, OverflowError):
            gap += 1
            continue
        if row is None:
            return
        if row[0] <= last + gap:  # a garbled row is out of order
            gap += 1
            continue
        last, gap = row[0], 0
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(dict(row), kind)


def apply(fleet: Fleet, remains: Remains) -> None:
    """Add to a store that holds only the backup, inside a transaction."""
    store, models = fleet.store, fleet.models()
    admitted = brokers.admitted_names(fleet.folder / "broker", fleet.config.broker.kind)
    for device in remains.devices:
        if device.model in models:
            store.run(
                """INSERT OR IGNORE INTO devices (name, grp, model, token_hash, signing_key, tls_point)
                VALUES (?, ?, ?, ?, ?, ?)""",
                device.name,
                device.grp,
                device.model,
                device.token_hash,
                device.signing_key,
                device.tls_point,
            )
            store.run("UPDATE devices SET sequence = max(sequence, ?) WHERE name = ?", device.sequence, device.name)
    for each in remains.certificates:
        sql = "INSERT INTO certificates SELECT ?1, ?2, ?3 EXCEPT SELECT * FROM certificates WHERE device = ?1"
        store.run(sql, each.device, each.expires, each.pem)
    for invite in remains.invites:
        if admitted and invite.name in admitted:  # otherwise it may have been cancelled
            sql = "INSERT OR IGNORE INTO invites VALUES (?, ?, ?, ?)"
            store.run(sql, invite.name, invite.grp, invite.token_hash, invite.expires)
    for model in remains.models:
        sql = "UPDATE models SET next_sequence = max(next_sequence, ?) WHERE name = ?"
        store.run(sql, model.next_sequence, model.name)

    revoked = {device.name for device in remains.devices if device.revoked}
    if admitted and revocations.on_record(fleet) is None:
        # Only a revocation takes a device off the broker's list. The CRL may know it by a later certificate alone.
        revoked |= {row["name"] for row in store.rows("SELECT name FROM devices")} - admitted
    revocations.mark(fleet, revoked)


def names_on_crl(fleet: Fleet) -> set[str]:
    """Even a store that looks sound may lack revocations, since one that lost its write-ahead log is merely older."""
    serials = {entry.serial_number for entry in brokers.read_crl(fleet.folder / "broker/crl.pem") or ()}
    issued = fleet.store.rows("SELECT device, pem FROM certificates")
    return {row["device"] for row in issued if certificates.serial(row["pem"]) in serials}
