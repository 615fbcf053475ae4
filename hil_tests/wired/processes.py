"""Starts Stoker's commands as real processes, and leaves none behind."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from stoker.errors import InputError

T = TypeVar("T")
MODULES = {"agent": "edge_agent.cli", "coordinator": "coordinator.cli", "bench": "hil_tests.cli"}
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


def find_program(program: str) -> str | None:
    """Look on the PATH, and then in sbin, where Debian puts its brokers."""
    return shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")


def command(program: str, *arguments: object) -> list[str]:
    """Build a command line. Stoker's own commands use this interpreter, so they need not be on the PATH."""
    if program in MODULES:
        return [sys.executable, "-P", "-m", MODULES[program], *map(str, arguments)]
    if not (found := find_program(program)):
        raise InputError(f"{program} is not installed")
    return [found, *map(str, arguments)]


def wait_for(condition: Callable[[], T], what: str, timeout_s: float = 60.0) -> T:
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(0.03)
    return result


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Processes:
    """Named child processes. Each has a process group of its own, with its output in `logs/NAME.log`.

    They share one session: Linux splits the CPU evenly between sessions, which would undo the learners' low priority.
    """

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        logs.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self.running)

    def start(self, name: str, program: str, *arguments: object, **environment: str) -> "subprocess.Popen[bytes]":
        options: dict[str, Any] = {"process_group": 0, "preexec_fn": _die_with_parent, "stdin": subprocess.DEVNULL}
        variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
        with (self.logs / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                command(program, *arguments), stdout=log, stderr=log, env=variables, **options
            )
        return self.running[name]

    def log(self, name: str) -> str:
        return (self.logs / f"{name}.log").read_text(errors="replace")

    def learners(self) -> list[psutil.Process]:
        """The training processes that the agents have started."""
        found, agents = [], {process.pid for process in self.running.values()}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "edge_agent.learner" in process.cmdline() and process.ppid() in agents:
                    found.append(process)
        return found

    def check(self) -> None:
        for name, process in self.running.items():
            if process.poll():
                raise RuntimeError(f"{name} ended with status {process.returncode}:\n{self.log(name)[-2000:]}")

    def kill(self, name: str) -> None:
        """Send SIGKILL to that process, but not to its children."""
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def stop(self, *names: str) -> None:
        processes = [self.running[name] for name in names]
        for process in processes:
            process.terminate()
        deadline_s = time.monotonic() + 10
        try:
            for process in processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(max(deadline_s - time.monotonic(), 0))
        finally:
            for name, process in zip(names, processes, strict=True):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                del self.running[name]
