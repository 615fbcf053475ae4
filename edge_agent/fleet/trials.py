"""A device's part in a trial: the nominee, whether its twin has yet to judge it, and when it runs. It does no I/O.

Nothing here is stored. After a restart the device runs stable until the coordinator has given it new orders.
"""

from dataclasses import dataclass, replace

from edge_agent.fleet.releases import LoadedPolicy, admit
from stoker.arrays import Arrays
from stoker.policy.network import unpack, weights_hash
from stoker.tasks.task import Model
from stoker.wire.messages import Orders, Release, Vote
from stoker.wire.refusals import Malformed
from stoker.wire.trials import OBJECTION, is_stable_turn, period_length_s

ORDERS_LAST_PERIODS = 2  # a canary that hears nothing for longer would not hear of a rollback either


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
        try:
            stable_weights = unpack(release.stable_weights) if release.stable_weights else None
        except Exception as error:  # safetensors' errors share no narrower base class
            raise Malformed(f"the stable weights in release {release.sequence} cannot be read: {error}") from error
        if stable_weights and weights_hash(stable_weights) != release.parent:
            raise Malformed(f"the stable weights in release {release.sequence} do not match their hash")
        self._nominee = Nominee(policy, release.parent, stable_weights)

    def obey(self, orders: Orders, now_s: float) -> None:
        self._orders = (orders, int(now_s // self.period_s)) if orders.nominee else None

    def to_judge(
        self, stable: LoadedPolicy | None, vote: Vote | None
    ) -> tuple[LoadedPolicy, LoadedPolicy | None] | None:
        """The nominee and stable, unless `vote` is on that nominee. None stands for the classical controller."""
        nominee = self._nominee
        if not nominee or not stable or not nominee.challenges(stable):
            return None
        if vote and vote.nominee == nominee.policy.version:
            return None
        return nominee.policy, None if stable.kind == "classical" else replace(stable, weights=nominee.stable_weights)

    def policy(self, stable: LoadedPolicy | None, vote: Vote | None, now_s: float) -> LoadedPolicy | None:
        """The nominee, if it is to run now."""
        nominee, ordered = self._nominee, self._orders
        if not nominee or not ordered or not stable or not nominee.challenges(stable):
            return None
        orders, ordered_period = ordered
        period = int(now_s // self.period_s)
        if orders.nominee != nominee.policy.version or abs(period - ordered_period) > ORDERS_LAST_PERIODS:
            return None
        if vote and vote.nominee == orders.nominee and vote.percent < OBJECTION:
            return None
        return None if is_stable_turn(period, orders.stable_every, orders.stable_offset) else nominee.policy
