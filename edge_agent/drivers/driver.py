"""What a driver does: it reads points into samples, writes values, and releases outputs.

Plausibility, minimum times, rates and budgets are the same for every protocol, and belong in `edge_agent.points`.

1. A request that gets no answer is made again after the others, if the tick has time to spare.
2. A device is silent after three such failures in a row, or after one if there is no time and it has not yet answered
   in this tick.
3. A silent device is left alone for a while.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Generic, TypeVar

from edge_agent.drivers.settings import Device, Point, Sample

log = logging.getLogger(__name__)

FAILURES_IN_A_ROW = 3
LONGEST_BACKOFF = 32  # a silent device is left alone for at most this many of its timeouts

D = TypeVar("D", bound=Device)
P = TypeVar("P", bound=Point)
T = TypeVar("T")


class DriverError(Exception):
    """A request failed. The message says why, in words for the installer."""


class Rejected(DriverError):
    """The device answered that it cannot do this."""


class Driver(ABC, Generic[D]):
    """Talks to all of a site's devices that use one protocol. It runs in the tick, so every call has a bounded time."""

    def __init__(self, devices: Mapping[str, D], period_s: float, speed: float = 1.0) -> None:
        """Ages are in the agent's seconds, of which `speed` pass in a real one. Timeouts are in real seconds."""
        self.devices, self.speed = devices, speed
        self.timeouts_s = {
            name: device.timeout_s or min(device.usual_timeout_s, period_s / 2) for name, device in devices.items()
        }
        self.silent: dict[str, str] = {}  # the devices that do not answer, and why
        self.errors = 0  # failed requests
        self.unanswered: set[str] = set()  # the devices that have ever left a request unanswered
        self._spare_until_s = 0.0
        self._answered: set[str] = set()  # in this tick
        self._failures, self._silences = Counter[str](), Counter[str]()  # in a row
        self._retry_s: dict[str, float] = {}  # when to ask a silent device again

    @abstractmethod
    def read(self, points: list[Point]) -> dict[Point, Sample]:
        """A sample for every point. It never raises: a point that cannot be read has a fault."""

    @abstractmethod
    def write(self, point: Point, value: float) -> None:
        """Raises DriverError if the device did not take the value. NaN relinquishes a point that can be."""

    def is_bit(self, point: Point) -> bool:
        """Whether it takes only 0 and 1. With some protocols, only the device knows."""
        return point.is_bit

    def offers(self, name: str, wait_s: float) -> dict[str, str]:
        """What a device has, as the keys of each point, with what it shows now. Raises DriverError."""
        raise DriverError("this protocol has no list of points; see the device's manual, or `stoker-agent profiles`")

    def begin(self, spare_s: float) -> None:
        """A tick begins, which has so many real seconds for trying again and for waiting."""
        self._spare_until_s = time.monotonic() + spare_s
        self._answered.clear()

    def has_time(self, seconds: float) -> bool:
        return time.monotonic() + seconds <= self._spare_until_s

    def retry_now(self) -> None:
        """Ask silent devices at the next request, even if they were being left alone."""
        self._retry_s.clear()

    def rest(self) -> None:
        """The tick is over, and there will be no request for a while."""

    def close(self) -> None:
        """Let go of connections and threads."""

    def ask(self, name: str, request: Callable[[], T]) -> T:
        """Make one request of a device. Raises DriverError."""
        if name in self.silent and time.monotonic() < self._retry_s.get(name, 0.0):
            raise DriverError(self.silent[name])
        try:
            result = request()
        except DriverError as error:
            self.errors += 1
            if isinstance(error, Rejected):
                self._note_answer(name)
            else:
                self._note_failure(name, str(error))
            raise
        self._note_answer(name)
        return result

    def ask_all(self, requests: Iterable[tuple[str, Callable[[], T]]]) -> list[T | DriverError]:
        """Each request is of a named device. One that gets no answer is made again after the others."""

        def attempt(name: str, request: Callable[[], T]) -> T | DriverError:
            try:
                return self.ask(name, request)
            except DriverError as error:
                return error

        requests = list(requests)
        results = [attempt(*each) for each in requests]
        for index, (name, request) in enumerate(requests):
            for _ in range(FAILURES_IN_A_ROW - 1):
                unanswered = isinstance(results[index], DriverError) and not isinstance(results[index], Rejected)
                if not unanswered or not self.has_time(self.timeouts_s[name]):
                    break
                results[index] = attempt(name, request)
                if name in self._answered:  # then it is the point that is slow, and once more is enough
                    break
        return results

    def read_each(self, points: list[P], read: Callable[[P], Sample]) -> dict[Point, Sample]:
        """For a protocol with a request for each point."""
        results = self.ask_all((point.device, partial(read, point)) for point in points)
        return {
            point: Sample(fault=str(result)) if isinstance(result, DriverError) else result
            for point, result in zip(points, results, strict=True)
        }

    def _note_answer(self, name: str) -> None:
        self._answered.add(name)
        del self._failures[name], self._silences[name]
        if self.silent.pop(name, None):
            log.info("device %s answers again", name)

    def _note_failure(self, name: str, cause: str) -> None:
        self.unanswered.add(name)
        self._failures[name] += 1
        timeout_s, failures = self.timeouts_s[name], self._failures[name]
        if failures < FAILURES_IN_A_ROW and (self.has_time(timeout_s) or (name in self._answered and failures == 1)):
            return
        if name not in self.silent:
            log.warning("device %s at %s: %s", name, self.devices[name].address, cause)
        self.silent[name], self._failures[name] = cause, 1
        self._silences[name] += 1
        self._retry_s[name] = time.monotonic() + min(2 ** min(self._silences[name], 10), LONGEST_BACKOFF) * timeout_s


class Unavailable(Driver[Device]):
    """Stands in for a driver that lacks its library or a secret."""

    def __init__(self, devices: Mapping[str, Device], period_s: float, cause: str) -> None:
        super().__init__(devices, period_s)
        self._cause = cause

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        return dict.fromkeys(points, Sample(fault=self._cause))

    def write(self, point: Point, value: float) -> None:
        raise DriverError(self._cause)
