"""Arrays over a pipe, between the agent and its learner: a length, then safetensors."""

from typing import IO

from stoker.arrays import Arrays
from stoker.policy.network import pack, unpack


def write_frame(pipe: IO[bytes], arrays: Arrays) -> None:
    data = pack(arrays)
    pipe.write(len(data).to_bytes(4) + data)
    pipe.flush()


def read_frame(pipe: IO[bytes]) -> Arrays | None:
    """None when the other end has gone."""
    size = int.from_bytes(pipe.read(4))
    data = pipe.read(size)
    return unpack(data) if size and len(data) == size else None
