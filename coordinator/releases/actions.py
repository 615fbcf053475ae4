"""What operators can do with releases. Each is one transaction, whether or not the service runs."""

import time

from coordinator.fleet import Fleet
from stoker.errors import InputError
from stoker.policy.folder import Policy
from stoker.policy.network import pack, unpack


def publish(fleet: Fleet, policy: Policy, stable: bool = False) -> int:
    """Make a policy the candidate, or with `stable` everyone's. A model's first policy goes to both channels."""
    spec = policy.spec
    with fleet.transaction():
        if new := spec.name not in fleet.models():
            fleet.store.run(
                "INSERT INTO models (name, spec_hash, round_s, probes) VALUES (?, ?, ?, ?)",
                *(spec.name, spec.hash, spec.round_s, pack(policy.probes)),
            )
        lineage = fleet.lineage(spec.name)
        if lineage.row["spec_hash"] != spec.hash:
            raise InputError(f"the policy has other features or ranges than this fleet's {spec.name}")
        return lineage.restart(policy.weights, "published by an operator", time.time(), stable or new)


def roll_back(fleet: Fleet, model: str | None, version: int | None = None, pin: bool = False) -> int:
    """Release an earlier version's weights again on both channels, and with `pin` stay there.

    Without a version: the stable release before the present one, or the present one if it is the first.
    """
    store = fleet.store
    with fleet.transaction():
        lineage = fleet.lineage(model)
        stable = lineage.current("stable")
        if version is None:
            earlier = store.row(
                """SELECT * FROM releases WHERE model = ? AND channel = 'stable' AND NOT withdrawn
                AND weights_hash != ? ORDER BY sequence DESC LIMIT 1""",
                *(lineage.name, stable["weights_hash"]),
            )
            target = stable if pin or not earlier else earlier
        else:
            known = 0 < version < 2**63
            target = known and store.row(
                "SELECT * FROM releases WHERE model = ? AND sequence = ?", lineage.name, version
            )
            if not target:
                raise InputError(f"{lineage.name} has no version {version}; `status` lists those that are kept")
        if target["weights_hash"] != stable["weights_hash"]:
            sql = "UPDATE releases SET withdrawn = 1 WHERE model = ? AND weights_hash = ?"
            store.run(sql, lineage.name, stable["weights_hash"])
        store.run("UPDATE models SET paused = paused OR ? WHERE name = ?", pin, lineage.name)
        cause = f"{'pinned' if pin else 'rolled back'} to version {target['sequence']} by an operator"
        return lineage.restart(unpack(target["weights"]), cause, time.time(), stable=True)


def pause(fleet: Fleet, model: str | None, paused: bool) -> None:
    """While paused, nothing is aggregated or promoted. A harmful candidate is still rolled back."""
    with fleet.transaction():
        name = fleet.lineage(model).name
        fleet.store.run("UPDATE models SET paused = ? WHERE name = ?", paused, name)
        fleet.store.note(time.time(), f"{name}: {'paused' if paused else 'resumed'} by an operator")
