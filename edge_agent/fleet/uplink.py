"""The agent's link to its fleet: releases and orders in; health and updates out."""

import logging
import math
import os
import threading
import time
from collections import Counter
from typing import Any, NamedTuple

import msgspec

from edge_agent.fleet.budget import SPENT
from edge_agent.fleet.identity import Identity, keep_renewed
from edge_agent.fleet.neighbours import Neighbours
from edge_agent.fleet.outbox import Outbox, OutboxState
from edge_agent.fleet.releases import LoadedPolicy, admit, channel_for
from edge_agent.fleet.trials import Trials
from edge_agent.site import Site
from edge_agent.storage.ab_store import ABStore
from edge_agent.storage.disk_writer import DiskWriter
from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, Clock
from stoker.wire.link import Link
from stoker.wire.messages import (
    NO_PARENT,
    Ack,
    Day,
    Health,
    Orders,
    Peer,
    Period,
    Release,
    Roster,
    StandingChannel,
    Vote,
    open_down,
    seal,
)
from stoker.wire.refusals import Plain, Refusal, Replayed
from stoker.wire.topics import Topics
from stoker.wire.trials import whole_percent

log = logging.getLogger(__name__)

HEALTH_S = 900.0
CANDIDATE_HEALTH_S = 60.0  # with fast rounds, a canary runs a new candidate every few seconds
HEALTHS_IN_A_TRIAL_PERIOD = 4  # so that a canary soon hears that its trial has ended
FIRST_RESEND_S, LONGEST_RESEND_S = 2.0, 300.0  # real time, like every I/O timeout
PROMPT_HEALTH_S, SHORTEST_ROUTINE_HEALTH_S = 0.5, 5.0  # real time too


class Report(NamedTuple):
    """What the loop wants the next health message to say."""

    running: int
    alarms: list[str]
    days: list[Day]
    epsilon: float | None
    periods: list[Period]


