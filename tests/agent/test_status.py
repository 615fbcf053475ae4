"""`status` and `forecast` say how old they are, and when they no longer hold."""

import json
import os
import shutil
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from hil_tests.needs import need
from hil_tests.wired.processes import command, wait_for
from tests.agent.stepped import Running

ROOM = Path(__file__).parents[1] / "released/stored/agents/room"  # its history ends at noon on 10 December 2026


@pytest.fixture
def ask(run):
    return lambda name, site: json.loads(run("agent", name, site, "--json").stdout)


@pytest.fixture
def start(processes):
    """Starts an agent, and waits until it has written a status of its own."""

    def start(site, *options):
        file = site.with_name("state") / "status.json"
        file.unlink(missing_ok=True)
        agent = processes.start("agent", "agent", "run", site, *options)
        wait_for(lambda: processes.check() or file.exists(), "a status")
        return agent

    return start


def test_a_changed_site_file_does_not_pass_for_the_running_agents(site_file, start, processes, run, ask):
    site = site_file()
    start(site)
    site.write_text(site.read_text() + "# A comment changes nothing.\n")
    status = ask("status", site)
    assert (status["stale"], status["why_stale"]) == (False, []) and 0 <= status["age_s"] < 120

    site_file('"active"', '"shadow"')
    text = run("agent", "status", site).stdout
    assert "active mode; the agent is running" in text and " ago." in text
    assert "Out of date: site.toml has changed since the agent started" in text

    processes.stop("agent")
    status = ask("status", site)
    assert (status["mode"], status["stale"], status["why_stale"]) == ("shadow", True, ["the agent is not running"])


@pytest.mark.parametrize("offset", ["-3y", "+3y"])
def test_a_wrong_wall_clock_changes_no_age(site_file, start, offset):
    site = site_file()
    start(site, "--epoch", time.time(), 1000)  # the agent's clock says 1970
    asking = [need("faketime"), "--exclude-monotonic", "-f", offset, *command("agent", "status", site, "--json")]
    status = json.loads(subprocess.check_output(asking))
    assert status["decision"]["time"].startswith("1970") and not status["stale"] and 0 <= status["age_s"] < 120


def test_an_agent_that_hangs_is_noticed_at_its_own_speed(site_file, start, ask):
    site = site_file()
    agent = start(site, "--speed", 3000)
    agent.send_signal(signal.SIGSTOP)
    try:
        status = wait_for(lambda: (found := ask("status", site))["stale"] and found, "the status to grow old")
    finally:
        agent.send_signal(signal.SIGCONT)
    assert status["running"] and status["age_s"] > 5 and "it hangs, or its disk is full" in status["why_stale"][0]
    wait_for(lambda: not ask("status", site)["stale"], "a new status")


def test_a_status_from_before_a_reboot_or_none_at_all_is_not_taken_for_the_present(site_file, start, ask):
    site = site_file()
    start(site)
    file = site.with_name("state") / "status.json"
    saved = json.loads(file.read_text())
    saved["stamp"]["boot_id"] = "an earlier boot"
    file.write_text(json.dumps(saved))
    status = ask("status", site)
    assert (status["age_s"], status["why_stale"]) == (None, ["this is from before the machine last started"])
    file.unlink()
    assert "has written no status" in ask("status", site)["why_stale"][0]


@pytest.mark.parametrize(
    ("day", "reasons"),
    [(10, []), (13, ["it starts from readings that were 3 days old"])],
    ids=["at once", "days later"],
)
def test_a_forecast_from_old_readings_says_so(device, tmp_path, start, processes, run, ask, day, reasons):
    site = shutil.copytree(ROOM, tmp_path / "room") / "site.toml"
    site.write_text(site.read_text().replace(":5020", f":{device.port}"))
    start(site, "--epoch", time.time(), datetime.fromisoformat(f"2026-12-{day}T12:01+01:00").timestamp())
    forecast = ask("forecast", site)
    assert (forecast["stale"], forecast["why_stale"]) == (bool(reasons), reasons) and 0 <= forecast["age_s"] < 120
    processes.stop("agent")
    assert "Out of date: the agent is not running" in run("agent", "forecast", site).stdout


@pytest.mark.parametrize("mode", ["active", "shadow"])
def test_an_override_is_shown_as_pending_until_a_tick_has_taken_it_up(site, run, ask, mode):
    loaded = site('"active"', f'"{mode}"')

    def tick():
        running = Running(loaded)
        running.tick()
        running.stop()

    tick()
    assert not ask("status", loaded.path)["override_pending"]
    run("agent", "override", loaded.path, "on")
    assert ask("status", loaded.path)["override_pending"]
    assert "A manual override is asked for" in run("agent", "status", loaded.path).stdout
    tick()
    assert not ask("status", loaded.path)["override_pending"]


def test_help_and_the_status_of_a_running_agent_do_not_load_numpy(site_file, start):
    start(site := site_file())
    for arguments in (("agent", "status", site), ("agent", "--help"), ("coordinator", "--help"), ("bench", "--help")):
        environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        imports = subprocess.run(
            command(*arguments), env=environment, capture_output=True, text=True, check=True
        ).stderr
        assert "typer" in imports and "numpy" not in imports
