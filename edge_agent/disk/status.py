"""`status.json`, which the running agent leaves for `stoker-agent status`, and the lock that shows that it runs."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from edge_agent.disk.decisions import Entry
from stoker.errors import InputError
from stoker.files import make_folder, write_atomic


def write_status(state_dir: Path, status: dict[str, Any], entries: list[Entry]) -> None:
    write_atomic(state_dir / "status.json", msgspec.json.encode(status | {"entries": entries, "format": 1}), sync=False)


def read_status(state_dir: Path) -> dict[str, Any]:
    """Empty if the agent has not run, or a power cut spoiled the file."""
    try:
        return msgspec.json.decode((state_dir / "status.json").read_bytes(), type=dict)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return {}


@contextmanager
def exclusive(state_dir: Path) -> Iterator[None]:
    """Only one process may drive a site. The lock is on the folder itself, so it needs no writable disk."""
    handle = None
    with suppress(OSError):  # without a state folder there is nothing to lock, and control must still start
        make_folder(state_dir)
        handle = os.open(state_dir, os.O_RDONLY)
    try:
        if handle is not None and not _take(handle):
            raise InputError(f"an agent is running on {state_dir}; stop it first")
        yield
    finally:
        if handle is not None:
            os.close(handle)


def is_running(state_dir: Path) -> bool:
    if not state_dir.is_dir():
        return False
    handle = os.open(state_dir, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(handle)
    return False


def _take(handle: int) -> bool:
    for _ in range(10):  # `is_running` holds the lock for an instant
        with suppress(BlockingIOError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.02)
    return False
