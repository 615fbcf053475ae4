"""Fuzzes the decoders with atheris (`make fuzz`). Anything but a clean refusal stops it.

Inputs are signed before they are opened, as a hostile device with a valid key would, so that they reach the decoders.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris
import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

with atheris.instrument_imports(include=["stoker.wire"]):
    from stoker.errors import InputError
    from stoker.wire import codec, messages
    from stoker.wire.enrolment import JoinCode
    from stoker.wire.refusals import Refusal

KEY, SIZE = Ed25519PrivateKey.from_private_bytes(bytes(32)), 600
PUBLIC = KEY.public_key()


def signed(body):
    return messages.VERSION + KEY.sign(messages._CONTEXT + body) + body


def decode_delta(data):
    delta = codec.decode(data, SIZE)
    assert delta.shape == (SIZE,) and np.isfinite(np.linalg.norm(delta))


def open_up(body):
    if isinstance(message := messages.open_up(signed(body), PUBLIC, "fleet"), messages.Update):
        decode_delta(message.delta)


DECODERS = [
    decode_delta,
    open_up,
    lambda body: messages.open_down(signed(body), PUBLIC, "fleet"),
    lambda data: messages.open_up(data, PUBLIC, "fleet"),
    lambda data: JoinCode.parse(data.decode("latin-1")),
]


def one_input(data):
    with contextlib.suppress(Refusal, InputError):
        DECODERS[data[0] % len(DECODERS) if data else 0](data[1:])


def seeds():
    delta, name = codec.encode(np.random.default_rng(0).normal(size=SIZE).astype(np.float32)), bytes(16)
    day = messages.Day(1, "stable", 1, -0.2, {"cold": 0.1}, 3.0)
    update = messages.Update("fleet", "flat", "model", 1, name, delta)
    up = [update, messages.Health("fleet", "flat", "model", name, 1, True, True, 1, {"stable": 1}, ["alarm"], [day])]
    down = [
        messages.Ack("fleet", "flat", "model", 1, "accepted", 0),
        messages.Orders("fleet", "flat", name, 1, True, 2, 0, 4, False),
        messages.Step("fleet", "model", 2, name, name, b"delta"),
        messages.Release("fleet", "model", "stable", 1, name, name, name, b"onnx", b""),
    ]
    yield from (
        b"\0" + delta,
        b"\3" + messages.seal(update, KEY),
        b"\4" + str(JoinCode("host", 1, name, name)).encode(),
    )
    yield from (bytes([1 if each in up else 2]) + msgspec.msgpack.encode(each) for each in up + down)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            (Path(corpus) / str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], one_input)
        atheris.Fuzz()
