"""Revocations are kept twice, in the store and in `revoked.json`, so that they outlive the loss of either."""

import secrets
from collections.abc import Iterable

import msgspec

from coordinator.fleet import Fleet
from stoker.files import write_atomic
from stoker.wire.messages import Name

_RECORD = "revoked.json"


def in_store(fleet: Fleet) -> set[str]:
    return {row["name"] for row in fleet.store.rows("SELECT name FROM devices WHERE revoked")}


def on_record(fleet: Fleet) -> set[str] | None:
    """None if the record is damaged or missing. Stoker 0.2 kept none."""
    try:
        return msgspec.json.decode((fleet.folder / _RECORD).read_bytes(), type=set[Name])
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None


def mark(fleet: Fleet, names: Iterable[str]) -> None:
    """Revoke devices in the store, inside a transaction. Their waiting updates are never applied.

    A name that the store has lost gets a row without keys. Brokers would take the old certificate for any new
    holder of the name, so it must stay taken.
    """
    for name in names:
        fleet.store.run(
            """INSERT INTO devices (name, grp, model, token_hash, signing_key, tls_point, revoked)
            VALUES (?1, ?1, '', ?2, x'', x'', 1) ON CONFLICT (name) DO UPDATE SET revoked = 1""",
            name,
            secrets.token_bytes(32),
        )
        fleet.store.run("DELETE FROM invites WHERE name = ?", name)
        fleet.store.run(
            """UPDATE updates SET outcome = 'revoked', delta = NULL
            WHERE outcome = 'waiting' AND instr(' ' || members || ' ', ?)""",
            f" {name} ",
        )
        fleet.forget()


def reconcile(fleet: Fleet) -> None:
    """Give the store and the record each other's revocations, inside a transaction."""
    stored, recorded = in_store(fleet), on_record(fleet)
    revoked = stored | (recorded or set())
    mark(fleet, revoked - stored)
    if revoked != recorded:
        write_atomic(fleet.folder / _RECORD, msgspec.json.encode(sorted(revoked)) + b"\n", 0o644)
