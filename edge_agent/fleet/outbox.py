"""The updates that a device has yet to get to the coordinator. It does no I/O.

These rules keep any work from being counted twice:

1. Nothing is sent until the coordinator's orders have said whether updates must be masked.
2. One message is pending at a time: a plain update or, in secure mode, an offer to join a cohort or the answer to that
   cohort's latest call. It is sent again until it is acknowledged, and deltas learned meanwhile go into the next.
3. Each update or offer has a higher sequence number than any that the coordinator has seen from this device.
4. A plain update that is pending when secure mode begins is withdrawn, and never sent again.
5. A withdrawn update may have arrived, and a saved state may be older than what the device went on to send. In both
   cases the device first asks how far the coordinator got, and sends nothing new until an Ack has told it.
6. Work that was not counted is kept. Work that may have been counted is dropped.
7. With shared noise, work has no noise until it is masked. So it is never saved, and each masked delta uses up what
   the ledger has been charged since the last one, even if its cohort fails.
"""

from typing import Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from edge_agent.fleet.identity import Identity
from stoker.arrays import Array, Arrays
from stoker.policy.network import pack, unpack
from stoker.privacy.masker import Masker
from stoker.privacy.sums import KEY_BYTES, NoiseShare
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
    unsettled: Literal["", "offer", "withdrawn update"] = ""  # what had this sequence number, and has had no Ack
    carried: bytes = b""  # safetensors: the part of the sender's work that left with it


