"""The fixed timestep: absolute monotonic deadlines. After a stall it skips ticks and counts them, never bursts."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stoker.clock import Clock


@dataclass(frozen=True, slots=True)
class Tick:
    time_s: float  # Unix time at which it was due
    elapsed_s: float  # since the last tick, on the monotonic clock
    deadline_s: float  # monotonic: when the next is due
    missed: int = 0  # ticks that were skipped just before this one


def ticks(
    clock: Clock, period_s: float, stop: threading.Event, between: Callable[[float, float], None] = lambda *_: None
) -> Iterator[Tick]:
    """The first tick comes at once. The others fall on multiples of the period, so that neighbours act together.

    After each tick, `between` gets the monotonic times at which it was due, and at which the next is.
    """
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
        between(last_s, due_s)
        while not clock.wait_until(due_s, stop):
            # A tick may start late, but not so late that the next would follow at once.
            if (skipped := int((clock.monotonic() - due_s) / period_s + 0.25)) <= 0:
                break
            missed += skipped
            due_s += skipped * period_s
        time_s = round((due_s + clock.offset()) / period_s) * period_s
