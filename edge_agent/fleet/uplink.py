"""The agent's link to its fleet: releases and orders in; health and updates out."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from edge_agent.fleet.identity import Identity, keep_renewed
from edge_agent.fleet.neighbours import Neighbours
from edge_agent.fleet.outbox import Outbox, OutboxState
from edge_agent.fleet.releases import LoadedPolicy, Stepped, admit, channel_for
from edge_agent.fleet.schedule import RETAINED_S, HealthSchedule, Report, Resend
from edge_agent.fleet.trials import Objection, Pair, Trials
from edge_agent.site import Site
from edge_agent.storage.ab_store import ABStore
from edge_agent.storage.disk_writer import DiskWriter
from stoker.alarms import BUDGET_SPENT
from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, Clock
from stoker.policy.network import pack
from stoker.privacy.sums import NoiseShare
from stoker.wire.link import Link
from stoker.wire.messages import (
    NO_PARENT,
    Ack,
    Call,
    Day,
    Health,
    Orders,
    Peer,
    Period,
    Release,
    Roster,
    StandingChannel,
    Step,
    VerifyDay,
    Vote,
    open_down,
    seal,
)
from stoker.wire.refusals import Plain, Refusal, Replayed
from stoker.wire.topics import Topics
from stoker.wire.trials import OBJECTION, vote_percent

log = logging.getLogger(__name__)

LAST_MESSAGE_S = 1.0  # the longest that a stopping agent waits for the broker to take it


class Received(msgspec.Struct):
    """What the coordinator has sent. Releases are kept as they were signed, and checked again at each start."""

    releases: dict[StandingChannel, bytes] = {}
    orders: Orders | None = None
    ordered_day: int = 0
    roster: dict[str, bytes] = {}
    vote: Vote | None = None  # its own last one, so that it does not vote again after a restart
    objection: Objection | None = None
    stepped: Stepped | None = None


class Uplink:
    def __init__(
        self, site: Site, identity: Identity, clock: Clock, writer: DiskWriter, learns: bool, judges: bool = False
    ) -> None:
        """A device that `judges` learns in a twin. It votes on nominees, and never runs the candidate."""
        self._site, self._identity, self._clock, self._writer, self._learns = site, identity, clock, writer, learns
        self._judges = judges
        self._adds_noise = site.file.privacy.epsilon is not None  # then it sends no vote or period: ε covers neither
        self._trials = Trials(site.model, site.file.provider)
        self._name, self._fleet = identity.membership.name, identity.membership.fleet
        self._topics = Topics(self._fleet)
        self._health, self._update = HealthSchedule(clock.speed, self._trials), Resend()
        self._lock, self._wake, self._closing = threading.RLock(), threading.Event(), threading.Event()
        self.policies: dict[StandingChannel, LoadedPolicy] = {}
        self._stepped: LoadedPolicy | None = None  # a candidate that came as a step, which nothing can run
        self._steps_valid_for = identity.coordinator_key.public_bytes_raw() + site.model.spec().hash
        self.refused: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()

        self._outbox_store = ABStore(site.state_dir / "outbox", OutboxState)
        self._outbox = Outbox(identity, site.model.name, self._outbox_store.load(), site.file.privacy.shared_noise)
        self._received_store = ABStore(site.state_dir / "received", Received)
        saved = self._received_store.load() or Received()
        ours = saved.orders and (saved.orders.fleet, saved.orders.device) == (self._fleet, self._name)
        self._received = msgspec.structs.replace(saved, releases={}) if ours else Received()
        self._neighbours = Neighbours(self._fleet, site.model.name)
        self._link = Link(identity.membership.brokers, identity.credentials, self._on_message, self._on_connect)
        for data in saved.releases.values():
            self._on_message("", data)
        if (stepped := self._received.stepped) and stepped.valid_for == self._steps_valid_for:
            self._stepped = stepped.to_learn_from()
        if objection := self._received.objection:
            self._keep_again(objection)
        self._apply_orders()

    def start(self) -> None:
        self._link.start()
        threading.Thread(target=self._send, name="uplink", daemon=True).start()
        threading.Thread(target=keep_renewed, args=(self._identity, self._closing), name="renewal", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        with self._lock:
            self._health.sequence += 1
            last = self._sealed_health(self._health.report, stopping=True)
        self._link.deliver(self._topics.up(self._name), last, LAST_MESSAGE_S)
        self._link.close()

    def policy(self, now_s: float) -> LoadedPolicy | None:
        """The release to run now, if there is one."""
        received, stable = self._received, self.policies.get("stable")
        if instead := self._trials.policy(stable, received.vote, now_s):
            return instead
        if self._judges:  # whatever a coordinator that knows no twins may order
            return stable
        channel = channel_for(received.orders, received.ordered_day, int(now_s // DAY_S))
        return self.policies.get(channel) or stable

    @property
    def candidate(self) -> LoadedPolicy | None:
        """What the learner starts from."""
        return self._stepped or self.policies.get("candidate")

    def to_vote_on(self) -> Pair | None:
        pair, vote = self._pair(), self._received.vote
        return None if pair and vote and vote.nominee == pair.nominee.version else pair

    def to_replay(self) -> Pair | None:
        """The pair, if this device has voted on it and is a canary."""
        return self._pair() if self._trials.ordered and not self.to_vote_on() else None

    def vote(self, nominee: LoadedPolicy, share_saved: float, error: float = 0.0) -> None:
        """Report the share of the cost that the nominee saved in the twin. Only the first call counts."""
        with self._lock:
            pair = self.to_vote_on()
            if not pair or pair.nominee.version != nominee.version or math.isnan(share_saved):
                return
            vote, objection = Vote(nominee.version, self._percent(share_saved, error)), self._received.objection
            if vote.percent < OBJECTION:
                release = objection.kept_release if objection else self._received.releases["stable"]
                weights = pack(pair.current.weights) if pair.current.weights else b""
                objection, self._trials.kept = Objection(nominee.weights_hash, release, weights), pair.current
            self._keep(vote=vote, objection=objection)
            self._health.resend.sent_s = -math.inf

    def report_tried(self, nominee: LoadedPolicy, periods: int, share_saved: float, error: float = 0.0) -> None:
        """Add to the vote what the nominee saved in the periods for which it drove the plant."""
        with self._lock:
            vote = self._received.vote
            if vote and vote.nominee == nominee.version and periods > vote.tried_periods and math.isfinite(share_saved):
                self._keep(vote=Vote(vote.nominee, vote.percent, periods, self._percent(share_saved, error)))
                self._health.resend.sent_s = -math.inf

    def report(
        self,
        running: int,
        alarms: list[str],
        days: list[Day],
        epsilon: float | None,
        periods: list[Period],
        verify_days: Sequence[VerifyDay] = (),
    ) -> None:
        """What the next health message says. It takes no lock, since the control loop calls it."""
        orders = self._received.orders
        wanted = orders and orders.wants_periods and not self._adds_noise
        metered = [] if self._adds_noise else list(verify_days)
        self._health.report = Report(running, alarms, days, epsilon, periods if wanted else [], metered)

    def deliver(self, base: LoadedPolicy, delta: Array, reward: float, noise_share: Array | None = None) -> None:
        noise = None if noise_share is None else NoiseShare(*noise_share.tolist())
        with self._lock:
            before = self._outbox.pending
            self._outbox.add(base.weights_hash, delta, reward, noise)
            self._outbox_changed(self._outbox.pending != before)

    def discard_unsent(self) -> None:
        with self._lock:
            self._outbox.start_afresh(pending_too=True)

    def share(self, weights: bytes, constants: list[float]) -> None:
        """Send a model to each neighbour, once: the next round's replaces it."""
        peer = Peer(self._fleet, self._name, self._site.model.name, int(self._clock.time()), constants, weights)
        data = seal(peer, self._identity.signing_key)
        for name in self._received.roster if not self.private else ():
            self._publish(data, self._topics.peer(self._name, name))

    def neighbours(self, size: int) -> Arrays:
        return self._neighbours.models(self._received.roster, size, self._clock.time())

    def alarms(self) -> list[str]:
        orders = self._received.orders
        raised = {"duplicate_identity": orders.duplicate, "too_few_for_privacy": orders.too_few} if orders else {}
        return [name for name, stands in raised.items() if stands]

    def status(self) -> dict[str, Any]:
        stable_version = stable.version if (stable := self.policies.get("stable")) else 0
        return {
            "state": self._link.state,
            "fleet": self._fleet,
            "name": self._name,
            "releases": self._holds(),
            "vote": msgspec.structs.asdict(vote) if (vote := self._received.vote) else None,
            "kept": kept.version if (kept := self._trials.kept) and kept.version != stable_version else None,
            "updates": self._outbox.outcomes,
            "update_pending": bool(self._outbox.pending),
            "secure": self._secure,
            "neighbours": sorted(self._received.roster),
            "from_neighbours": self._neighbours.received,
            "refused": dict(self.refused),
            "bytes": dict(self.bytes),
        }

    @property
    def _secure(self) -> bool:
        return self._site.file.privacy.secure or bool(self._received.orders and self._received.orders.secure)

    @property
    def private(self) -> bool:
        """Neighbours would see a model without a mask or noise, so such a device only listens."""
        return self._secure or self._adds_noise

    @property
    def _runs_candidates(self) -> bool:
        return bool(self._received.orders and self._received.orders.canary) and not self._judges

    def _holds(self) -> dict[StandingChannel, int]:
        held = [*self.policies.values(), *filter(None, [self._stepped])]
        return {policy.daily_channel: policy.version for policy in held}

    def _percent(self, share_saved: float, error: float) -> int:
        orders = self._received.orders
        return vote_percent(share_saved, error, orders.voters if orders else 1)

    def _pair(self) -> Pair | None:
        if not self._judges or self._adds_noise or not self._received.orders:
            return None
        return self._trials.pair(self.policies.get("stable"))

    def _keep_again(self, objection: Objection) -> None:
        try:
            release = open_down(objection.kept_release, self._identity.coordinator_key, self._fleet)
            assert isinstance(release, Release)
            self._trials.keep_again(release, objection.kept_weights)
        except Refusal as refusal:
            log.warning("the release that this device kept is refused, so it runs stable: %s", refusal)
            self._keep(objection=None)

    def _outbox_changed(self, send_now: bool = True) -> None:
        if send_now:
            self._update = Resend()
            self._wake.set()
        self._writer.write("outbox", self._outbox_store.save, self._outbox.state)

    def _apply_orders(self) -> None:
        if orders := self._received.orders:
            before = self._outbox.pending
            self._outbox.obey(self._secure, orders.longest_pause)
            if self._outbox.pending != before:
                self._outbox_changed()
        channels = ["stable", "candidate"] if self._runs_candidates else ["stable"]
        if self._judges and not self._adds_noise:
            channels.append("trial")
        releases = [self._topics.release(self._site.model.name, channel) for channel in channels]
        if self._learns and not self._runs_candidates:
            releases.append(self._topics.steps(self._site.model.name))
        peers = [self._topics.peer("+", self._name)] if self._received.roster else []
        self._link.subscribe([self._topics.down(self._name), *releases, *peers])

    def _on_connect(self) -> None:
        self._health.resend, self._update = Resend(time.monotonic(), RETAINED_S), Resend(time.monotonic(), RETAINED_S)
        self._health.ask_for_orders()

    def _on_message(self, topic: str, data: bytes) -> None:
        """A release from the disk comes through here too, without a topic."""
        self.bytes["down"] += len(data) if topic else 0
        if data in self._received.releases.values():  # retained, and so repeated at each connection
            return
        try:
            if (sender := topic.split("/")[3:4]) and topic == self._topics.peer(sender[0], self._name):
                self._neighbours.take(sender[0], data, self._received.roster, self._clock.time())
                return
            message = open_down(data, self._identity.coordinator_key, self._fleet)
            with self._lock:
                if isinstance(message, Release):
                    self._take_release(message, data, new=bool(topic))
                elif isinstance(message, Step):
                    self._take_step(message)
                else:
                    self._take_reply(message)
        except Refusal as refusal:
            self.refused[refusal.reason] += 1
            if (count := self.refused[refusal.reason]).bit_count() == 1:  # only powers of two, in case of a flood
                log.warning("refused a message (%s, %d so far): %s", refusal.reason, count, refusal)

    def _take_reply(self, message: Orders | Roster | Ack | Call) -> None:
        if message.device != self._name:
            raise Replayed(f"the message is for {message.device}")
        if isinstance(message, Orders):
            self._take_orders(message)
        elif isinstance(message, Roster):
            if (message.boot, message.sequence) == (self._health.boot, self._health.answered):  # the latest orders'
                self._keep(roster=message.keys)
                self._apply_orders()
        elif isinstance(message, Call):
            if self._outbox.answer(message):
                self._outbox_changed()
        elif message.outcome == Plain.reason:  # the fleet now masks
            self._health.ask_for_orders()
        elif self._outbox.acknowledge(message):
            self._outbox_changed()

    def _take_release(self, release: Release, data: bytes, new: bool) -> None:
        if release.channel == "trial":
            self._trials.take(release)
            return
        if release.channel == "candidate" and self._stepped and release.sequence < self._stepped.version:
            raise Replayed(f"release {release.sequence} is older than {self._stepped.version}")
        policy = admit(release, self._site.model, self.policies.get(release.channel), self._site.file.provider)
        if new and release.channel == "candidate" and release.parent == NO_PARENT:
            self._outbox.start_afresh()
            self._outbox_changed(send_now=False)
        elif new and release.channel == "candidate":
            self._follow(release.weights_hash)
        objection = self._received.objection
        if new and release.channel == "stable" and objection:
            if release.weights_hash == objection.nominee_hash:
                log.warning("the twin expects release %d to cost more, so the policy stays as it is", release.sequence)
                objection = msgspec.structs.replace(objection, nominee_hash=b"")
            else:
                objection = self._trials.kept = None
        self.policies = self.policies | {release.channel: policy}
        if release.channel == "candidate":
            self._stepped = None
            self._keep(stepped=None)
        self._keep(releases=self._received.releases | {release.channel: data}, objection=objection)

    def _take_step(self, step: Step) -> None:
        """A device that has missed a step says what it holds, and is sent the whole release."""
        before = self.candidate
        if step.model != self._site.model.name or self._runs_candidates or (before and step.sequence <= before.version):
            return
        if not before or not before.weights or before.weights_hash != step.parent:
            self._health.ask_for_orders()
            return
        stepped = Stepped.after(before.weights, step, self._steps_valid_for)
        self._stepped = stepped.to_learn_from()
        self.policies = {channel: policy for channel, policy in self.policies.items() if channel != "candidate"}
        releases = {channel: data for channel, data in self._received.releases.items() if channel != "candidate"}
        self._keep(releases=releases, stepped=stepped)
        self._follow(step.weights_hash)

    def _follow(self, base: bytes) -> None:
        if self._secure:
            before = self._outbox.pending
            self._outbox.follow(base)
            self._outbox_changed(self._outbox.pending != before)

    def _take_orders(self, orders: Orders) -> None:
        if orders.boot != self._health.boot:  # for an earlier start, or for a clone of this card
            return
        if orders.sequence <= self._health.answered:
            raise Replayed("these orders were seen before")
        self._health.take_answer(orders.sequence)
        if orders.duplicate and "duplicate_identity" not in self.alarms():
            log.error("another device uses the identity %s; was this SD card cloned?", self._name)
        self._trials.obey(orders, self._clock.time())
        # Without its sequence number, so that the card is written only when the orders or the day change.
        self._keep(orders=msgspec.structs.replace(orders, sequence=0), ordered_day=int(self._clock.time() // DAY_S))
        self._apply_orders()

    def _keep(self, **changes: Any) -> None:
        if (received := msgspec.structs.replace(self._received, **changes)) != self._received:
            self._received = received
            self._writer.write("received", self._received_store.save, received)

    def _send(self) -> None:
        while not self._closing.is_set():
            self._wake.wait(0.1)
            self._wake.clear()
            if not self._link.connected:
                continue
            with self._lock:
                if self._closing.is_set():  # nothing may follow the last message
                    return
                now_s = time.monotonic()
                if report := self._health.take_due(now_s, self.policies.values()):
                    self._publish(self._sealed_health(report), self._topics.up(self._name))
                # Orders come first after each connection, in case the fleet has turned to secure mode meanwhile.
                if self._outbox.pending and self._health.ordered and self._update.due(now_s):
                    self._update.sent(now_s)
                    self._publish(self._outbox.pending, self._topics.up(self._name))

    def _sealed_health(self, report: Report, stopping: bool = False) -> bytes:
        health = Health(
            fleet=self._fleet,
            sender=self._name,
            model=self._site.model.name,
            boot=self._health.boot,
            sequence=self._health.sequence,
            active=self._site.active,
            learns=self._learns and BUDGET_SPENT not in report.alarms,
            running=report.running,
            holds=self._holds(),
            alarms=report.alarms,
            days=report.days,
            secure=self._site.file.privacy.secure,
            epsilon=report.epsilon,
            judges=self._judges,
            nominee=self._trials.version,
            vote=None if self._adds_noise else self._received.vote,
            periods=report.periods,
            verify_days=report.verify_days,
            stopping=stopping,
        )
        return seal(health, self._identity.signing_key)

    def _publish(self, data: bytes, topic: str) -> None:
        self.bytes["up"] += len(data) if self._link.publish(topic, data) else 0
