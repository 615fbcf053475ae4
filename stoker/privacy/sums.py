"""The arithmetic of a cohort's sum: which coordinates are sent, their fixed-point encoding, and the masks."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from stoker.arrays import Array

SMALLEST, LARGEST = 5, 9  # members of a cohort
LEAST_OPENED = 4
KEEP = 0.5  # the share of the coordinates that a cohort sends
SEED_BYTES = 16  # the size of secret that PyCryptodome's Shamir scheme takes
KEY_BYTES = 32
LARGEST_SIGNAL = 0.8  # beside noise of norm 1; with more, a cohort that agrees would seem to break the rules
_LOG_RANGE = 30.0  # a norm is clipped to between exp(-30) and exp(30)


@dataclass(frozen=True)
class Sum:
    members: tuple[str, ...]
    delta: Array
    coherence: float  # the mean cosine between two members; above 1, one of them broke the rules


@dataclass(frozen=True)
class NoiseShare:
    """What a member needs to share noise with its cohort."""

    cost: float  # that its ledger has been charged for this message; see `stoker.privacy.noise`
    step: float  # the root mean square that its delta counts with


class Terms:
    """The parameters of one cohort. Every member derives the same ones from the base and the members' public keys."""

    def __init__(self, base: bytes, size: int, keys: Mapping[str, bytes]) -> None:
        """Each member has two keys, end to end: one for masks, and one for the shares that it receives."""
        self.members, self._keys, self._size = sorted(keys), keys, size
        self.threshold = max(LEAST_OPENED, len(keys) // 2 + 1)
        self.name = hashlib.sha256(base + b"".join(f"{name} ".encode() + keys[name] for name in self.members)).digest()
        draws = np.frombuffer(_stream(self.derive(self.name, "coordinates"), 4 * size), "<u4")
        self.index = np.sort(np.argsort(draws, kind="stable")[: max(round(KEEP * size), 1)])
        self.length = len(self.index) + 1
        self._levels = (2**15 - 1) // len(keys)  # so the sum of all fits 16 bits

    def derive(self, secret: bytes, use: str) -> bytes:
        return HKDF(hashes.SHA256(), KEY_BYTES, self.name, use.encode()).derive(secret)

    def public(self, member: str, for_shares: bool = False) -> X25519PublicKey:
        start = KEY_BYTES if for_shares else 0
        return X25519PublicKey.from_public_bytes(self._keys[member][start : start + KEY_BYTES])

    def own_mask(self, seed: bytes) -> Array:
        return np.frombuffer(_stream(self.derive(seed, "own mask"), 2 * self.length), "<u2")

    def pair_mask(self, key: X25519PrivateKey, member: str, other: str) -> Array:
        """The mask that `member` adds for this pair. `other` adds its negative, so the two cancel in the sum."""
        seed = self.derive(key.exchange(self.public(other)), "pair mask")
        mask = np.frombuffer(_stream(seed, 2 * self.length), "<u2")
        return mask if member < other else -mask

    def encode(self, delta: Array) -> tuple[Array, Array]:
        """Return a delta's direction and log norm as 16-bit words, and the part of the delta that they carry."""
        chosen = delta[self.index].astype(float)
        norm = float(np.clip(np.linalg.norm(chosen), np.exp(-_LOG_RANGE), np.exp(_LOG_RANGE)))
        words = self._words(chosen / norm, norm)
        return words, self._spread(words[:-1].view("<i2") / self._levels * norm)

    def encode_in_noise(self, delta: Array, share: NoiseShare, sharing: int, normal: Array) -> Array:
        """Return words that are private once they are summed. `sharing` members do this, and each has its own `normal`.

        All add the same noise, of norm 1. A member makes its own direction as faint as its budget needs, given the
        least noise that an opened sum can have. The norm that it sends does not depend on its data.
        """
        count, chosen = len(self.index), np.nan_to_num(delta[self.index]).astype(float)
        surely_sharing = max(self.threshold - (len(self.members) - sharing), 1)
        signal = min((share.cost * surely_sharing / count) ** 0.5, LARGEST_SIGNAL)
        direction = chosen / max(float(np.linalg.norm(chosen)), 1e-30)
        return self._words(signal * direction + normal / count**0.5, share.step * count**0.5 / signal)

    def decode(self, total: Array, members: tuple[str, ...]) -> Sum:
        """Decode an unmasked sum. Each member gets the geometric mean of the norms, so none outweighs the others."""
        values, count = total.view("<i2") / self._levels, len(members)
        coherence = (values[:-1] @ values[:-1] - count) / (count * (count - 1))
        norm = np.exp(np.clip(values[-1] / count, -1, 0.5) * _LOG_RANGE)
        return Sum(members, self._spread(values[:-1] * norm), float(coherence))

    def _words(self, direction: Array, norm: float) -> Array:
        values = np.append(direction, np.log(norm) / _LOG_RANGE).clip(-1, 1)
        return (values * self._levels).round().astype("<i2").view("<u2")

    def _spread(self, values: Array) -> Array:
        delta = np.zeros(self._size, np.float32)
        delta[self.index] = values
        return delta


def mask_key(seed: bytes) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(HKDF(hashes.SHA256(), KEY_BYTES, None, b"mask key").derive(seed))


def _stream(key: bytes, count: int) -> bytes:
    """Each key is used for one stream only, so the nonce can be fixed."""
    return Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(bytes(count))
