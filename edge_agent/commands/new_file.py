"""A file that a command writes for its user. It appears whole or not at all, and never replaces another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from stoker.errors import InputError


@contextmanager
def new_text_file(path: Path) -> Iterator[IO[str]]:
    """Raises InputError if the file exists or cannot be written."""
    draft = path.parent / f".stoker-{os.urandom(4).hex()}.part"
    try:
        if path.is_fifo() or path.is_char_device():  # a pipe or a terminal holds nothing that could be lost
            with path.open("w", encoding="utf-8") as stream:
                yield stream
        else:
            yield from _through_draft(path, draft)
    except FileExistsError as error:
        raise InputError(f"{path}: it exists already, and is left as it is") from error
    except OSError as error:
        if error.filename not in (None, str(path), str(draft)):  # it is about a file that the caller reads
            raise
        raise InputError(f"{path}: it could not be written: {error.strerror}") from error


def _through_draft(path: Path, draft: Path) -> Iterator[IO[str]]:
    if os.path.lexists(path):
        raise FileExistsError
    try:
        with draft.open("x", encoding="utf-8") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # some file systems report a full disk only now
        path.touch(exist_ok=False)  # it may have appeared meanwhile, and a USB stick's FAT has no hard links
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
