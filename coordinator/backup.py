"""A fleet in one tar file: settings, keys and store. Both directions work while the coordinator runs."""

import io
import shutil
import sqlite3
import tarfile
import tempfile
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from coordinator import brokers
from coordinator.fleet import Fleet
from coordinator.store import Store
from stoker.errors import InputError
from stoker.files import write_atomic
from stoker.policy.network import unpack

_PUBLIC = ("fleet.toml", "ca.pem", "broker/ca.pem")
_KEYS = ("ca.key", "release.key", "coordinator.key", "web-password", "metrics-token")
_SECRET = (*(f"keys/{name}" for name in _KEYS), "broker/broker.key")


def back_up(fleet: Fleet, file: Path) -> None:
    if file.exists():
        raise InputError(f"{file}: it exists already, and is left as it is")
    archive = io.BytesIO()
    with (
        tempfile.TemporaryDirectory(dir=fleet.folder / "keys") as scratch,
        tarfile.open(fileobj=archive, mode="w:gz") as tar,
    ):
        fleet.store.run("VACUUM INTO ?", f"{scratch}/fleet.db")
        tar.add(f"{scratch}/fleet.db", "fleet.db")
        for name in _PUBLIC + _SECRET:
            tar.add(fleet.folder / name, name)
    write_atomic(file, archive.getvalue())


def restore(root: Path, file: Path) -> None:
    """Into an empty folder, or over the same fleet, whose later enrolments and revocations are then kept."""
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(file, Path(scratch))
        with closing(Fleet(Path(scratch))) as saved:
            if saved.store.value("PRAGMA quick_check") != "ok":
                raise InputError(f"{file}: the store in it is damaged")
            if not root.exists() or not any(root.iterdir()):
                shutil.copytree(scratch, root, ignore=shutil.ignore_patterns("fleet.db*"), dirs_exist_ok=True)
                root.chmod(0o755)
            elif (
                not (root / "ca.pem").exists()
                or (root / "ca.pem").read_bytes() != (saved.folder / "ca.pem").read_bytes()
            ):
                raise InputError(f"{root}: it is neither empty nor the fleet that {file} is from")
            _ensure_store(root / "fleet.db")
            with closing(Fleet(root)) as fleet:
                _replace_store(fleet, saved.folder / "fleet.db")
                brokers.refresh(fleet, datetime.now(UTC))


def _ensure_store(file: Path) -> None:
    """A damaged store is moved aside, not deleted."""
    with suppress(InputError, sqlite3.DatabaseError), closing((store := Store(file)).db):
        if store.value("PRAGMA quick_check") == "ok":
            return
    for part in file.parent.glob(f"{file.name}*"):
        part.rename(part.with_name(f"damaged-{int(time.time())}-{part.name}"))
    Store(file, create=True).db.close()


def _unpack(file: Path, folder: Path) -> None:
    """Only the expected names are read, so an archive cannot write anywhere else."""
    (folder / "keys").mkdir(0o700)
    (folder / "broker").mkdir(0o755)
    try:
        with tarfile.open(file) as tar:
            for name in ("fleet.db", *_PUBLIC, *_SECRET):
                content = tar.extractfile(name) or io.BytesIO()
                write_atomic(folder / name, content.read(), 0o644 if name in _PUBLIC else 0o600, sync=False)
    except (tarfile.TarError, KeyError, EOFError, OSError) as error:
        raise InputError(f"{file}: not a whole Stoker backup: {getattr(error, 'strerror', None) or error}") from error


def _replace_store(fleet: Fleet, saved: Path) -> None:
    store, now_s = fleet.store, time.time()
    store.run("ATTACH ? AS saved", str(saved))
    try:
        with fleet.transaction():
            # Devices refuse a version that is not above all that they have seen, including versions made after the
            # backup, which may be lost. The time in seconds is above them all.
            floor = max(int(now_s), store.value("SELECT coalesce(max(next_sequence), 0) FROM models"))
            store.run("INSERT OR IGNORE INTO devices SELECT * FROM saved.devices")
            store.run("INSERT INTO certificates SELECT * FROM saved.certificates EXCEPT SELECT * FROM certificates")
            store.run("INSERT OR IGNORE INTO days SELECT * FROM saved.days")
            for table in ("releases", "updates", "refusals", "events", "counters"):
                store.run(f"INSERT OR IGNORE INTO {table} SELECT * FROM saved.{table}")
            store.run("INSERT OR REPLACE INTO models SELECT * FROM saved.models")
            for model in [row["name"] for row in store.rows("SELECT name FROM saved.models")]:
                store.run("UPDATE models SET next_sequence = max(next_sequence, ?) WHERE name = ?", floor, model)
                fleet.forget()
                sql = "SELECT * FROM saved.releases WHERE model = ? AND channel = ? ORDER BY sequence DESC LIMIT 1"
                stable, candidate = (store.row(sql, model, channel) for channel in ("stable", "candidate"))
                lineage = fleet.lineage(model)
                lineage.release("stable", unpack(stable["weights"]), f"restored version {stable['sequence']}", now_s)
                lineage.restart(unpack(candidate["weights"]), f"restored version {candidate['sequence']}", now_s, False)
    except sqlite3.DatabaseError as error:
        raise InputError(f"the store could not be restored: {error}") from error
