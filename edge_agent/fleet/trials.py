"""A device's part in a trial: the nominee, what its twin has yet to judge, and which policy runs. It does no I/O.

1. The nominee and the orders are not stored. After a restart the device runs stable until it has new orders.
2. A device whose twin objects to a nominee does not try it. If that nominee is promoted, the device keeps the stable
   release that it had, and its twin compares later nominees with that.
3. Any other stable release ends this. So an operator's rollback reaches every device.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from edge_agent.fleet.releases import LoadedPolicy, admit
from stoker.arrays import Arrays
from stoker.policy.network import unpack, weights_hash
from stoker.tasks.task import Model
from stoker.wire.messages import Orders, Release, Vote
from stoker.wire.refusals import Malformed
from stoker.wire.trials import OBJECTION, is_stable_turn, period_length_s

ORDERS_LAST_PERIODS = 2  # a canary that hears nothing for longer would not hear of a rollback either


class Objection(msgspec.Struct, frozen=True):
    """What a device stores so that it can go on with the policy that it has."""

    nominee_hash: bytes  # empty once that nominee has been promoted
    kept_release: bytes  # as it was signed
    kept_weights: bytes  # empty for the classical controller


class Pair(NamedTuple):
    """What a twin compares. Only the classical controller, and some imported graphs, come without weights."""

    nominee: LoadedPolicy
    current: LoadedPolicy


@dataclass(frozen=True)
class Nominee:
    policy: LoadedPolicy
    stable_hash: bytes
    stable_weights: Arrays | None

    def challenges(self, stable: LoadedPolicy) -> bool:
        """A newer stable release ends the trial. With an older one, the device has yet to catch up."""
        return stable.version < self.policy.version and stable.weights_hash == self.stable_hash


class Trials:
    """The link's thread replaces each attribute whole, so the control loop reads them without a lock."""

    def __init__(self, model: type[Model], provider: str) -> None:
        self._model, self._provider = model, provider
        self.period_s = period_length_s(model.spec().round_s)
        self.kept: LoadedPolicy | None = None  # runs in place of stable
        self._nominee: Nominee | None = None
        self._orders: tuple[Orders, int] | None = None  # with the period in which they came

    @property
    def version(self) -> int:
        return self._nominee.policy.version if self._nominee else 0

    @property
    def ordered(self) -> bool:
        return self._orders is not None

    def take(self, release: Release) -> None:
        if release.sequence == self.version:  # retained, and so repeated at each connection
            return
        policy = admit(release, self._model, self._nominee.policy if self._nominee else None, self._provider)
        self._nominee = Nominee(policy, release.parent, _checked_weights(release.stable_weights, release.parent))

    def keep_again(self, release: Release, weights: bytes) -> None:
        """After a restart. Raises a Refusal as for any release."""
        policy = admit(release, self._model, None, self._provider)
        self.kept = replace(policy, weights=_checked_weights(weights, policy.weights_hash))

    def obey(self, orders: Orders, now_s: float) -> None:
        self._orders = (orders, int(now_s // self.period_s)) if orders.nominee else None

    def pair(self, stable: LoadedPolicy | None) -> Pair | None:
        """The nominee of a trial that is under way, and what the device otherwise runs."""
        nominee = self._nominee
        if not nominee or not stable or not nominee.challenges(stable):
            return None
        weights = None if stable.kind == "classical" else nominee.stable_weights
        return Pair(nominee.policy, self.kept or replace(stable, weights=weights))

    def policy(self, stable: LoadedPolicy | None, vote: Vote | None, now_s: float) -> LoadedPolicy | None:
        """The nominee if it is to run now, or else a release that the device has kept."""
        nominee, ordered = self._nominee, self._orders
        if not nominee or not ordered or not stable or not nominee.challenges(stable):
            return self.kept
        orders, ordered_period = ordered
        period = int(now_s // self.period_s)
        if orders.nominee != nominee.policy.version or abs(period - ordered_period) > ORDERS_LAST_PERIODS:
            return self.kept
        if vote and vote.nominee == orders.nominee and vote.percent < OBJECTION:
            return self.kept
        return self.kept if is_stable_turn(period, orders.stable_every, orders.stable_offset) else nominee.policy


def _checked_weights(data: bytes, expected_hash: bytes) -> Arrays | None:
    try:
        weights = unpack(data) if data else None
    except Exception as error:  # safetensors' errors share no narrower base class
        raise Malformed(f"stable's weights cannot be read: {error}") from error
    if weights and weights_hash(weights) != expected_hash:
        raise Malformed("stable's weights do not match their hash")
    return weights
