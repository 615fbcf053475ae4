"""Revocations are kept twice, in the store and in `revoked.json`, so that they outlive the loss of either."""

import secrets
from collections.abc import Iterable

import msgspec

from coordinator.fleet import Fleet
from coordinator.store.rows import DeviceRow
from stoker.files import write_atomic
from stoker.wire.messages import Name

_RECORD = "revoked.json"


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
    store = fleet.store
    for name in names:
        keyless = DeviceRow(name, name, model="", token_hash=secrets.token_bytes(32), signing_key=b"", tls_point=b"")
        store.devices.add(keyless, on_conflict="IGNORE")
        store.devices.where(name=name).update(revoked=True)
        store.invites.where(name=name).delete()
        store.revoke_waiting_updates(name)
        fleet.forget()


def reconcile(fleet: Fleet) -> None:
    """Give the store and the record each other's revocations, inside a transaction."""
    stored, recorded = set(fleet.store.devices.where(revoked=True).names()), on_record(fleet)
    revoked = stored | (recorded or set())
    mark(fleet, revoked - stored)
    if revoked != recorded:
        write_atomic(fleet.folder / _RECORD, msgspec.json.encode(sorted(revoked)) + b"\n", 0o644)
