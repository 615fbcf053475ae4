"""The fleet's SQLite file. Whatever changes, changes in one synced transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stoker.errors import InputError

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE models (
    name TEXT PRIMARY KEY, spec_hash BLOB NOT NULL, round_s REAL NOT NULL, probes BLOB NOT NULL,
    next_sequence INTEGER NOT NULL DEFAULT 1,
    first_base INTEGER NOT NULL DEFAULT 1,  -- older candidates were replaced, not built upon
    snapshot INTEGER,                       -- the candidate on trial
    verdict TEXT NOT NULL DEFAULT '', judged_day INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0, moments BLOB
);
CREATE TABLE releases (
    model TEXT NOT NULL, sequence INTEGER NOT NULL, channel TEXT NOT NULL, time REAL NOT NULL, cause TEXT NOT NULL,
    withdrawn INTEGER NOT NULL DEFAULT 0, weights_hash BLOB NOT NULL, weights BLOB NOT NULL, message BLOB NOT NULL,
    PRIMARY KEY (model, sequence)
);
CREATE INDEX releases_by_channel ON releases (model, channel, sequence);
CREATE TABLE invites (
    name TEXT PRIMARY KEY, grp TEXT NOT NULL, token_hash BLOB NOT NULL UNIQUE, expires REAL NOT NULL
);
CREATE TABLE devices (
    name TEXT PRIMARY KEY, grp TEXT NOT NULL, model TEXT NOT NULL, token_hash BLOB NOT NULL UNIQUE,
    signing_key BLOB NOT NULL, tls_point BLOB NOT NULL, revoked INTEGER NOT NULL DEFAULT 0,
    sequence INTEGER NOT NULL DEFAULT 0, reputation REAL NOT NULL DEFAULT 0, quarantined INTEGER NOT NULL DEFAULT 0,
    norm REAL, kl REAL, accepted INTEGER NOT NULL DEFAULT 0, refused INTEGER NOT NULL DEFAULT 0,
    seen REAL, active INTEGER NOT NULL DEFAULT 0, learns INTEGER NOT NULL DEFAULT 0, running INTEGER,
    alarms TEXT NOT NULL DEFAULT '[]', boots TEXT NOT NULL DEFAULT '{}', duplicate_seen REAL
);
CREATE INDEX devices_by_group ON devices (model, grp, learns);
CREATE TABLE certificates (device TEXT NOT NULL, expires REAL NOT NULL, pem BLOB NOT NULL);
CREATE INDEX certificates_by_device ON certificates (device, expires);
CREATE TABLE updates (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, model TEXT NOT NULL,
    members TEXT NOT NULL,                  -- names, joined by spaces
    sequence INTEGER NOT NULL, base BLOB NOT NULL, bytes INTEGER NOT NULL, reputation REAL NOT NULL,
    outcome TEXT NOT NULL,                  -- waiting, applied, quarantined, withheld, superseded or revoked
    release INTEGER, share REAL,
    delta BLOB                              -- only while waiting
);
CREATE INDEX updates_waiting ON updates (model) WHERE outcome = 'waiting';
CREATE INDEX updates_by_members ON updates (members, id);
CREATE TABLE days (
    device TEXT NOT NULL, day INTEGER NOT NULL, channel TEXT NOT NULL, version INTEGER NOT NULL,
    reward REAL NOT NULL, costs TEXT NOT NULL, meter_kwh REAL, PRIMARY KEY (device, day)
);
CREATE INDEX days_by_day ON days (day);
CREATE TABLE refusals (id INTEGER PRIMARY KEY, time REAL NOT NULL, device TEXT, reason TEXT NOT NULL, detail TEXT);
CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL NOT NULL, text TEXT NOT NULL);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
PRAGMA user_version = 1;
"""
# Each entry leads to the next format. A new store goes through them too.
MIGRATIONS = [
    [
        "ALTER TABLE devices ADD secure INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE devices ADD epsilon REAL",
        "ALTER TABLE devices ADD opened INTEGER",  # its last offer that became part of a sum
    ],
]
FORMAT = 1 + len(MIGRATIONS)

KEPT_ROWS = {"updates": 200_000, "refusals": 20_000, "events": 20_000}
KEPT_RELEASES = {"candidate": 200, "stable": 100}  # for each model
KEPT_DAYS = 400


class Store:
    """One connection, for one thread. The service, its web page and operators' commands each have their own."""

    def __init__(self, path: Path, create: bool = False) -> None:
        if create:
            path.touch(0o600, exist_ok=False)
        elif not path.is_file():
            raise InputError(f"{path}: the store is missing; restore it from a backup")
        try:
            self.db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            if create:
                self.db.executescript(SCHEMA)
            self.db.execute("PRAGMA synchronous = FULL")
            if 0 < (version := self.value("PRAGMA user_version")) < FORMAT:
                version = self._migrate()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: {error}; restore it from a backup") from error
        if version != FORMAT:
            raise InputError(f"{path}: store format {version}; this Stoker reads formats 1 to {FORMAT}")
        self.db.row_factory = sqlite3.Row

    def _migrate(self) -> int:
        with self.transaction():  # another process may have got there first
            for statements in MIGRATIONS[self.value("PRAGMA user_version") - 1 :]:
                for statement in statements:
                    self.run(statement)
            self.run(f"PRAGMA user_version = {FORMAT}")
        return FORMAT

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self.db.execute(sql, values)

    def row(self, sql: str, *values: Any) -> Any:
        return self.db.execute(sql, values).fetchone()

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        row = self.row(sql, *values)
        return row and row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def count(self, name: str, amount: int = 1) -> None:
        self.run("INSERT INTO counters VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value + ?", name, amount, amount)

    def counters(self) -> dict[str, int]:
        return dict(self.rows("SELECT * FROM counters ORDER BY name"))

    def note(self, now_s: float, text: str) -> None:
        self.run("INSERT INTO events (time, text) VALUES (?, ?)", now_s, text)

    def prune(self, today: int) -> None:
        """Bound the history. Waiting updates and the release on trial always stay."""
        for table, kept in KEPT_ROWS.items():
            spare = " AND outcome != 'waiting'" * (table == "updates")
            self.run(f"DELETE FROM {table} WHERE id <= (SELECT max(id) FROM {table}) - ?{spare}", kept)
        for model in self.rows("SELECT name, snapshot FROM models"):
            for channel, kept in KEPT_RELEASES.items():
                self.run(
                    """DELETE FROM releases WHERE model = ?1 AND channel = ?2 AND sequence IS NOT ?3 AND sequence <= (
                    SELECT sequence FROM releases WHERE model = ?1 AND channel = ?2
                    ORDER BY sequence DESC LIMIT 1 OFFSET ?4)""",
                    *(model["name"], channel, model["snapshot"], kept),
                )
        self.run("DELETE FROM days WHERE day < ?", today - KEPT_DAYS)
