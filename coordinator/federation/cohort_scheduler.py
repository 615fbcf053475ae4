"""Forms cohorts from devices' offers and leads them through their stages. It runs inside a transaction.

Cohorts live in memory only. After a restart their members are told that they failed, and offer again with new keys.
"""

import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from coordinator.federation.cohort import Cohort, divide
from coordinator.fleet import Fleet
from coordinator.store.rows import DeviceRow
from stoker.forecasts import FORECASTS
from stoker.privacy.sums import LARGEST, SMALLEST, Sum
from stoker.wire import codec, refusals
from stoker.wire.messages import Answer, Call, Offer, seal

GATHER_S = 1.0  # real time, between looks at the offers
GATHER_ROUNDS = 0.25  # offers wait this long for more, so that the order of arrival does not decide the cohorts
LONGEST_OFFER_S = 900.0  # a device that waits repeats its offer more often than this
SILENT_S = 3600.0  # four health messages
SILENT_ROUNDS = 3  # that a device may be offline and still count as one that masks


def masking_devices(fleet: Fleet, model: str, now_s: float, most: int) -> list[str]:
    """Up to `most` of the devices that could join a cohort. Those that have fallen silent could not."""
    if model in FORECASTS and FORECASTS[model].among_peers:
        return []
    silence_s = max(SILENT_S, SILENT_ROUNDS * fleet.store.models.where(name=model).one().round_s)
    return fleet.store.masking_learners(model, fleet.config.privacy.secure, now_s, silence_s, most)


def stranded_devices(fleet: Fleet, model: str, now_s: float) -> list[str]:
    """The masking devices, if they are too few for a cohort. Each has the alarm `too_few_for_privacy`."""
    names = masking_devices(fleet, model, now_s, SMALLEST)
    return names if len(names) < SMALLEST else []


@dataclass
class Offered:
    offer: Offer
    proof: bytes  # the device's signing key, and the offer as it signed it
    heard_s: float
    since_s: float  # on the fleet's clock


@dataclass
class Running:
    cohort: Cohort
    offers: dict[str, Offered]
    since_s: float
    bytes: int = 0


