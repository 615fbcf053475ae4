"""Writing files so that a power cut leaves the old content or the new."""

import os
from pathlib import Path


def make_folder(path: Path) -> None:
    if not path.is_dir():
        path.mkdir(0o700, parents=True, exist_ok=True)
        _keep_owner(path)


def _keep_owner(path: Path) -> None:
    """What root writes into a service's folder must stay that service's."""
    if os.geteuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def write_atomic(path: Path, data: bytes, mode: int = 0o600, sync: bool = True) -> None:
    temporary = path.with_name(f".{path.name}.new")
    temporary.unlink(missing_ok=True)
    with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        os.fchmod(file.fileno(), mode)
        _keep_owner(temporary)
        file.write(data)
        file.flush()
        if sync:
            os.fsync(file.fileno())
    temporary.replace(path)
    if sync:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
