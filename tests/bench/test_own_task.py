"""Mistakes in a user's own task give one message that says where they are."""

from pathlib import Path

import pytest

from examples.level import Level
from stoker.errors import InputError
from stoker.plants import make_plant
from stoker_lab.benchmarks.deciders import by_classical
from stoker_lab.benchmarks.process import run_costs
from stoker_lab.commands.own_task import check_own_task

LEVEL = (Path(__file__).parents[2] / "examples/level.py").read_text()
CLASSICAL = 'return 50 - 400 * readings["level_m"]'
COMMANDS = {"evaluate": ("--policy", "classical"), "train": ("--rounds", 1)}


def write_with_mistake(folder, right, wrong):
    """Returns the mistake's line."""
    (folder / "mine.py").write_text(LEVEL.replace(right, wrong))
    return LEVEL[: LEVEL.index(right)].count("\n") + 1


@pytest.mark.parametrize("command", COMMANDS)
def test_a_scalar_if_on_the_readings_is_named_with_its_line(run, tmp_path, command):
    line = write_with_mistake(tmp_path, CLASSICAL, 'return 100 if readings["level_m"] < 0 else 0')
    (message,) = run("bench", command, "mine:Level", *COMMANDS[command], status=2).stderr.splitlines()
    assert f"mine.py, line {line}, in classical: ValueError" in message and "np.where" in message


@pytest.mark.parametrize("command", COMMANDS)
def test_an_observation_in_another_order_is_not_blamed_on_the_cost(run, tmp_path, command):
    write_with_mistake(tmp_path, "[self.level_m, self.outflow]", "[self.outflow, self.level_m]")
    (message,) = run("bench", command, "mine:Level", *COMMANDS[command], status=2).stderr.splitlines()
    assert "level_m is never within -1 to 1" in message and "in this order: level_m, outflow_l_s" in message


def test_an_error_late_in_a_run_is_named_with_its_line_too(run, tmp_path):
    late = 'self.steps = getattr(self, "steps", 0) + 1; 1 / (500 - self.steps); self.level_m +='
    line = write_with_mistake(tmp_path, "self.level_m +=", late)
    refused = run("bench", "evaluate", "mine:Level", "--policy", "classical", "--agents", 2, status=2)
    assert f"mine.py, line {line}, in step: ZeroDivisionError" in refused.stderr


def level_with(**changes):
    return type("Mine", (Level,), changes)


@pytest.mark.parametrize(
    ("method", "wrong"),
    [
        ("classical", lambda self, readings: None),
        ("cost", lambda self, readings: abs(readings["level_m"]).sum()),
        ("bounds", lambda self, readings: (readings["level_m"], 100)),
        ("observe", lambda self, readings, now, elapsed_s: [readings["level_m"]]),
    ],
)
def test_a_result_of_the_wrong_shape_is_refused(method, wrong):
    check_own_task(Level, 3)
    with pytest.raises(InputError, match=rf"test_own_task.py, line \d+, in {method}: for 3 sites it must return"):
        check_own_task(level_with(**{method: wrong}), 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"env": "NoSuchBasin-v0"}, "NoSuchBasin"), ({"commands": Level.commands * 2}, "takes 1 values.* 2 commands")],
)
def test_an_environment_that_does_not_fit_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        make_plant(level_with(**changes), 1, 101)


@pytest.mark.parametrize(("factor", "message"), [(-1, "never be negative"), (0, "always 0"), (float("nan"), "missing")])
def test_a_cost_that_gives_no_score_is_refused_with_its_own_cause(factor, message):
    task = level_with(cost=lambda self, readings: factor * abs(readings["level_m"]))
    with pytest.raises(InputError, match=message):
        run_costs(task(1), by_classical, 101)
