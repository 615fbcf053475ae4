"""The releases and orders that a device holds, its vote, and which policy follows from them. It does no I/O."""

import logging
import math
from collections.abc import Callable
from typing import Any

import msgspec

from edge_agent.fleet.identity import Identity
from edge_agent.fleet.releases import LoadedPolicy, Stepped, admit, channel_for
from edge_agent.fleet.trials import Objection, Pair, Trials
from edge_agent.site import Site
from stoker.clock import DAY_S
from stoker.policy.network import pack
from stoker.wire.messages import Orders, Release, StandingChannel, Step, Vote, open_down
from stoker.wire.refusals import Refusal, Replayed
from stoker.wire.trials import OBJECTION, vote_percent

log = logging.getLogger(__name__)


class Received(msgspec.Struct):
    """What the coordinator has sent. Releases are kept as they were signed, and checked again at each start."""

    releases: dict[StandingChannel, bytes] = {}
    orders: Orders | None = None
    ordered_day: int = 0
    roster: dict[str, bytes] = {}
    vote: Vote | None = None  # its own last one, so that it does not vote again after a restart
    objection: Objection | None = None
    stepped: Stepped | None = None


class Holdings:
    """The uplink changes it under its lock, and each attribute is replaced whole. So the control loop needs no lock."""

    def __init__(
        self, site: Site, identity: Identity, judges: bool, saved: Received, save: Callable[[Received], None]
    ) -> None:
        """It starts without releases. Pass the saved ones to `take_release`, and then call `restore`."""
        self._site, self._identity, self._judges, self._save = site, identity, judges, save
        self.votes = judges and site.file.privacy.epsilon is None  # ε does not cover a vote
        own = (identity.membership.fleet, identity.membership.name)
        ours = saved.orders and (saved.orders.fleet, saved.orders.device) == own
        self.received = msgspec.structs.replace(saved, releases={}) if ours else Received()
        self.policies: dict[StandingChannel, LoadedPolicy] = {}
        self.trials = Trials(site.model, site.file.provider)
        self._stepped: LoadedPolicy | None = None  # a candidate that came as a step, which nothing can run
        self._steps_valid_for = identity.coordinator_key.public_bytes_raw() + site.model.spec().hash

    def restore(self) -> None:
        """Take up again a candidate that came as a step, and a release that was kept after an objection."""
        if (stepped := self.received.stepped) and stepped.valid_for == self._steps_valid_for:
            self._stepped = stepped.to_learn_from()
        if not (objection := self.received.objection):
            return
        try:
            release = open_down(objection.kept_release, self._identity.coordinator_key, self._identity.membership.fleet)
            assert isinstance(release, Release)
            self.trials.keep_again(release, objection.kept_weights)
        except Refusal as refusal:
            log.warning("the release that this device kept is refused, so it runs stable: %s", refusal)
            self._keep(objection=None)

    def policy(self, now_s: float) -> LoadedPolicy | None:
        received, stable = self.received, self.policies.get("stable")
        if instead := self.trials.policy(stable, received.vote, now_s):
            return instead
        if self._judges:  # whatever a coordinator that knows no twins may order
            return stable
        channel = channel_for(received.orders, received.ordered_day, int(now_s // DAY_S))
        return self.policies.get(channel) or stable

    @property
    def candidate(self) -> LoadedPolicy | None:
        return self._stepped or self.policies.get("candidate")

    @property
    def runs_candidates(self) -> bool:
        return bool(self.received.orders and self.received.orders.canary) and not self._judges

    def versions(self) -> dict[StandingChannel, int]:
        held = [*self.policies.values(), *filter(None, [self._stepped])]
        return {policy.daily_channel: policy.version for policy in held}

    def status(self) -> dict[str, Any]:
        versions, vote, kept = self.versions(), self.received.vote, self.trials.kept
        return {
            "releases": versions,
            "vote": msgspec.structs.asdict(vote) if vote else None,
            "kept": kept.version if kept and kept.version != versions.get("stable") else None,
        }

    def to_vote_on(self) -> Pair | None:
        pair, vote = self._pair(), self.received.vote
        return None if pair and vote and vote.nominee == pair.nominee.version else pair

    def to_replay(self) -> Pair | None:
        return self._pair() if self.trials.ordered and not self.to_vote_on() else None

    def vote(self, nominee: LoadedPolicy, share_saved: float, error: float) -> bool:
        """True if that made a vote."""
        pair = self.to_vote_on()
        if not pair or pair.nominee.version != nominee.version or math.isnan(share_saved):
            return False
        vote, objection = Vote(nominee.version, self._percent(share_saved, error)), self.received.objection
        if vote.percent < OBJECTION:
            release = objection.kept_release if objection else self.received.releases["stable"]
            weights = pack(pair.current.weights) if pair.current.weights else b""
            objection, self.trials.kept = Objection(nominee.weights_hash, release, weights), pair.current
        self._keep(vote=vote, objection=objection)
        return True

    def add_tried(self, nominee: LoadedPolicy, periods: int, share_saved: float, error: float) -> bool:
        """True if that changed the vote."""
        vote = self.received.vote
        if vote and vote.nominee == nominee.version and periods > vote.tried_periods and math.isfinite(share_saved):
            self._keep(vote=Vote(vote.nominee, vote.percent, periods, self._percent(share_saved, error)))
            return True
        return False

    def take_release(self, release: Release, data: bytes, new: bool) -> None:
        """`data` is the release as it was signed, and one from the disk is not `new`. Raises a Refusal."""
        if release.channel == "trial":
            self.trials.take(release)
            return
        if release.channel == "candidate" and self._stepped and release.sequence < self._stepped.version:
            raise Replayed(f"release {release.sequence} is older than {self._stepped.version}")
        policy = admit(release, self._site.model, self.policies.get(release.channel), self._site.file.provider)
        objection = self.received.objection
        if new and release.channel == "stable" and objection:
            if release.weights_hash == objection.nominee_hash:
                log.warning("the twin expects release %d to cost more, so the policy stays as it is", release.sequence)
                objection = msgspec.structs.replace(objection, nominee_hash=b"")
            else:
                objection = self.trials.kept = None
        self.policies = self.policies | {release.channel: policy}
        if release.channel == "candidate":
            self._stepped = None
            self._keep(stepped=None)
        self._keep(releases=self.received.releases | {release.channel: data}, objection=objection)

    def wants(self, step: Step) -> bool:
        """A device that runs candidates needs whole releases, since a step has no graph."""
        held = self.candidate
        is_news = not held or step.sequence > held.version
        return is_news and step.model == self._site.model.name and not self.runs_candidates

    def take_step(self, step: Step) -> bool:
        """False if the step does not start from the candidate that the device holds. Raises a Refusal."""
        before = self.candidate
        if not before or not before.weights or before.weights_hash != step.parent:
            return False
        stepped = Stepped.after(before.weights, step, self._steps_valid_for)
        self._stepped = stepped.to_learn_from()
        self.policies = {channel: policy for channel, policy in self.policies.items() if channel != "candidate"}
        releases = {channel: data for channel, data in self.received.releases.items() if channel != "candidate"}
        self._keep(releases=releases, stepped=stepped)
        return True

    def take_orders(self, orders: Orders, now_s: float) -> None:
        self.trials.obey(orders, now_s)
        # Without its sequence number, so that the card is written only when the orders or the day change.
        self._keep(orders=msgspec.structs.replace(orders, sequence=0), ordered_day=int(now_s // DAY_S))

    def take_roster(self, keys: dict[str, bytes]) -> None:
        self._keep(roster=keys)

    def _percent(self, share_saved: float, error: float) -> int:
        orders = self.received.orders
        return vote_percent(share_saved, error, orders.voters if orders else 1)

    def _pair(self) -> Pair | None:
        return self.trials.pair(self.policies.get("stable")) if self.votes and self.received.orders else None

    def _keep(self, **changes: Any) -> None:
        if (received := msgspec.structs.replace(self.received, **changes)) != self.received:
            self.received = received
            self._save(received)
