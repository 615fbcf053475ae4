"""Bounded waits for calls that may block for any time, such as name look-ups, sensors' files and asyncio libraries."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from edge_agent.drivers.driver import DriverError

T = TypeVar("T")


class Threads:
    """Each call runs on a thread of its own. While one hangs, no other with the same key is started."""

    def __init__(self) -> None:
        self._last: dict[Hashable, threading.Thread] = {}

    def call(self, key: Hashable, function: Callable[[], T], timeout_s: float) -> T:
        if key in self._last and self._last[key].is_alive():
            raise DriverError("an earlier request has not ended")
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(function())
            except Exception as error:  # it is raised again on the caller's thread
                result.set_exception(error)

        self._last[key] = thread = threading.Thread(target=run, name="request", daemon=True)
        thread.start()
        thread.join(timeout_s)
        if not result.done():
            raise DriverError(f"no reply within {timeout_s:g} s")
        return result.result()


class EventLoop:
    """An asyncio loop on a thread of its own."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def call(self, coroutine: Coroutine[Any, Any, T], timeout_s: float) -> T:
        result = self.start(coroutine)
        try:
            return result.result(timeout_s)
        except TimeoutError:
            result.cancel()
            raise DriverError(f"no reply within {timeout_s:g} s") from None
        except CancelledError:  # a library cancels the requests that are under way when its connection ends
            raise DriverError("the connection broke") from None

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # it cancels what is left at the end
            self._loop.run_forever()
