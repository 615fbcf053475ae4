"""Runs as root in the emulated machine. It plays a heater, follows the manual's steps, and then breaks things."""

import json
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from edge_agent.site_reader import load_site
from edge_agent.storage.status import read_status
from hil_tests.boot import PASSED, RESET
from hil_tests.wired.past_log import write_past_log
from hil_tests.wired.rig import Rig
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.clock import Clock
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.tasks.thermal_process import ThermalProcess

SITE, STATE, FLEET = Path("/etc/stoker/site.toml"), Path("/var/lib/stoker"), "/var/lib/stoker-fleet"
BEFORE_RESET = Path("/root/before-reset.json")
UNITS = ("stoker-broker", "stoker-coordinator", "stoker-agent")
ADDRESS, NAME = "tcp://127.0.0.1:5020", "heater"
PAST_TICKS = 3000
PATIENCE_S = 900  # the emulated processor is some twenty times slower than a real one


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def coordinator(command: str, *arguments: object) -> str:
    return run("runuser", "-u", "stoker-fleet", "--", "/opt/stoker/bin/stoker-coordinator", command, FLEET, *arguments)


def agent_pid() -> int:
    return int(run("systemctl", "show", "--value", "--property=MainPID", "stoker-agent"))


def status(part: str) -> Any:
    return read_status(STATE).get(part, {})


def accepted() -> int:
    return status("link").get("updates", {}).get("accepted", 0)


def expect(what: str, condition: Callable[[], object]) -> None:
    began_s = time.monotonic()
    while not condition():
        if time.monotonic() - began_s > PATIENCE_S:
            raise TimeoutError(f"not so after {PATIENCE_S} s: {what}; the agent's status is {read_status(STATE)}")
        time.sleep(0.5)
    print(f"ok after {time.monotonic() - began_s:3.0f} s: {what}")


def commission() -> None:
    """Without a heartbeat, so that only the unit's own release can give the plant control."""
    run("install", "-d", "-o", "stoker-fleet", FLEET)
    coordinator("init", "--task", ThermalProcess.name, "--broker", "mosquitto")
    run("systemctl", "enable", "--now", *UNITS[:2])
    SITE.write_text(site_text(ThermalProcess, ADDRESS, state_dir=str(STATE), learn=True, watchdog="none"))
    actor = Runtime(policy_for(ThermalProcess.spec()).onnx)
    write_past_log(load_site(SITE), make_plant(ThermalProcess, 1, 1), actor, PAST_TICKS, time.time())
    run("chown", "-R", "stoker:", STATE)
    print(run("/usr/local/bin/stoker-agent", "join", coordinator("invite", NAME), "--site", SITE))
    run("systemctl", "enable", "--now", "stoker-agent")


def first_boot(driven: Callable[[], bool]) -> None:
    commission()
    expect("the agent drives the plant", driven)
    expect("it learns, and its update is accepted", accepted)
    (learner,) = psutil.Process(agent_pid()).children()
    limits = Path(f"/proc/{learner.pid}/status").read_text()
    expect("the learner is in the sandbox", lambda: learner.username() == "stoker" and "Seccomp:\t2" in limits)
    expect("it gets a release that was learned", lambda: status("link")["releases"].get("candidate", 0) > 2)

    os.kill(agent_pid(), signal.SIGKILL)
    expect("after kill -9, the plant gets control", lambda: not driven())
    expect("the agent is started again", driven)

    expect(
        "it has told systemd that it is ready",
        lambda: run("systemctl", "show", "-P", "SubState", UNITS[2]) == "running",
    )
    os.kill(hung := agent_pid(), signal.SIGSTOP)
    expect("when it hangs, the plant gets control", lambda: not driven())
    expect("the watchdog starts it again", lambda: driven() and agent_pid() != hung)
    expect("the journal names the watchdog", lambda: "Watchdog timeout" in run("journalctl", "-u", "stoker-agent"))

    before = accepted()
    expect("it goes on learning", lambda: accepted() > before)
    with BEFORE_RESET.open("w") as file:
        json.dump({"accepted": accepted(), "candidate": status("link")["releases"]["candidate"]}, file)
        file.flush()
        os.fsync(file.fileno())
    print(RESET)
    signal.pause()


def after_reset(driven: Callable[[], bool]) -> None:
    before = json.loads(BEFORE_RESET.read_text())
    expect("after the power cut, the agent drives the plant", driven)
    states = ("systemctl", "show", "-P", "ActiveState", *UNITS)
    expect("all three units run", lambda: run(*states).split() == ["active"] * len(UNITS))
    expect("it is still in its fleet, and learns", lambda: accepted() > before["accepted"])
    expect("it gets a later release", lambda: status("link")["releases"].get("candidate", 0) > before["candidate"])
    device = json.loads(coordinator("status", "--json"))["devices"][NAME]
    expect("the coordinator has lost no update", lambda: device["accepted"] > before["accepted"])
    expect("no state was damaged", lambda: "is not used" not in run("journalctl", "-b", "-u", "stoker-agent"))
    run("systemctl", "stop", "stoker-agent")
    expect("when it is stopped, the plant has control", lambda: not driven())


def main() -> None:
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    rig = Rig(ThermalProcess, make_plant(ThermalProcess, 1, 1, test=True), keep_history=True)
    with PlantServer(rig, Clock(), ADDRESS) as server:
        server.begin()
        try:
            checks = after_reset if BEFORE_RESET.exists() else first_boot
            checks(lambda: bool(rig.history and rig.history[-1].external[0]))
        except Exception:
            print(run("journalctl", "-b", "--lines=80", "--unit=stoker-*"))
            raise
    print(PASSED)


if __name__ == "__main__":
    main()
