"""One model's buffer and releases, kept in step with the store. Every method runs inside a transaction."""

import logging
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from coordinator.config import Config
from coordinator.federation.aggregation import Aggregator
from coordinator.federation.attendance import Attendance
from coordinator.federation.trust import Contribution, Standing, Trust
from coordinator.store.database import Store
from stoker.arrays import Arrays
from stoker.errors import InputError
from stoker.policy.build import UnfaithfulError, build_checked
from stoker.policy.network import pack, unpack, weights_hash
from stoker.wire.messages import NO_PARENT, Channel, Release, seal
from stoker.wire.refusals import Stale

log = logging.getLogger(__name__)


class Lineage:
    def __init__(self, name: str, store: Store, config: Config, key: Ed25519PrivateKey) -> None:
        self.name, self._store, self._config, self._key = name, store, config, key
        self.trust = Trust()  # its directions live in memory only: a few rounds rebuild them
        self._attendance_read = False

    def load(self) -> None:
        store, settings = self._store, self._config.aggregation
        row = self.row
        self._probes, self._round_s = unpack(row["probes"]), row["round_s"]
        if not self._attendance_read:  # only the running coordinator adds updates, so once is enough
            self.trust.attendance, self._attendance_read = self._read_attendance(), True
        self.aggregator = aggregator = Aggregator(settings, self._probes, self.trust)
        aggregator.moments = unpack(row["moments"]) if row["moments"] else {}
        self._waiting: list[tuple[int, float]] = []  # the row and the time of each buffered contribution
        self.trust.standings = {
            device["name"]: Standing(device["reputation"], bool(device["quarantined"]), device["norm"], device["kl"])
            for device in store.rows(
                "SELECT * FROM devices WHERE model = ? AND norm IS NOT NULL AND NOT revoked", self.name
            )
        }
        recent = store.rows(
            """SELECT weights FROM releases WHERE model = ? AND channel = 'candidate' AND sequence >= ?
            ORDER BY sequence DESC LIMIT ?""",
            *(self.name, row["first_base"], settings.max_staleness + 1),
        )
        for release in reversed(recent):
            aggregator.advance(unpack(release["weights"]))
        self.trust.keep_fitting(aggregator.head.layout.size if recent else 0)
        for update in store.rows(
            "SELECT * FROM updates WHERE outcome = 'waiting' AND model = ? ORDER BY id", self.name
        ):
            try:
                aggregator.hold(aggregator.measure(tuple(update["members"].split()), update["base"], update["delta"]))
                self._waiting.append((update["id"], update["time"]))
            except Stale:  # the operator lowered max_staleness
                self._settle(update["id"], "superseded")

    def _read_attendance(self) -> Attendance:
        attendance = Attendance(self._config.longest_pause_rounds)
        for update in self._store.run("SELECT members, time FROM updates WHERE model = ? ORDER BY id", self.name):
            attendance.record(update["members"].split(), update["time"] / self._round_s)
        return attendance

    @property
    def row(self) -> Any:
        return self._store.row("SELECT * FROM models WHERE name = ?", self.name)

    def current(self, channel: Channel) -> Any:
        return self._store.row(
            "SELECT * FROM releases WHERE model = ? AND channel = ? ORDER BY sequence DESC LIMIT 1", self.name, channel
        )

    def version(self, channel: Channel) -> int:
        sql = "SELECT max(sequence) FROM releases WHERE model = ? AND channel = ?"
        return self._store.value(sql, self.name, channel)

    def take(self, contribution: Contribution, sequence: int, delta: bytes, size: int, now_s: float) -> bool:
        """Score and store a contribution. False if its device is quarantined."""
        admitted = self.aggregator.offer(contribution, now_s / self._round_s)
        standings = [self.keep_standing(member, admitted) for member in contribution.members]
        row = self._store.run(
            """INSERT INTO updates (time, model, members, sequence, base, bytes, reputation, outcome, delta)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            *(now_s, self.name, " ".join(contribution.members), sequence, contribution.base, size),
            min(standing.reputation for standing in standings),
            *(("waiting", delta) if admitted else ("quarantined", None)),
        ).lastrowid
        if admitted and row:
            self._waiting.append((row, now_s))
        return admitted

    def keep_standing(self, member: str, accepted: bool = False) -> Standing:
        standing = self.trust.standings[member]
        self._store.run(
            """UPDATE devices SET reputation = ?, quarantined = ?, norm = ?, kl = ?, accepted = accepted + ?
            WHERE name = ?""",
            *(standing.reputation, standing.quarantined, standing.norm, standing.kl, accepted, member),
        )
        return standing

    def aggregate_if_due(self, now_s: float) -> None:
        if not self._waiting:
            return
        store = self._store
        paused, round_s = store.value("SELECT paused FROM models WHERE name = ?", self.name), self._round_s
        released_s = store.value("SELECT time FROM releases WHERE model = ? ORDER BY sequence DESC LIMIT 1", self.name)
        learners = []
        if self._config.aggregation.mode == "synchronous":
            sql = "SELECT name FROM devices WHERE model = ? AND learns AND NOT revoked AND NOT quarantined"
            learners = [device["name"] for device in store.rows(sql, self.name)]
        # abs: a clock that was set back must not hold releases up.
        waits = abs(now_s - released_s) / round_s, abs(now_s - self._waiting[0][1]) / round_s
        if paused or not self.aggregator.ready(*waits, learners):
            return
        merge, rows, self._waiting = self.aggregator.merge(), self._waiting, []
        try:
            sequence = self.release("candidate", merge.weights, f"aggregated {len(rows)} updates", now_s)
        except UnfaithfulError as error:
            log.warning("%s: a release was withheld: %s", self.name, error)
            store.note(now_s, f"{self.name}: a release was withheld: {error}")
            store.count("releases_withheld")
            for row, _ in rows:
                self._settle(row, "withheld")
            return
        for (row, _), share in zip(rows, merge.shares, strict=True):
            self._settle(row, "applied", sequence, float(share))
        self.aggregator.advance(merge.weights)
        self.aggregator.moments = merge.moments
        store.run(
            "UPDATE models SET moments = ?, snapshot = coalesce(snapshot, ?) WHERE name = ?",
            *(pack(merge.moments), sequence, self.name),
        )
        store.count("releases_aggregated")

    def release(self, channel: Channel, weights: Arrays, cause: str, now_s: float, afresh: bool = False) -> int:
        """Sign and store a release, unless its int8 form would act unlike its weights."""
        onnx, row, before = build_checked(weights, self._probes), self.row, self.current(channel)
        sequence, name, packed = row["next_sequence"], weights_hash(weights), pack(weights)
        parent = before["weights_hash"] if before and not afresh else NO_PARENT
        carried = packed if channel == "candidate" else b""
        release = Release(
            self._config.fleet, self.name, channel, sequence, parent, name, row["spec_hash"], onnx, carried
        )
        self._store.run(
            "INSERT INTO releases VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?)",
            *(self.name, sequence, channel, now_s, cause, name, packed, seal(release, self._key)),
        )
        self._store.run("UPDATE models SET next_sequence = next_sequence + 1 WHERE name = ?", self.name)
        return sequence

    def restart(self, weights: Arrays, cause: str, now_s: float, stable: bool) -> int:
        """Replace the candidate, and with `stable` both channels. What was learned from the old one is set aside."""
        try:
            version = self.release("stable", weights, cause, now_s) if stable else None
            sequence = self.release("candidate", weights, cause, now_s, afresh=True)
        except UnfaithfulError as error:
            raise InputError(f"the policy cannot be released: {error}") from error
        on_trial = sequence if weights_hash(weights) != self.current("stable")["weights_hash"] else None
        self._store.run(
            "UPDATE models SET first_base = ?, snapshot = ?, moments = NULL, verdict = '' WHERE name = ?",
            *(sequence, on_trial, self.name),
        )
        for row, _ in self._waiting:
            self._settle(row, "superseded")
        self._store.note(now_s, f"{self.name}: release {version or sequence}: {cause}")
        self.load()
        return version or sequence

    def _settle(self, row: int, outcome: str, release: int | None = None, share: float | None = None) -> None:
        sql = "UPDATE updates SET outcome = ?, release = ?, share = ?, delta = NULL WHERE id = ?"
        self._store.run(sql, outcome, release, share, row)
