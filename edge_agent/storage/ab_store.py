"""State that survives a power cut at any instant: two checksummed copies, written in turn."""

import hashlib
import logging
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from stoker.files import write_atomic

log = logging.getLogger(__name__)

_MAGIC = b"stoker state 1\n"  # then SHA-256 of the rest, an 8-byte generation, and MessagePack

T = TypeVar("T")


class ABStore(Generic[T]):
    def __init__(self, stem: Path, kind: type[T]) -> None:
        self.stem, self._kind = stem, kind
        self._generation = 0
        self.damaged = False  # a copy was there, and could not be used

    def load(self) -> T | None:
        """The newest whole copy. With none, the agent starts afresh."""
        copies = []
        for file in map(self._file, (0, 1)):
            try:
                data = file.read_bytes()
                digest, body = data[len(_MAGIC) :][:32], data[len(_MAGIC) + 32 :]
                if not data.startswith(_MAGIC) or hashlib.sha256(body).digest() != digest:
                    raise ValueError("it is damaged, or from a newer Stoker")
                copies.append((int.from_bytes(body[:8]), msgspec.msgpack.decode(body[8:], type=self._kind)))
            except FileNotFoundError:
                continue
            except (OSError, ValueError, msgspec.DecodeError) as error:
                self.damaged = True
                log.warning("%s is not used: %s", file, error)
        self._generation, value = max(copies, key=lambda copy: copy[0], default=(0, None))
        return value

    def save(self, value: T) -> None:
        generation = self._generation + 1
        body = generation.to_bytes(8) + msgspec.msgpack.encode(value)
        write_atomic(self._file(generation % 2), _MAGIC + hashlib.sha256(body).digest() + body)
        self._generation = generation

    def _file(self, copy: int) -> Path:
        return self.stem.with_suffix(f".{copy}")
