"""The service's sign of life, which the web page's thread reads for `/health`."""

import time

from coordinator.store.database import Store

STALLED_S = 30.0


class Pulse:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.stores = [store]  # the service's connection, and those of its web servers
        self._beat_s, self._linked = -STALLED_S, False

    def beat(self, linked: bool) -> None:
        self._beat_s, self._linked = time.monotonic(), linked

    def fail(self) -> None:
        self._beat_s = -STALLED_S

    def found_damage(self) -> bool:
        """Turns that do not touch the damaged part still succeed, so damage counts until the store is replaced."""
        return any(store.found_damage and store.is_current() for store in self.stores)

    def forget_damage(self) -> None:
        for store in self.stores:
            store.found_damage = False

    def checks(self) -> dict[str, bool]:
        turning = time.monotonic() - self._beat_s < STALLED_S
        return {"intake": turning and self._store.is_current() and not self.found_damage(), "broker": self._linked}
