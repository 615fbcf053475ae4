"""A device's side of one cohort (Bonawitz et al., 2017). It does no I/O.

Its secrets are made for this one attempt and never stored, so no restart can use a mask twice. Each step runs once.
"""

import os
from collections.abc import Callable, Collection, Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from stoker.arrays import Array
from stoker.privacy.randomness import standard_normal
from stoker.privacy.sums import KEY_BYTES, LARGEST, SEED_BYTES, SMALLEST, NoiseShare, Terms, mask_key
from stoker.wire.refusals import Forged, Malformed, Replayed

_NONCE = bytes(12)  # each key seals one message


class Masker:
    def __init__(self, name: str, base: bytes, size: int, entropy: Callable[[int], bytes] = os.urandom) -> None:
        self._name, self.base, self._size, self._entropy = name, base, size, entropy
        self._key_seed, self._own_seed = entropy(SEED_BYTES), entropy(SEED_BYTES)
        self._mask_key = mask_key(self._key_seed)
        self._share_key = X25519PrivateKey.from_private_bytes(entropy(KEY_BYTES))
        self.keys = b"".join(key.public_key().public_bytes_raw() for key in (self._mask_key, self._share_key))
        self.stage = 0
        self._held: dict[str, bytes] = {}  # for each member: a share of its key seed, then one of its own seed

    def share(self, keys: Mapping[str, bytes], sharing_noise: Collection[str] = ()) -> dict[str, bytes]:
        """Stage 1: take all members' keys, and return shares of both seeds, encrypted for each other member.

        `sharing_noise` are the members whose offers promise that.
        """
        from Crypto.Protocol.SecretSharing import Shamir  # imported late, to save memory in agents that never mask

        self._begin(1)
        if keys.get(self._name) != self.keys or not SMALLEST <= len(set(keys.values())) == len(keys) <= LARGEST:
            raise Malformed(f"a cohort needs {SMALLEST} to {LARGEST} members with their own keys, and this device")
        self._terms = terms = Terms(self.base, self._size, keys)
        self._sharing = len(keys.keys() & {self._name, *sharing_noise})
        key_shares = dict(Shamir.split(terms.threshold, len(keys), self._key_seed, False))
        own_shares = dict(Shamir.split(terms.threshold, len(keys), self._own_seed, False))
        shares = {name: key_shares[number] + own_shares[number] for number, name in enumerate(terms.members, 1)}
        self._held[self._name] = shares.pop(self._name)
        sealed = {name: self._cipher(self._name, name).encrypt(_NONCE, both, None) for name, both in shares.items()}
        self.stage = 1
        return sealed

    def mask(self, sealed: Mapping[str, bytes], delta: Array, noise: NoiseShare | None = None) -> tuple[bytes, Array]:
        """Stage 2: take the others' shares, and return the masked words and the part of the delta that they use up."""
        self._begin(2)
        terms = self._terms
        self._require({self._name, *sealed}, terms.members)
        if noise:
            normal = standard_normal(len(terms.index), self._entropy)
            words, carried = terms.encode_in_noise(delta, noise, self._sharing, normal), delta
        else:
            words, carried = terms.encode(delta)
        words = words + terms.own_mask(self._own_seed)
        for name in sealed.keys() - {self._name}:
            try:
                self._held[name] = self._cipher(name, self._name).decrypt(_NONCE, sealed[name], None)
                words += terms.pair_mask(self._mask_key, self._name, name)
            except (InvalidTag, ValueError) as error:
                raise Forged(f"the shares from {name} do not open") from error
        self.stage = 2
        return words.tobytes(), carried

    def reveal(self, survivors: Collection[str]) -> dict[str, bytes]:
        """Stage 3: return a share of each survivor's own seed and each dropout's key seed. Both would unmask it."""
        self._begin(3)
        self._require(set(survivors), self._held)
        held, self._held, self.stage = self._held, {}, 3
        return {name: both[SEED_BYTES:] if name in survivors else both[:SEED_BYTES] for name, both in held.items()}

    def _begin(self, stage: int) -> None:
        if self.stage != stage - 1:
            raise Replayed("this step of the cohort is out of turn")
        self.stage = -1  # a step that fails ends the attempt

    def _require(self, names: set[str], known: Collection[str]) -> None:
        if self._name not in names or not names <= set(known) or len(names) < self._terms.threshold:
            raise Malformed(f"fewer than {self._terms.threshold} of the cohort are left, or strangers have joined")

    def _cipher(self, sender: str, receiver: str) -> ChaCha20Poly1305:
        other = receiver if sender == self._name else sender
        try:
            secret = self._share_key.exchange(self._terms.public(other, for_shares=True))
        except ValueError as error:
            raise Malformed(f"the key of {other} is unusable") from error
        return ChaCha20Poly1305(self._terms.derive(secret, f"shares {sender} {receiver}"))
