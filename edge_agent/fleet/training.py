"""Feeds jobs to the learner process, and starts it again when it dies or hangs."""

import contextlib
import logging
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from edge_agent.fleet.frames import read_frame, write_frame
from edge_agent.fleet.releases import LoadedPolicy
from edge_agent.site import Site
from stoker.arrays import Arrays

log = logging.getLogger(__name__)

HUNG_S = 900.0
LONGEST_RETRY_S = 600.0


class Training:
    def __init__(
        self,
        site: Site,
        base: Callable[[], LoadedPolicy | None],
        terms: Callable[[], Arrays],
        deliver: Callable[[LoadedPolicy, Arrays], None],
    ) -> None:
        """`terms` go with each job, as they are when it starts."""
        self._command = [sys.executable, "-P", "-m", "edge_agent.learner", site.file.task, str(site.path.parent)]
        self._base, self._terms, self._deliver = base, terms, deliver
        self._jobs: deque[Arrays] = deque(maxlen=2)  # a slow learner skips the oldest
        self._process: subprocess.Popen[bytes] | None = None
        self._closing, self._work = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="training", daemon=True)
        self.rounds = self.restarts = 0
        self.trouble = ""

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._work.set()
        if self._process:
            self._process.kill()
        self._thread.join(2)

    def submit(self, job: Arrays) -> None:
        self._jobs.append(job)
        self._work.set()

    def _run(self) -> None:
        retry_s = 0.5
        while not self._closing.is_set():
            rounds, started_s = self.rounds, time.monotonic()
            pipe = subprocess.PIPE
            with contextlib.suppress(OSError), subprocess.Popen(self._command, stdin=pipe, stdout=pipe) as process:
                self._process = process
                try:
                    self._feed(process)
                finally:
                    process.kill()
            if self._closing.is_set():
                return
            self.restarts += 1
            self.trouble = "the learner process stopped, and is being started again"
            log.warning(self.trouble)
            healthy = self.rounds > rounds or time.monotonic() - started_s > 60
            retry_s = 0.5 if healthy else min(2 * retry_s, LONGEST_RETRY_S)
            self._closing.wait(retry_s)

    def _feed(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        while process.poll() is None and not self._closing.is_set():
            self._work.wait(1)
            self._work.clear()
            while self._jobs and (base := self._base()) and base.weights:
                job = self._jobs.popleft() | self._terms()
                guard = threading.Timer(HUNG_S, process.kill)
                guard.daemon = True
                guard.start()
                try:
                    write_frame(process.stdin, base.weights)
                    write_frame(process.stdin, job)
                    reply = read_frame(process.stdout)
                finally:
                    guard.cancel()
                if not reply or not np.isfinite(reply.get("delta", 0)).all():
                    return
                self.trouble = reply["why_not"].tobytes().decode() if "why_not" in reply else ""
                if "delta" in reply:
                    self.rounds += 1
                    self._deliver(base, reply)
