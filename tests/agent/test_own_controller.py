"""A user's own task and classical controller, on a device."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from edge_agent import Controller
from edge_agent.site_reader import load_site
from stoker.policy.folder import shipped

LEVEL = (Path(__file__).parents[2] / "examples/level.py").read_text()
WITHOUT_GYMNASIUM = """
import sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name == "gymnasium":
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Absent())
from edge_agent.cli import main
main()
"""


@pytest.fixture
def light_agent(tmp_path):
    """Runs the agent in a process that cannot import gymnasium, as on an installed device."""

    def run(*arguments):
        command = [sys.executable, "-c", WITHOUT_GYMNASIUM, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def test_the_manuals_task_runs_its_classical_controller_without_gymnasium(light_agent, tmp_path, device):
    (tmp_path / "level.py").write_text(LEVEL)
    (tmp_path / "site.toml").write_text(
        f"""task = "level:Level"
policy = "classical"
mode = "active"
timezone = "UTC"
watchdog = "none"
devices.basin.address = "tcp://127.0.0.1:{device.port}"
signals.level_m = {{ device = "basin", table = "input", register = 3, type = "int16", scale = 0.01 }}
signals.outflow_l_s = {{ value = 5 }}
commands.pump_pct = {{ device = "basin", table = "holding", register = 100, type = "uint16", release = 999 }}
"""
    )
    done = light_agent("run", "site.toml", "--ticks", "2")
    assert done.returncode == 0, done.stderr
    assert (100, [22]) in device.writes  # 50 - 400 × 0.07 m
    status = json.loads(light_agent("status", "site.toml", "--json").stdout)
    assert status["alarms"] == [] and status["policy"]["kind"] == "classical"
    assert status["decision"]["reason"] == "the classical controller runs in place of a policy"
    replayed = json.loads(light_agent("replay", "site.toml", "--policy", "classical", "--json").stdout)
    assert (replayed["decisions"], replayed["same_pct"]) == (2, 100)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import numpy", "from gymnasium.spaces import Box\nBase = gymnasium.Env[int, int]\nimport numpy", ""),
        ("max_step = (40,)", "max_step = Basin.action_space.high / 2", "only the task's simulator may use it"),
        ("import numpy", "import plant_physics\nimport numpy", "import it inside the simulator's methods"),
    ],
)
def test_a_task_file_loads_or_says_what_the_device_lacks(light_agent, tmp_path, old, new, message):
    (tmp_path / "level.py").write_text(LEVEL.replace(old, new))
    done = light_agent("init", "site.toml", "--task", "level:Level", "--policy", "classical")
    assert done.returncode == (2 if message else 0) and message in done.stderr


def test_the_classical_controller_is_filtered_and_still_names_a_bad_reading(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    controller, now = Controller.load("examples.level:Level", policy="classical"), datetime(2029, 1, 1, tzinfo=UTC)
    first = controller.step({"level_m": -0.1, "outflow_l_s": 5}, now)
    assert first.commands == {"pump_pct": 40} and first.reason.endswith("the command may not change faster")
    second = controller.step({"level_m": -0.1}, now + timedelta(seconds=1))
    assert second.source == "fallback" and second.reason.startswith("outflow_l_s is missing")


def test_a_policy_folder_named_classical_still_runs(site, tmp_path):
    change = 'mode = "active"', 'policy = "classical"'
    assert site(*change).classical
    shutil.copytree(shipped("hot-water-tank"), tmp_path / "classical")
    assert not site(*change).classical


def test_a_forecast_has_no_classical_controller(run):
    assert "is a forecast" in run("agent", "init", "--task", "heat-load", "--policy", "classical", status=2).stderr


def test_init_names_the_classical_controller_where_no_policy_ships(run, tmp_path):
    (tmp_path / "level.py").write_text(LEVEL)
    assert "stoker-bench train" in run("agent", "init", "own.toml", "--task", "level:Level").stdout
    assert load_site(tmp_path / "own.toml").classical
    assert "classical" not in run("agent", "init", "tank.toml").stdout
    assert load_site(tmp_path / "tank.toml").file.policy is None
