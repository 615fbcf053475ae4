"""One model's round engine and releases, kept in step with the store. Every method runs inside a transaction."""

import logging
from dataclasses import replace

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from coordinator.config import Config
from coordinator.federation.attendance import Attendance
from coordinator.federation.engine import RoundEngine
from coordinator.federation.trust import Standing, Trust
from coordinator.releases import contents
from coordinator.releases.trial import Trial, TrialState
from coordinator.releases.verdict import Difference
from coordinator.store.database import Store
from coordinator.store.rows import ModelRow, Outcome, ReleaseRow, UpdateRow
from stoker.arrays import Array, Arrays
from stoker.errors import InputError, UnfaithfulError
from stoker.policy.network import pack, unpack, weights_hash
from stoker.policy.steps import after_step, step_towards
from stoker.wire.messages import NO_PARENT, Channel, Period, Release, Step, Vote, seal
from stoker.wire.refusals import Stale
from stoker.wire.trials import period_length_s

log = logging.getLogger(__name__)


def differences(store: Store, model: ModelRow) -> list[Difference]:
    """Of the release on trial, as they were last judged."""
    if model.twins:
        state = trial_state(store, model)
        return [] if state.stage == "idle" else state.differences
    try:
        return msgspec.json.decode(model.differences, type=list[Difference])
    except msgspec.DecodeError as error:
        raise store.damage(error) from error


def trial_state(store: Store, model: ModelRow) -> TrialState:
    try:
        return msgspec.json.decode(model.trial, type=TrialState)
    except msgspec.DecodeError as error:
        raise store.damage(error) from error


