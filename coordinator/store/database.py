"""The fleet's SQLite file. Whatever changes, changes in one synced transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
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


# What SQLite reports when the trouble is with the disk or with another process, and not with the store's content.
_NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}
_UNREADABLE = {sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_SHORT_READ}  # these are damage all the same


class StoreError(OSError):
    """The store cannot be read or written just now."""


class DamagedStoreError(StoreError):
    """The store is damaged or missing, and only a restore mends it."""


def _file_id(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


class Store:
    """One connection, for one thread. The service, its web page and operators' commands each have their own.

    A restore may put a new file at the path. The connection then moves to that file before its next statement.
    """

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path, self._log = path, path.with_name(f"{path.name}-wal")
        self.openings = 0
        if create:
            path.touch(0o600, exist_ok=False)
            with self._translating(), closing(sqlite3.connect(path)) as db:
                db.executescript(SCHEMA)
        self._open()

    def _open(self) -> None:
        if not (file_id := _file_id(self.path)):
            raise DamagedStoreError(f"{self.path}: the store is missing; restore it from a backup")
        with self._translating():
            uri = f"{self.path.absolute().as_uri()}?mode=rw"  # which never makes an empty file
            db = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False)
            db.execute("PRAGMA synchronous = FULL")
            (version,) = db.execute("PRAGMA user_version").fetchone()
        if version < 1:
            raise self.damage("it is empty or not a fleet's store")
        if version > FORMAT:
            raise InputError(f"{self.path}: store format {version}; this Stoker reads formats 1 to {FORMAT}")
        if self.openings:
            self.db.close()
        db.row_factory = sqlite3.Row
        self.db: sqlite3.Connection = db
        self._file_id, self._log_id, self.found_damage = file_id, _file_id(self._log), False
        self.openings += 1
        if version < FORMAT:
            self._migrate()

    def is_current(self) -> bool:
        """Whether the open file is still the one at the path. Any thread may ask."""
        return self._file_id == _file_id(self.path)

    def damage(self, cause: object) -> DamagedStoreError:
        """Remember that the store is damaged, and return the error to raise."""
        self.found_damage = True
        return DamagedStoreError(f"{self.path}: the store is damaged ({cause}); restore it from a backup")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # the caller's mistake
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code & 0xFF in _NOT_DAMAGE and code not in _UNREADABLE:  # the low byte is the kind of error
                raise StoreError(f"{self.path}: {error}; is the disk full or read-only, or the file in use?") from error
            raise self.damage(error) from error

    def _migrate(self) -> None:
        with self.transaction():  # another process may have got there first
            for statements in MIGRATIONS[self.value("PRAGMA user_version") - 1 :]:
                for statement in statements:
                    self.run(statement)
            self.run(f"PRAGMA user_version = {FORMAT}")

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        if not self.db.in_transaction and not self.is_current():
            self._open()
        with self._translating():
            return self.db.execute(sql, values)

    def row(self, sql: str, *values: Any) -> Any:
        with self._translating():
            return self.run(sql, *values).fetchone()

    def rows(self, sql: str, *values: Any) -> list[Any]:
        with self._translating():
            return self.run(sql, *values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        row = self.row(sql, *values)
        return row and row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        try:
            if self._log_id != _file_id(self._log):  # no other process would see what is committed
                raise StoreError(f"{self._log}: it was deleted while in use; restart the coordinator")
            yield
            self.run("COMMIT")
        finally:
            with self._translating():
                self.db.rollback()  # which does nothing after a commit
        if not self.is_current():
            raise StoreError(f"{self.path}: the store was replaced or deleted meanwhile; try again")

    def test_commit(self, size: int) -> None:
        """Write `size` bytes to the disk and change nothing. What is read next comes from the disk too."""
        with self.transaction():
            row = self.run("INSERT INTO events (time, text) VALUES (0, zeroblob(?))", size).lastrowid
            self.run("DELETE FROM events WHERE id = ?", row)
        self.run("PRAGMA shrink_memory")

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
        # A day goes only when enough later ones are stored, so a clock that is ahead deletes nothing.
        oldest_kept = self.value("SELECT DISTINCT day FROM days ORDER BY day DESC LIMIT 1 OFFSET ?", KEPT_DAYS)
        if oldest_kept is not None:
            self.run("DELETE FROM days WHERE day < ?", min(oldest_kept, today - KEPT_DAYS))
