"""What operators can do with releases. Each is one transaction, whether or not the service runs."""

import time

from coordinator.fleet import Fleet
from coordinator.store.rows import ModelRow
from stoker.errors import InputError
from stoker.policy.folder import Policy
from stoker.policy.network import pack, unpack


def publish(fleet: Fleet, policy: Policy, stable: bool = False) -> int:
    """Make a policy the candidate, or with `stable` everyone's. A model's first policy goes to both channels."""
    spec = policy.spec
    with fleet.transaction():
        if new := spec.name not in fleet.models():
            fleet.store.models.add(ModelRow(spec.name, spec.hash, spec.round_s, pack(policy.probes)))
        lineage = fleet.lineage(spec.name)
        if lineage.model.one().spec_hash != spec.hash:
            raise InputError(f"the policy has other features or ranges than this fleet's {spec.name}")
        return lineage.restart(policy.weights, "published by an operator", time.time(), stable or new)


def roll_back(fleet: Fleet, model: str | None, version: int | None = None, pin: bool = False) -> int:
    """Release an earlier version's weights again on both channels, and with `pin` stay there.

    Without a version: the stable release before the present one, or the present one if it is the first.
    """
    with fleet.transaction():
        lineage = fleet.lineage(model)
        target = stable = lineage.current("stable")
        if version is not None:
            if not (0 < version < 2**63 and (chosen := lineage.releases.where(sequence=version).first())):
                raise InputError(f"{lineage.name} has no version {version}; `status` lists those that are kept")
            target = chosen
        elif not pin:
            earlier = lineage.releases.where(channel="stable", withdrawn=False).newest()
            target = next((each for each in earlier if each.weights_hash != stable.weights_hash), stable)
        if target.weights_hash != stable.weights_hash:
            lineage.releases.where(weights_hash=stable.weights_hash).update(withdrawn=True)
        if pin:
            lineage.model.update(paused=True)
        cause = f"{'pinned' if pin else 'rolled back'} to version {target.sequence} by an operator"
        return lineage.restart(unpack(target.weights), cause, time.time(), stable=True)


def pause(fleet: Fleet, model: str | None, paused: bool) -> None:
    """While paused, nothing is aggregated or promoted. A harmful candidate is still rolled back."""
    with fleet.transaction():
        lineage = fleet.lineage(model)
        lineage.model.update(paused=paused)
        fleet.store.note(time.time(), f"{lineage.name}: {'paused' if paused else 'resumed'} by an operator")