class Lineage:
    def __init__(self, name: str, store: Store, config: Config, key: Ed25519PrivateKey) -> None:
        self.name, self._store, self._config, self._key = name, store, config, key
        self.model, self.releases = store.models.where(name=name), store.releases.where(model=name)
        self._summaries = store.release_summaries.where(model=name)
        self._devices = store.devices.where(model=name, revoked=False)
        self._waiting = store.updates.where(model=name, outcome="waiting")  # in the order of the engine's buffer
        # Trust's directions live in memory only: a few rounds rebuild them.
        self.trust = Trust(Attendance(config.longest_pause_rounds))
        self.count_is_due = False  # a nominee or a vote has come since the votes were last counted
        round_s = self.model.one().round_s
        for update in store.update_summaries.where(model=name):  # once, as only the running coordinator adds updates
            self.trust.attendance.record(update.members.split(), update.time / round_s)

    def load(self) -> None:
        """Build the engine from the store."""
        model, settings = self.model.one(), self._config.aggregation
        self._probes = unpack(model.probes)
        # The step to the newest aggregated candidate, and what it left out for the next. Both live in memory only.
        self._step: Step | None = None
        self._rounded_off: Array | float = 0.0
        self.engine = engine = RoundEngine(settings, self._probes, self.trust, model.round_s)
        engine.moments = unpack(model.moments) if model.moments else {}
        for newest in self._summaries.newest(1):
            engine.released_s = newest.time
        for release in reversed(self.releases.where(channel="candidate").newest(settings.max_staleness + 1)):
            if release.sequence >= model.first_base:
                engine.advance(contents.weights_in(unpack(release.weights)))
        self.trust.standings = {
            device.name: Standing(device.reputation, device.quarantined, device.norm, device.kl or 0.0)
            for device in self._devices
            if device.norm is not None
        }
        self.trust.keep_fitting(engine.size)
        for row in list(self._waiting):
            try:
                engine.hold(engine.measure(tuple(row.members.split()), row.base, row.delta or b""), row.time)
            except Stale:  # the operator lowered max_staleness
                self._waiting.where(id=row.id).update(outcome="superseded", delta=None)
        self._load_trial(model)

    def _load_trial(self, model: ModelRow) -> None:
        state = trial_state(self._store, model)
        self.trial = trial = Trial(self._config.rollout, period_length_s(model.round_s), state)
        for device in self._devices.where(voted_on=state.nominee):
            trial.votes[device.name] = Vote(state.nominee, device.vote, device.tried_periods, device.tried_percent)
        for row in self._store.periods.where(model=self.name):
            report = Period(row.period, row.version, row.reward, row.costs)
            trial.reports.setdefault(row.device, {})[row.period] = report

    def store_trial(self) -> None:
        self.model.update(trial=msgspec.json.encode(self.trial.state).decode())

    def open_channels(self) -> list[Channel]:
        return ["stable", "candidate"] if self.trial.state.stage == "idle" else ["stable", "candidate", "trial"]

    def current(self, channel: Channel) -> ReleaseRow:
        return self.releases.where(channel=channel).newest(1)[0]

    def step_message(self, candidate: ReleaseRow) -> bytes:
        """For devices that hold the candidate before it: the step from that if it is known, or the whole release."""
        step = self._step
        return seal(step, self._key) if step and step.sequence == candidate.sequence else candidate.message

    def version(self, channel: Channel) -> int:
        return self._summaries.where(channel=channel).newest(1)[0].sequence

    def take(
        self,
        members: tuple[str, ...],
        sequence: int,
        base: bytes,
        delta: bytes,
        size: int,
        now_s: float,
        coherence: float = 0.0,
    ) -> bool:
        """Score and store a contribution. Returns False if trust shuts it out, and raises what the engine refuses.

        It changes its members' standings, so `update_device` must follow for each.
        """
        if not self.engine.bases:
            raise Stale("the candidate has no weights to learn from")
        admitted = self.engine.receive(members, base, delta, now_s, coherence)
        reputation = min(self.trust.standings[member].reputation for member in members)
        outcome: Outcome = "waiting" if admitted else "quarantined"
        kept = delta if admitted else None
        self._store.updates.add(
            UpdateRow(now_s, self.name, " ".join(members), sequence, size, reputation, outcome, base=base, delta=kept)
        )
        return admitted

    def update_device(self, name: str, **fields: float) -> None:
        """Store a device's standing, and in the same statement these other fields of its row."""
        self._store.devices.where(name=name).update(**vars(self.trust.standings[name]), **fields)

    def aggregate_if_due(self, now_s: float) -> None:
        store, engine = self._store, self.engine
        if not engine.buffer:
            return
        learners = self._devices.where(learns=True, quarantined=False).names() if engine.synchronous else []
        if not engine.ready(now_s, learners) or (model := self.model.one()).paused:
            return
        merge, parent, layout = engine.merge(), engine.head_hash, engine.head.layout
        before, wanted = layout.split(engine.head.flat), layout.flatten(merge.weights) + self._rounded_off
        step = step_towards(before, layout.split(wanted))
        merge = replace(merge, weights=after_step(before, step))
        try:
            sequence = self.release("candidate", merge.weights, f"aggregated {len(merge.shares)} updates", now_s)
        except UnfaithfulError as error:
            log.warning("%s: a release was withheld: %s", self.name, error)
            store.note(now_s, f"{self.name}: a release was withheld: {error}")
            store.count("releases_withheld")
            self._waiting.update(outcome="withheld", delta=None)
            return
        for number, share in zip(self._waiting.column("id"), merge.shares.tolist(), strict=True):
            store.updates.where(id=number).update(outcome="applied", release=sequence, share=share, delta=None)
        engine.adopt(merge, now_s)
        self._step = Step(self._config.fleet, self.name, sequence, parent, engine.head_hash, step)
        self._rounded_off = wanted - engine.head.flat
        self.model.update(moments=pack(merge.moments), snapshot=model.snapshot or sequence)
        store.count("releases_aggregated")

    def release(self, channel: Channel, weights: Arrays, cause: str, now_s: float, afresh: bool = False) -> int:
        """Sign and store a release, unless its int8 form would act unlike its weights.

        `weights` may also stand for an imported graph or the classical controller, as `contents` explains.
        """
        payload, model = contents.payload(weights, self._probes), self.model.one()
        sequence, digest = model.next_sequence, weights_hash(weights)
        before = self._summaries.where(channel=channel).newest(1)
        parent = before[0].weights_hash if before and not afresh else NO_PARENT
        stable_weights = b""
        if channel == "trial":
            parent, stable_weights = self._stable_for_twins()
        release = Release(
            fleet=self._config.fleet,
            model=self.name,
            channel=channel,
            sequence=sequence,
            parent=parent,
            weights_hash=weights_hash(payload.weights) if payload.weights else digest,
            spec_hash=model.spec_hash,
            onnx=payload.onnx,
            weights=pack(payload.weights) if payload.weights and channel != "stable" else b"",
            kind=payload.kind,
            stable_weights=stable_weights,
        )
        signed = seal(release, self._key)
        row = ReleaseRow(self.name, sequence, channel, now_s, cause, digest, weights=pack(weights), message=signed)
        self.releases.add(row)
        self.model.update(next_sequence=sequence + 1)
        if channel != "trial":  # a nomination must not hold the next aggregation up
            self.engine.released_s = now_s
        return sequence

    def _stable_for_twins(self) -> tuple[bytes, bytes]:
        """The hash by which devices know stable, and its weights if it has any."""
        stable = self.current("stable")
        weights = contents.weights_in(unpack(stable.weights))
        return (weights_hash(weights), pack(weights)) if weights else (stable.weights_hash, b"")

    def promote(self, version: int, why: str, now_s: float) -> None:
        cause, weights = f"promoted version {version}: {why}", self.releases.where(sequence=version).one().weights
        sequence = self.release("stable", unpack(weights), cause, now_s)
        self._store.note(now_s, f"{self.name}: release {sequence}: {cause}")
        self._store.count("promotions")

    def restart_from_stable(self, cause: str, now_s: float) -> None:
        self.restart(unpack(self.current("stable").weights), cause, now_s, stable=False)

    def restart(self, weights: Arrays, cause: str, now_s: float, stable: bool) -> int:
        """Replace the candidate, and with `stable` both channels. What was learned from the old one is set aside."""
        try:
            version = self.release("stable", weights, cause, now_s) if stable else None
            sequence = self.release("candidate", weights, cause, now_s, afresh=True)
        except UnfaithfulError as error:
            raise InputError(f"the policy cannot be released: {error}") from error
        on_trial = sequence if weights_hash(weights) != self.current("stable").weights_hash else None
        self.model.update(first_base=sequence, snapshot=on_trial, moments=None, verdict="", differences="[]")
        self.trial.cancel()
        self.store_trial()
        self._waiting.update(outcome="superseded", delta=None)
        self._store.note(now_s, f"{self.name}: release {version or sequence}: {cause}")
        self.engine.restart(contents.weights_in(weights))
        self._rounded_off = 0.0
        self.trust.keep_fitting(self.engine.size)
        self._load_trial(self.model.one())
        return version or sequence
