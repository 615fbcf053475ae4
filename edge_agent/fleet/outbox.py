"""The device's updates: one at a time, kept and sent again until the coordinator has committed it. It does no I/O."""

import msgspec

from edge_agent.fleet.identity import Identity
from stoker.arrays import Array
from stoker.policy.network import pack, unpack
from stoker.wire.messages import Ack, Update, seal
from stoker.wire.refusals import Busy
from stoker.wire.sender import Sender


class OutboxState(msgspec.Struct):
    owner: str  # the fleet and name that the sequence belongs to
    sequence: int = 0
    pending: bytes = b""  # signed
    base: bytes = b""
    sender: bytes = b""  # safetensors
    outcomes: dict[str, int] = {}


class Outbox:
    def __init__(self, identity: Identity, model: str, saved: OutboxState | None) -> None:
        self._identity, self._model = identity, model
        owner = f"{identity.membership.fleet}/{identity.membership.name}"
        self._state = saved if saved and saved.owner == owner else OutboxState(owner)
        self._sender: Sender | None = None
        if self._state.sender:
            self._sender = Sender(0)
            self._sender.state = unpack(self._state.sender)

    @property
    def state(self) -> OutboxState:
        sender = pack(self._sender.state) if self._sender else b""
        return msgspec.structs.replace(self._state, sender=sender, outcomes=dict(self._state.outcomes))

    @property
    def pending(self) -> bytes:
        return self._state.pending

    @property
    def outcomes(self) -> dict[str, int]:
        return self._state.outcomes

    def add(self, base: bytes, delta: Array, reward: float, longest_pause: int) -> None:
        """While an update is pending, as when the link is down, later deltas are gathered into the next."""
        if not self._sender or len(self._sender.state["residual"]) != len(delta):
            self._sender = Sender(len(delta))
        self._sender.add(delta, reward)
        self._state.base = base
        self._prepare(longest_pause)

    def start_afresh(self) -> None:
        """What was learned from a replaced candidate must not be sent as if from the new one."""
        self._sender = None

    def acknowledge(self, ack: Ack, longest_pause: int) -> bool:
        """True if it settled the pending update."""
        state = self._state
        if not state.pending or ack.sequence != state.sequence or ack.outcome == Busy.reason:
            return False
        state.pending, state.sequence = b"", max(state.sequence, ack.highest)
        state.outcomes = state.outcomes | {ack.outcome: state.outcomes.get(ack.outcome, 0) + 1}
        self._prepare(longest_pause)
        return True

    def _prepare(self, longest_pause: int) -> None:
        state, membership = self._state, self._identity.membership
        if not state.pending and self._sender and (data := self._sender.take(longest_pause)):
            state.sequence += 1
            update = Update(membership.fleet, membership.name, self._model, state.sequence, state.base, data)
            state.pending = seal(update, self._identity.signing_key)
