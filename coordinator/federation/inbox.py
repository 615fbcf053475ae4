"""The queue between the link and intake. It is bounded for each device and served in turn, so none starves another."""

import threading
import time
from collections import Counter, deque

from stoker.wire.messages import MAX_UP_BYTES
from stoker.wire.refusals import Busy, Oversized, UnknownDevice

RATE, BURST = 20.0, 60.0  # messages from one device: a second, and at once
WAITING = 16  # messages from one device
MAX_BYTES = 256 * 1024 * 1024  # in all


class Inbox:
    def __init__(self) -> None:
        self.known: frozenset[str] = frozenset()  # all other names share one allowance
        self._queues: dict[str, deque[tuple[str, bytes]]] = {}
        self._allowances: dict[str, tuple[float, float]] = {}
        self._bytes = 0
        self._dropped: Counter[str] = Counter()
        self._changed = threading.Condition()

    def put(self, sender: str, data: bytes) -> None:
        key, now_s = sender if sender in self.known else "", time.monotonic()
        with self._changed:
            allowance, then_s = self._allowances.get(key, (BURST, now_s))
            allowance = min(allowance + RATE * (now_s - then_s), BURST)
            if len(data) > MAX_UP_BYTES:
                self._dropped[Oversized.reason] += 1
            elif allowance < 1 or len(self._queues.get(key, ())) >= WAITING or self._bytes > MAX_BYTES:
                self._dropped[Busy.reason if key else UnknownDevice.reason] += 1
            else:
                allowance -= 1
                self._queues.setdefault(key, deque()).append((sender, data))
                self._bytes += len(data)
                self._changed.notify()
            self._allowances[key] = allowance, now_s

    def take(self, most: int, wait_s: float) -> tuple[list[tuple[str, bytes]], Counter[str]]:
        """Some messages, and how many were dropped since the last call, by reason."""
        batch: list[tuple[str, bytes]] = []
        with self._changed:
            self._changed.wait_for(lambda: self._queues, wait_s)
            while self._queues and len(batch) < most:
                queue = self._queues.pop(key := next(iter(self._queues)))
                batch.append(queue.popleft())
                self._bytes -= len(batch[-1][1])
                if queue:
                    self._queues[key] = queue
            dropped, self._dropped = self._dropped, Counter()
        return batch, dropped