class CohortScheduler:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._store, self._random = fleet, fleet.store, np.random.default_rng()
        self._waiting: dict[str, Offered] = {}
        self._running: dict[str, Running] = {}  # for each member
        self._gather_s = np.inf
        self._eased_s: dict[str, float] = {}

    def receive(self, device: DeviceRow, message: Offer | Answer, data: bytes, now_s: float) -> list[bytes]:
        """Return the replies to an offer or an answer. A repeated message is told what its sender has missed."""
        name = message.sender
        if (running := self._running.get(name)) and running.offers[name].offer.sequence == message.sequence:
            only_asks = isinstance(message, Answer) and not message.parts  # it is told when the cohort ends
            if running.cohort.awaits(name) and not only_asks:
                if not isinstance(message, Answer) or message.stage != running.cohort.stage:
                    return [self._call(running, name)]
                running.cohort.take(name, message.parts)
                running.bytes += len(data)
            return []
        if isinstance(message, Answer) or message.sequence <= device.sequence:
            opened = message.sequence == device.opened
            return [self._fleet.ack(message, "accepted" if opened else refusals.CohortFailed.reason, device.sequence)]
        lineage = self._fleet.lineage(message.model)
        if message.base not in lineage.engine.bases:
            raise refusals.Stale("its base is not among the recent candidates")
        if device.quarantined:
            if abs(now_s - self._eased_s.get(name, 0.0)) >= lineage.engine.round_s:  # however often it asks
                self._eased_s[name] = now_s
                lineage.trust.ask_to_join(name)
            lineage.update_device(name, sequence=message.sequence)
            return [self._fleet.ack(message, "quarantined", message.sequence)]
        if name not in self._waiting or message.sequence >= self._waiting[name].offer.sequence:
            since_s = self._waiting[name].since_s if name in self._waiting else now_s
            self._waiting[name] = Offered(message, device.signing_key + data, time.monotonic(), since_s)
            self._gather_s = min(self._gather_s, time.monotonic() + GATHER_S)
        return []

    def advance(self, now_s: float) -> list[tuple[str, list[bytes]]]:
        """Returns the messages for each device."""
        moved = self._form(now_s) if time.monotonic() >= self._gather_s else []
        replies = []
        for running in {id(each): each for each in self._running.values()}.values():
            cohort, late = running.cohort, time.monotonic() - running.since_s > self._fleet.config.privacy.wait_s
            enough = cohort.terms.threshold if cohort.stage == 3 else len(cohort.present)
            if cohort.answered < enough and not late:
                continue
            try:
                total = cohort.advance()
                replies += self._end(running, self._open(running, total, now_s)) if total else []
            except (refusals.Refusal, ValueError) as error:  # ValueError: a key that X25519 refuses
                self._store.count("cohorts_failed")
                self._store.note(now_s, f"a cohort of {', '.join(running.offers)} was not opened: {error}")
                replies += self._end(running, ())
            else:
                running.since_s = time.monotonic()
                moved += [] if total else [running]
        return replies + [(name, [self._call(each, name)]) for each in moved for name in each.cohort.present]

    def _form(self, clock_s: float) -> list[Running]:
        now_s, pools, formed = time.monotonic(), defaultdict(list), []
        self._waiting = {name: each for name, each in self._waiting.items() if now_s - each.heard_s < LONGEST_OFFER_S}
        self._gather_s = now_s + GATHER_S if len(self._waiting) >= SMALLEST else np.inf
        for name, each in self._waiting.items():
            if name not in self._running and not self._store.devices.where(name=name, revoked=True).count():
                pools[each.offer.model, each.offer.base].append(name)
        for (model, base), names in pools.items():
            engine = self._fleet.lineage(model).engine
            most_buffered = 4 * max(engine.strategy.active_count(), SMALLEST)
            if base not in engine.bases or len(engine.buffer) > most_buffered:
                continue  # devices offer again on the next base; a paused fleet's buffer does not grow for ever
            waited_s = max(abs(clock_s - self._waiting[name].since_s) for name in names)
            early = waited_s < GATHER_ROUNDS * engine.round_s
            if early and len(names) < len(masking_devices(self._fleet, model, clock_s, 2 * LARGEST)):
                continue
            for members in divide(names, self._random):
                offers = {name: self._waiting.pop(name) for name in members}
                keys = {name: each.offer.keys for name, each in offers.items()}
                formed.append(Running(Cohort(base, engine.size, keys), offers, now_s))
                for name, each in offers.items():
                    self._running[name] = formed[-1]
                    self._store.devices.where(name=name).raise_to(sequence=each.offer.sequence)
        return formed

    def _open(self, running: Running, total: Sum, now_s: float) -> tuple[str, ...]:
        """Returns the members whose work was taken."""
        lineage, data = self._fleet.lineage(running.offers[total.members[0]].offer.model), codec.encode(total.delta, 1)
        members = [device for name in total.members for device in self._store.devices.where(name=name)]
        if any(member.revoked for member in members):
            raise refusals.Revoked("one of its members was revoked")
        if not lineage.take(total.members, 0, running.cohort.base, data, running.bytes, now_s, total.coherence):
            for name in total.members:
                lineage.update_device(name)
            raise refusals.Malformed("its sum is larger than its members' can be")
        for member in members:
            opened = running.offers[member.name].offer.sequence
            lineage.update_device(member.name, opened=opened, seen=now_s, accepted=member.accepted + 1)
        self._store.count("cohorts_opened")
        self._store.count_updates("accepted", len(members), running.bytes)
        return total.members

    def _end(self, running: Running, taken: tuple[str, ...]) -> list[tuple[str, list[bytes]]]:
        replies = []
        for name, each in running.offers.items():
            del self._running[name]
            outcome = "accepted" if name in taken else refusals.CohortFailed.reason
            replies.append((name, [self._fleet.ack(each.offer, outcome, each.offer.sequence)]))
        return replies

    def _call(self, running: Running, name: str) -> bytes:
        cohort, offer = running.cohort, running.offers[name].offer
        proofs = {other: each.proof for other, each in running.offers.items()}
        parts = proofs if cohort.stage == 1 else cohort.call(name)
        return seal(Call(offer.fleet, name, offer.sequence, cohort.stage, parts), self._fleet.key)
