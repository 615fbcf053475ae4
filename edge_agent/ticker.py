"""The fixed timestep: absolute monotonic deadlines. After a stall it skips ticks and counts them, never bursts."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from stoker.clock import Clock
from stoker.notify import notify


@dataclass(frozen=True, slots=True)
class Tick:
    time_s: float  # Unix time at which it was due
    elapsed_s: float  # since the last tick, on the monotonic clock
    deadline_s: float  # monotonic: when the next is due
    missed: int = 0  # ticks that were skipped just before this one


class Part(Protocol):
    """Something that works beside the loop, on threads of its own."""

    def start(self) -> None: ...

    def close(self) -> None: ...


class Ticker:
    """The first tick comes at once. The others fall on multiples of the period, so that neighbours act together."""

    def __init__(self, clock: Clock, period_s: float) -> None:
        self._clock, self._period_s = clock, period_s

    def run(
        self,
        tick: Callable[[Tick], None],
        finish: Callable[[], None],
        parts: Iterable[Part],
        stop: threading.Event,
        ticks: int | None,
    ) -> None:
        """Until stopped, or for some ticks. Whatever ends it, `finish` comes first, and then the parts close."""
        # For systemd, three missed ticks, and never less than a minute, count as a hang.
        hang_us = int(max(3 * self._period_s / self._clock.speed, 60) * 1e6)
        with ExitStack() as stack:
            for part in parts:
                part.start()
                stack.callback(part.close)
            stack.callback(finish)
            stack.callback(notify, "STOPPING=1")
            for number, each in enumerate(itertools.islice(self.ticks(stop), ticks)):
                tick(each)
                notify("WATCHDOG=1" if number else f"READY=1\nWATCHDOG_USEC={hang_us}\nWATCHDOG=1")

    def ticks(self, stop: threading.Event) -> Iterator[Tick]:
        clock, period_s = self._clock, self._period_s
        stop.wait(clock.until_epoch_s())
        due_s = last_s = clock.monotonic()
        time_s, missed = clock.time(), 0
        while not stop.is_set():
            yield Tick(time_s, due_s - last_s, due_s + period_s, missed)
            last_s, missed = due_s, 0
            due_s += period_s
            # Off the grid at the start, and after the system clock is set. Moving back onto it never shortens a period.
            if 0.05 < (phase := (due_s + clock.offset()) / period_s % 1) < 0.95:
                due_s += (1 - phase) * period_s
            while not clock.wait_until(due_s, stop):
                # A tick may start late, but not so late that the next would follow at once.
                if (skipped := int((clock.monotonic() - due_s) / period_s + 0.25)) <= 0:
                    break
                missed += skipped
                due_s += skipped * period_s
            time_s = round((due_s + clock.offset()) / period_s) * period_s