class Received(msgspec.Struct):
    """What the coordinator has sent. Releases are kept as they were signed, and checked again at each start."""

    releases: dict[StandingChannel, bytes] = {}
    orders: Orders | None = None
    ordered_day: int = 0
    roster: dict[str, bytes] = {}
    vote: Vote | None = None  # its own last one, so that it does not vote again after a restart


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
        self._boot, self._health_sequence, self._answered = os.urandom(16), 0, 0
        self._report = Report(running=0, alarms=[], days=[], epsilon=None, periods=[])
        self._health_s = self._update_s = -math.inf
        self._ordered = False
        self._health_wait_s = self._update_wait_s = FIRST_RESEND_S
        self._lock, self._wake, self._closing = threading.RLock(), threading.Event(), threading.Event()
        self.policies: dict[StandingChannel, LoadedPolicy] = {}
        self.refused: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()

        self._outbox_store = ABStore(site.state_dir / "outbox", OutboxState)
        self._outbox = Outbox(identity, site.model.name, self._outbox_store.load())
        self._received_store = ABStore(site.state_dir / "received", Received)
        saved = self._received_store.load() or Received()
        ours = saved.orders and (saved.orders.fleet, saved.orders.device) == (self._fleet, self._name)
        self._received = msgspec.structs.replace(saved, releases={}) if ours else Received()
        self._neighbours = Neighbours(self._fleet, site.model.name)
        self._link = Link(identity.membership.brokers, identity.credentials, self._on_message, self._on_connect)
        for data in saved.releases.values():
            self._on_message("", data)
        self._apply_orders()

    def start(self) -> None:
        self._link.start()
        threading.Thread(target=self._send, name="uplink", daemon=True).start()
        threading.Thread(target=keep_renewed, args=(self._identity, self._closing), name="renewal", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._link.close()

    def policy(self, now_s: float) -> LoadedPolicy | None:
        """The release to run now, if there is one."""
        received, stable = self._received, self.policies.get("stable")
        if nominee := self._trials.policy(stable, received.vote, now_s):
            return nominee
        if self._judges:  # whatever a coordinator that knows no twins may order
            return stable
        channel = channel_for(received.orders, received.ordered_day, int(now_s // DAY_S))
        return self.policies.get(channel) or stable

    def nominee(self) -> tuple[LoadedPolicy, LoadedPolicy | None] | None:
        """The nominee that still needs this device's vote, and stable, or None for the classical controller.

        Both come with their weights, except an imported graph that has none.
        """
        if not self._judges or self._adds_noise or not self._received.orders:
            return None
        return self._trials.to_judge(self.policies.get("stable"), self._received.vote)

    def vote(self, nominee: LoadedPolicy, share_saved: float) -> None:
        """Report the share of stable's cost that the nominee saved in the twin. Only the first call counts."""
        with self._lock:
            waiting = self.nominee()
            if waiting and waiting[0].version == nominee.version and not math.isnan(share_saved):
                self._keep(vote=Vote(nominee.version, whole_percent(share_saved)))
                self._health_s = -math.inf

    def report(
        self, running: int, alarms: list[str], days: list[Day], epsilon: float | None, periods: list[Period]
    ) -> None:
        """What the next health message says. It takes no lock, since the control loop calls it."""
        orders = self._received.orders
        wanted = orders and orders.wants_periods and not self._adds_noise
        self._report = Report(running, alarms, days, epsilon, periods if wanted else [])

    def deliver(self, base: LoadedPolicy, delta: Array, reward: float) -> None:
        with self._lock:
            before = self._outbox.pending
            self._outbox.add(base.weights_hash, delta, reward)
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
        return {
            "state": self._link.state,
            "fleet": self._fleet,
            "name": self._name,
            "releases": {channel: policy.version for channel, policy in self.policies.items()},
            "vote": msgspec.structs.asdict(vote) if (vote := self._received.vote) else None,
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
        return self._secure or self._site.file.privacy.epsilon is not None

    def _outbox_changed(self, send_now: bool = True) -> None:
        if send_now:
            self._update_s, self._update_wait_s = -math.inf, FIRST_RESEND_S / 2
            self._wake.set()
        self._writer.write("outbox", self._outbox_store.save, self._outbox.state)

    def _apply_orders(self) -> None:
        if orders := self._received.orders:
            before = self._outbox.pending
            self._outbox.obey(self._secure, orders.longest_pause)
            if self._outbox.pending != before:
                self._outbox_changed()
        channels = ["stable", "candidate"] if self._learns or (orders and orders.canary) else ["stable"]
        if self._judges and not self._adds_noise:
            channels.append("trial")
        releases = [self._topics.release(self._site.model.name, channel) for channel in channels]
        peers = [self._topics.peer("+", self._name)] if self._received.roster else []
        self._link.subscribe([self._topics.down(self._name), *releases, *peers])

    def _on_connect(self) -> None:
        # Retained releases arrive in this moment, so that the coordinator need not send them again.
        self._health_s = self._update_s = time.monotonic()
        self._health_wait_s = self._update_wait_s = 0.2
        self._health_sequence += 1  # so that a health message is sent at once, and brings new orders
        self._ordered = False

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
                elif message.device != self._name:
                    raise Replayed(f"the message is for {message.device}")
                elif isinstance(message, Orders):
                    self._take_orders(message)
                elif isinstance(message, Roster):
                    if (message.boot, message.sequence) == (
                        self._boot,
                        self._answered,
                    ):  # it belongs to the latest orders
                        self._keep(roster=message.keys)
                        self._apply_orders()
                elif (
                    isinstance(message, Ack) and message.outcome == Plain.reason
                ):  # the fleet now masks: ask for orders
                    self._health_sequence, self._ordered = self._health_sequence + 1, False
                elif self._outbox.acknowledge(message) if isinstance(message, Ack) else self._outbox.answer(message):
                    self._outbox_changed()
        except Refusal as refusal:
            self.refused[refusal.reason] += 1
            if (count := self.refused[refusal.reason]).bit_count() == 1:  # only powers of two, in case of a flood
                log.warning("refused a message (%s, %d so far): %s", refusal.reason, count, refusal)

    def _take_release(self, release: Release, data: bytes, new: bool) -> None:
        if release.channel == "trial":
            self._trials.take(release)
            return
        policy = admit(release, self._site.model, self.policies.get(release.channel), self._site.file.provider)
        if new and release.channel == "candidate" and release.parent == NO_PARENT:
            self._outbox.start_afresh()
            self._outbox_changed(send_now=False)
        elif new and release.channel == "candidate" and self._secure:
            before = self._outbox.pending
            self._outbox.follow(release.weights_hash)
            self._outbox_changed(self._outbox.pending != before)
        self.policies = self.policies | {release.channel: policy}
        self._keep(releases=self._received.releases | {release.channel: data})

    def _take_orders(self, orders: Orders) -> None:
        if orders.boot != self._boot:  # for an earlier start, or for a clone of this card
            return
        if orders.sequence <= self._answered:
            raise Replayed("these orders were seen before")
        self._answered, self._health_wait_s, self._ordered = orders.sequence, FIRST_RESEND_S / 2, True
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
        sent = self._report
        while not self._closing.is_set():
            self._wake.wait(0.1)
            self._wake.clear()
            if not self._link.connected:
                continue
            with self._lock:
                now_s, report = time.monotonic(), self._report
                unanswered = self._answered < self._health_sequence
                if now_s - self._health_s >= (self._health_wait_s if unanswered else self._health_gap_s(sent, report)):
                    self._health_s, self._health_wait_s = now_s, _longer(self._health_wait_s)
                    self._publish(self._health(report), self._topics.up(self._name))
                    sent = report
                # Orders come first after each connection, in case the fleet has turned to secure mode meanwhile.
                if self._outbox.pending and self._ordered and now_s - self._update_s >= self._update_wait_s:
                    self._update_s, self._update_wait_s = now_s, _longer(self._update_wait_s)
                    self._publish(self._outbox.pending, self._topics.up(self._name))

    def _health_gap_s(self, sent: Report, report: Report) -> float:
        """When the next health message is due. News goes at once, except the frequent changes of candidate."""
        rare_versions = [
            policy.version for policy in self.policies.values() if policy.channel == "stable" or policy.afresh
        ]
        new_version = report.running != sent.running
        other_news = report._replace(running=sent.running) != sent
        if other_news or (new_version and report.running in rare_versions):
            return PROMPT_HEALTH_S
        gap_s = CANDIDATE_HEALTH_S if new_version else HEALTH_S
        if self._trials.ordered:
            gap_s = min(gap_s, self._trials.period_s / HEALTHS_IN_A_TRIAL_PERIOD)
        return max(gap_s / self._clock.speed, SHORTEST_ROUTINE_HEALTH_S)

    def _health(self, report: Report) -> bytes:
        self._health_sequence += 1
        health = Health(
            fleet=self._fleet,
            sender=self._name,
            model=self._site.model.name,
            boot=self._boot,
            sequence=self._health_sequence,
            active=self._site.active,
            learns=self._learns and SPENT not in report.alarms,
            running=report.running,
            holds={channel: policy.version for channel, policy in self.policies.items()},
            alarms=report.alarms,
            days=report.days,
            secure=self._site.file.privacy.secure,
            epsilon=report.epsilon,
            judges=self._judges,
            nominee=self._trials.version,
            vote=None if self._adds_noise else self._received.vote,
            periods=report.periods,
        )
        return seal(health, self._identity.signing_key)

    def _publish(self, data: bytes, topic: str) -> None:
        self.bytes["up"] += len(data) if self._link.publish(topic, data) else 0


def _longer(wait_s: float) -> float:
    return min(max(2 * wait_s, FIRST_RESEND_S), LONGEST_RESEND_S)
