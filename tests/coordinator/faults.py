"""Ways to damage a fleet's store, and to look at a running coordinator from outside."""

import http.client
import sqlite3
from contextlib import closing

from cryptography import x509

PAGE_BYTES = 4096


def checkpoint(root):
    """Move everything from the write-ahead log into the main file, where the damage will be."""
    with closing(sqlite3.connect(root / "fleet.db", timeout=30)) as db:
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0


def overwrite(root, offset, data):
    with (root / "fleet.db").open("r+b") as file:
        file.seek(offset)
        file.write(data)


def wipe(root):
    checkpoint(root)
    overwrite(root, 0, b"\xa5" * (root / "fleet.db").stat().st_size)


def delete(root):
    for file in root.glob("fleet.db*"):
        file.unlink()


def break_table(root, table):
    """The store still opens, and only what reads this table fails."""
    with closing(sqlite3.connect(root / "fleet.db")) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table]).fetchone()
    checkpoint(root)
    overwrite(root, (page - 1) * PAGE_BYTES, b"\xa5" * PAGE_BYTES)


def health(fleet):
    with closing(http.client.HTTPConnection("127.0.0.1", fleet.config.web.port, timeout=10)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status


def crl(root):
    return x509.load_pem_x509_crl((root / "broker/crl.pem").read_bytes())
