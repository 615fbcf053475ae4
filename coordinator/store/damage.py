"""Finds damage in a store. SQLite checks its own structure, but not the values that it holds."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from coordinator.store.database import Store
from stoker.errors import InputError
from stoker.policy.network import unpack, weights_hash
from stoker.wire import certificates


def check(store: Store) -> None:
    """Read the whole store. Raises DamagedStoreError."""
    if (finding := store.value("PRAGMA integrity_check(1)")) != "ok":
        raise store.damage(finding.splitlines()[-1])
    try:
        _read_values(store)
    except OSError:
        raise
    except Exception as error:  # each parser has its own errors
        raise store.damage(f"a value in it cannot be read: {error}") from error


def _read_values(store: Store) -> None:
    for model in store.rows("SELECT * FROM models"):
        unpack(model["probes"])
        if model["moments"]:
            unpack(model["moments"])
        for release in store.rows("SELECT * FROM releases WHERE model = ?", model["name"]):
            if weights_hash(unpack(release["weights"])) != release["weights_hash"]:
                raise ValueError(f"the weights of version {release['sequence']} have changed")
    for device in store.rows("SELECT * FROM devices"):
        json.loads(device["alarms"])
        json.loads(device["boots"])
    for certificate in store.rows("SELECT * FROM certificates"):
        certificates.serial(certificate["pem"])
    if store.value("SELECT 1 FROM days WHERE NOT json_valid(costs)"):
        raise ValueError("a day's costs are not JSON")


@contextmanager
def blaming_damage(store: Store) -> Iterator[None]:
    """A garbled value can raise any error. If the store is damaged, that is reported in the error's place."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception:
        check(store)
        raise
