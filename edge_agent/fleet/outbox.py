"""The device's updates: one at a time, kept and sent again until the coordinator has committed it. It does no I/O.

In secure mode what is pending is an offer to join a cohort, or the answer to that cohort's latest call.
"""

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from edge_agent.fleet.identity import Identity
from stoker.arrays import Array
from stoker.policy.network import pack, unpack
from stoker.privacy.masker import Masker
from stoker.privacy.sums import KEY_BYTES
from stoker.wire import codec
from stoker.wire.messages import Ack, Answer, Call, Offer, Update, open_up, seal
from stoker.wire.refusals import Busy, CohortFailed, Forged
from stoker.wire.sender import Sender


class OutboxState(msgspec.Struct):
    owner: str  # the fleet and name that the sequence belongs to
    sequence: int = 0
    pending: bytes = b""  # a signed plain update
    base: bytes = b""
    sender: bytes = b""  # safetensors
    outcomes: dict[str, int] = {}


class Outbox:
    def __init__(self, identity: Identity, model: str, saved: OutboxState | None) -> None:
        self._identity, self._header = identity, (identity.membership.fleet, identity.membership.name, model)
        owner = f"{identity.membership.fleet}/{identity.membership.name}"
        self._state = saved if saved and saved.owner == owner else OutboxState(owner)
        self._sender: Sender | None = None
        if self._state.sender:
            self._sender = Sender(0)
            self._sender.state = unpack(self._state.sender)
        self._secure: bool | None = None  # nothing leaves until that is known
        self._longest_pause = 1
        self._masker: Masker | None = None
        self._cohort_message = b""
        self._carried: Array | None = None

    @property
    def state(self) -> OutboxState:
        sender = pack(self._sender.state) if self._sender else b""
        return msgspec.structs.replace(self._state, sender=sender, outcomes=dict(self._state.outcomes))

    @property
    def pending(self) -> bytes:
        return self._cohort_message or (self._state.pending if self._secure is False else b"")

    @property
    def outcomes(self) -> dict[str, int]:
        return self._state.outcomes

    def obey(self, secure: bool, longest_pause: int) -> None:
        """A plain update that has not left when secure mode begins goes back among the gathered work."""
        changed = (secure, max(longest_pause, 1)) != (self._secure, self._longest_pause)
        self._secure, self._longest_pause = secure, max(longest_pause, 1)
        if secure and self._state.pending:
            update = open_up(self._state.pending, self._identity.signing_key.public_key(), self._header[0])
            self._state.pending = b""
            if self._sender and isinstance(update, Update) and update.base == self._state.base:
                self._sender.take_back(codec.decode(update.delta, len(self._sender.state["residual"])))
        if not secure and self._masker and not self._masker.stage:
            self._leave_cohort()
        if changed:
            self._prepare()

    def add(self, base: bytes, delta: Array, reward: float) -> None:
        """While an update is pending, as when the link is down, later deltas are gathered into the next."""
        if not self._sender or len(self._sender.state["residual"]) != len(delta):
            self._sender = Sender(len(delta))
            self._leave_cohort()
        self._sender.add(delta, reward)
        self._state.base = base
        self.follow(base)
        self._prepare()

    def follow(self, base: bytes) -> None:
        """An offer that is still waiting moves to a newer base, where the others are. Its work is carried over."""
        if self._masker and self._masker.stage <= 0 and self._masker.base != base:
            self._state.base = base
            self._leave_cohort()
            self._prepare()

    def start_afresh(self, pending_too: bool = False) -> None:
        """What was learned from a replaced candidate must not be sent as if from the new one."""
        self._sender, self._state.pending = None, b"" if pending_too else self._state.pending
        self._leave_cohort()

    def answer(self, call: Call) -> bool:
        """True if there is a new answer to send."""
        masker, sender = self._masker, self._sender
        if not (masker and sender) or (call.sequence, call.stage) != (self._state.sequence, masker.stage + 1):
            return False
        if call.stage == 1:
            parts = masker.share({name: self._keys(name, proof, masker.base) for name, proof in call.parts.items()})
        elif call.stage == 2:
            words, self._carried = masker.mask(call.parts, sender.wanted())
            parts = {call.device: words}
        else:
            parts = masker.reveal(call.parts)
        self._cohort_message = seal(Answer(*self._header, call.sequence, call.stage, parts), self._identity.signing_key)
        return True

    def acknowledge(self, ack: Ack) -> bool:
        """True if it settled what was pending."""
        state = self._state
        if not self.pending or ack.sequence != state.sequence or ack.outcome == Busy.reason:
            return False
        masked = self._masker is not None
        if self._sender and self._carried is not None:
            if ack.outcome == "accepted":
                self._sender.settle(self._carried)
            else:
                self._sender.take_back(0.0)
        self._leave_cohort()
        state.pending, state.sequence = b"", max(state.sequence, ack.highest)
        state.outcomes = state.outcomes | {ack.outcome: state.outcomes.get(ack.outcome, 0) + 1}
        if not masked or ack.outcome in ("accepted", CohortFailed.reason):  # otherwise, not before the next delta
            self._prepare()
        return True

    def _leave_cohort(self) -> None:
        self._masker, self._cohort_message, self._carried = None, b"", None

    def _keys(self, name: str, proof: bytes, base: bytes) -> bytes:
        """A member's keys, from the offer that it signed."""
        offer = len(proof) > KEY_BYTES and open_up(
            proof[KEY_BYTES:], Ed25519PublicKey.from_public_bytes(proof[:KEY_BYTES]), self._header[0]
        )
        if not isinstance(offer, Offer) or (offer.sender, offer.model, offer.base) != (name, self._header[2], base):
            raise Forged(f"{name} has not offered to join this cohort")
        return offer.keys

    def _prepare(self) -> None:
        state, sender, key = self._state, self._sender, self._identity.signing_key
        if self._secure is None or self.pending or not sender or not sender.due(self._longest_pause):
            return
        state.sequence += 1
        if self._secure:
            self._masker = Masker(self._header[1], state.base, len(sender.state["residual"]))
            self._cohort_message = seal(Offer(*self._header, state.sequence, state.base, self._masker.keys), key)
        else:
            delta = sender.take(self._longest_pause)
            state.pending = seal(Update(*self._header, state.sequence, state.base, delta), key)