class Outbox:
    def __init__(self, identity: Identity, model: str, saved: OutboxState | None, shares_noise: bool = False) -> None:
        self._identity, self._model, self._shares_noise = identity, model, shares_noise
        self._paid: NoiseShare | None = None
        self._fleet, self._name = identity.membership.fleet, identity.membership.name
        owner = f"{self._fleet}/{self._name}"
        self._state = saved if saved and saved.owner == owner else OutboxState(owner)
        self._sender: Sender | None = None
        self._restored: Arrays | None = None  # the sender's state as it was loaded, until the first Ack
        if self._state.sender:
            self._sender = Sender(0)
            self._sender.state, self._restored = unpack(self._state.sender), unpack(self._state.sender)
        self._secure: bool | None = None  # nothing leaves until that is known
        self._longest_pause = 1
        self._masker: Masker | None = None
        self._cohort_message = b""

    @property
    def state(self) -> OutboxState:
        state = msgspec.structs.replace(self._state, outcomes=dict(self._state.outcomes))
        if self._shares_noise:
            return msgspec.structs.replace(state, sender=b"", carried=b"")
        return msgspec.structs.replace(state, sender=pack(self._sender.state) if self._sender else b"")

    @property
    def pending(self) -> bytes:
        return self._cohort_message or (self._state.pending if self._secure is False else b"")

    @property
    def outcomes(self) -> dict[str, int]:
        return self._state.outcomes

    def obey(self, secure: bool, longest_pause: int) -> None:
        """Follow the coordinator's orders: whether to mask, and how many rounds one update may gather."""
        changed = (secure, max(longest_pause, 1)) != (self._secure, self._longest_pause)
        self._secure, self._longest_pause = secure, max(longest_pause, 1)
        if secure and self._state.pending:
            self._withdraw_update()
        if not secure and self._masker and not self._masker.stage:
            self._leave_cohort()
        if changed:
            self._prepare()

    def add(self, base: bytes, delta: Array, reward: float, noise: NoiseShare | None = None) -> None:
        """While an update is pending, as when the link is down, later deltas are gathered into the next."""
        if not self._sender or len(self._sender.state["residual"]) != len(delta):
            self.start_afresh()
            self._sender = Sender(len(delta))
        self._sender.add(delta, reward)
        if noise:
            self._paid = NoiseShare(noise.cost + (self._paid.cost if self._paid else 0.0), noise.step)
        self._state.base = base
        self.follow(base)
        self._prepare()

    def follow(self, base: bytes) -> None:
        """An offer that is still waiting moves to a newer base, where the others are. Its work is carried over."""
        if self._in_doubt:
            self._state.base = base
        elif self._masker and self._masker.stage <= 0 and self._masker.base != base and not self._state.carried:
            self._state.base = base
            self._leave_cohort()
            self._prepare()

    def start_afresh(self, pending_too: bool = False) -> None:
        """What was learned from a replaced candidate must not be sent as if from the new one."""
        self._sender, self._state.pending = None, b"" if pending_too else self._state.pending
        self._restored = None
        self._leave_cohort()

    def answer(self, call: Call) -> bool:
        """True if there is a new answer to send."""
        masker, sender = self._masker, self._sender
        if not (masker and sender) or (call.sequence, call.stage) != (self._state.sequence, masker.stage + 1):
            return False
        if call.stage == 1:
            offers = {name: self._offer(name, proof, masker.base) for name, proof in call.parts.items()}
            sharing_noise = [name for name, offer in offers.items() if offer.shares_noise]
            parts = masker.share({name: offer.keys for name, offer in offers.items()}, sharing_noise)
        elif call.stage == 2:
            noise, self._paid = self._paid, None
            words, carried = masker.mask(call.parts, sender.wanted(), noise)
            self._state.carried = pack({"delta": carried})
            parts = {call.device: words}
        else:
            parts = masker.reveal(call.parts)
        self._cohort_message = seal(
            Answer(self._fleet, self._name, self._model, call.sequence, call.stage, parts), self._identity.signing_key
        )
        return True

    def acknowledge(self, ack: Ack) -> bool:
        """True if it settled what was pending."""
        state = self._state
        if not self.pending or ack.sequence != state.sequence or ack.outcome == Busy.reason:
            return False
        masked = self._masker is not None
        if state.pending or state.unsettled == "offer":  # a mere question (rule 5) has no outcome to count
            state.outcomes = state.outcomes | {ack.outcome: state.outcomes.get(ack.outcome, 0) + 1}
        if self._sender:
            self._settle(self._sender, ack)
        self._leave_cohort()
        state.pending, state.sequence, self._restored = b"", max(state.sequence, ack.highest), None
        if not masked or ack.outcome in ("accepted", CohortFailed.reason):  # a refused offer waits for a delta
            self._prepare()
        return True

    @property
    def _in_doubt(self) -> bool:
        """Whether some of the work that it holds may have been counted, without its knowing."""
        return self._restored is not None or self._state.unsettled == "withdrawn update"

    def _withdraw_update(self) -> None:
        state = self._state
        update = open_up(state.pending, self._identity.signing_key.public_key(), self._fleet)
        state.pending = b""
        if self._sender and isinstance(update, Update) and update.base == state.base:
            delta = codec.decode(update.delta, len(self._sender.state["residual"]))
            self._sender.take_back(delta)
            state.unsettled, state.carried = "withdrawn update", pack({"delta": delta})

    def _settle(self, sender: Sender, ack: Ack) -> None:
        """Take what the coordinator has counted out of the work that is left."""
        state = self._state
        committed = state.unsettled == "withdrawn update" and ack.highest >= ack.sequence
        counted = committed or (bool(state.unsettled) and ack.outcome == "accepted")
        sent_more_than_saved = ack.highest > ack.sequence or (counted and not state.carried)
        if self._restored is not None and sent_more_than_saved:
            sender.discard(self._restored)
        elif state.carried and counted:
            sender.settle(unpack(state.carried)["delta"])
        elif state.carried:
            sender.retry()

    def _leave_cohort(self) -> None:
        self._masker, self._cohort_message = None, b""
        self._state.unsettled, self._state.carried = "", b""

    def _offer(self, name: str, proof: bytes, base: bytes) -> Offer:
        """The offer that a member signed."""
        offer = len(proof) > KEY_BYTES and open_up(
            proof[KEY_BYTES:], Ed25519PublicKey.from_public_bytes(proof[:KEY_BYTES]), self._fleet
        )
        if not isinstance(offer, Offer) or (offer.sender, offer.model, offer.base) != (name, self._model, base):
            raise Forged(f"{name} has not offered to join this cohort")
        return offer

    def _prepare(self) -> None:
        state, sender, key = self._state, self._sender, self._identity.signing_key
        if self._secure is None or self.pending or not sender:
            return
        if self._in_doubt:
            self._cohort_message = seal(
                Answer(self._fleet, self._name, self._model, state.sequence, stage=1, parts={}), key
            )
            return
        if not sender.due(self._longest_pause) or (self._shares_noise and not self._paid):
            return
        state.sequence += 1
        if self._secure or self._shares_noise:
            state.unsettled = "offer"
            self._masker = Masker(self._name, state.base, len(sender.state["residual"]))
            keys, sharing = self._masker.keys, self._shares_noise
            offer = Offer(self._fleet, self._name, self._model, state.sequence, state.base, keys, sharing)
            self._cohort_message = seal(offer, key)
        else:
            delta = sender.take(self._longest_pause)
            state.pending = seal(Update(self._fleet, self._name, self._model, state.sequence, state.base, delta), key)
