"""The machine that the agent runs on: this one, or any that a command such as `ssh pi@host` reaches."""

import json
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from hil_tests.wired.processes import wait_for


class Target:
    def __init__(self, shell: str, agent: str, log: Path) -> None:
        """`shell` takes one shell command as its last argument. `agent` starts stoker-agent there."""
        self._shell, self._agent, self.log = shlex.split(shell), agent, log
        self.folder = self.run("mktemp -d", inside=False).strip()
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, script: str, given: str = "", inside: bool = True) -> str:
        script = f"cd {shlex.quote(self.folder)} && {{ {script}; }}" if inside else script
        return subprocess.run([*self._shell, script], input=given, capture_output=True, text=True, check=True).stdout

    def agent(self, *arguments: object) -> str:
        return self.run(f"{self._agent} {shlex.join(map(str, arguments))}")

    def start(self, *options: object, prefix: str = "") -> None:
        self.run("rm -f pid")
        line = f"cd {shlex.quote(self.folder)} && echo $$ > pid && exec {prefix} {self._agent} run site.toml"
        with self.log.open("ab") as log:
            script = f"{line} {shlex.join(map(str, options))}"
            self._process = subprocess.Popen([*self._shell, script], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_for(lambda: self.run("cat pid 2>/dev/null || true"), "the agent's process")

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def signal(self, name: str) -> None:
        self.run(f"kill -{name} $(cat pid)")

    def end(self, signal: str = "TERM") -> int:
        assert self._process
        self.signal(signal)
        return self._process.wait(30)

    def status(self) -> dict[str, Any]:
        with suppress(subprocess.CalledProcessError, ValueError):
            return json.loads(self.run("cat state/status.json"))
        return {"entries": [{}], "alarms": [], "counters": {}}

    def decisions(self) -> list[dict[str, Any]]:
        lines = self.run("cat state/decisions-v1/*.jsonl 2>/dev/null || true").split("\n")
        return [json.loads(line) for line in lines[:-1] if line.endswith("}")]

    def close(self) -> None:
        if self.running:
            self.end("KILL")
        self.run(f"rm -rf {shlex.quote(self.folder)}", inside=False)
