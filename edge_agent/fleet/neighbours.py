"""The devices that this one trains with directly, and the latest model of each. It does no I/O."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from stoker.arrays import Arrays
from stoker.clock import WEEK_S
from stoker.forecasts.peers import CONSTANTS
from stoker.wire.messages import Peer, open_peer
from stoker.wire.refusals import Forged, Malformed, NonFinite, Replayed, UnknownDevice, WrongModel


class Neighbours:
    def __init__(self, fleet: str, model: str) -> None:
        self._fleet, self._model = fleet, model
        self._latest: dict[str, Peer] = {}
        self.received = 0

    def take(self, sender: str, data: bytes, roster: dict[str, bytes], now_s: float) -> None:
        if sender not in roster:
            raise UnknownDevice(f"{sender[:48]!r} is not on this device's roster")
        peer = open_peer(data, Ed25519PublicKey.from_public_bytes(roster[sender]), self._fleet)
        if peer.sender != sender:
            raise Forged(f"the message names {peer.sender} as its sender")
        if peer.model != self._model:
            raise WrongModel(f"{sender} trains {peer.model}")
        if abs(peer.time_s - now_s) > WEEK_S or (sender in self._latest and peer.time_s <= self._latest[sender].time_s):
            raise Replayed(f"the model from {sender} is not new")
        if len(peer.weights) % 2:
            raise Malformed("the weights are truncated")
        if not np.isfinite(np.frombuffer(peer.weights, "<f2")).all():
            raise NonFinite(f"the model from {sender} is not finite")
        self._latest = self._latest | {sender: peer}
        self.received += 1

    def models(self, roster: dict[str, bytes], size: int, now_s: float) -> Arrays:
        """Those that are recent and fit, for the learner."""
        peers = [
            peer
            for name, peer in self._latest.items()
            if name in roster and len(peer.weights) == 2 * size and now_s - peer.time_s < WEEK_S
        ]
        weights = np.frombuffer(b"".join(peer.weights for peer in peers), "<f2").reshape(-1, size)
        constants = np.reshape([peer.constants for peer in peers], (-1, CONSTANTS))
        return {"others": weights.astype(np.float32), "their_constants": constants}
