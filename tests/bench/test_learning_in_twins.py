import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from stoker.policy.folder import load_policy, policy_for
from stoker.tasks.thermal_process import ThermalProcess
from stoker_lab.benchmarks.benchmark import Case
from stoker_lab.benchmarks.evaluation import evaluate_seeds
from stoker_lab.fleets import training
from stoker_lab.fleets.methods import Experiment
from tests.library.oven import SimulatedOven, logged


@pytest.fixture
def learn(run, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "library/oven.py", tmp_path)

    def learn(rows, **options):
        table = np.column_stack([1.8e9 + 2 * np.arange(len(rows)), rows])
        np.savetxt(
            tmp_path / "log.csv", table, "%.3f", ",", header="time,oven_c,wanted_c,feed_c,valve_pct", comments=""
        )
        return run("bench", "learn", "oven:Oven", tmp_path / "log.csv", "--out", tmp_path, "--json", **options)

    return learn


def test_a_policy_learned_from_a_log_beats_the_logged_controller_on_the_real_plant(learn, tmp_path):
    result = json.loads(learn(logged(2000)).stdout)
    (real,) = evaluate_seeds(SimulatedOven, result["policy"], 4, range(102, 103), Case())
    saved, predicted = (1 - 100 / each["score"] for each in (real, result))
    assert real["score"] > 115 and saved == pytest.approx(predicted, rel=0.4)  # the twin's figure is often too high
    assert load_policy(tmp_path / "policy").score == result["score"] > result["start_score"]
    assert "the twin against held-out stretches" in (tmp_path / "report.html").read_text()


def test_a_log_without_experiments_gives_a_reason_and_no_policy(learn, tmp_path):
    refused = learn(logged(1000, set_points=False), status=2)
    assert "changes of a set point" in refused.stderr and not (tmp_path / "policy").exists()


def test_a_simulated_fleet_promotes_what_its_twins_learn():
    experiment = Experiment("thermal-process", learner="twin", fleet="unfamiliar", agents=6, rounds=22)
    federation = training.train(experiment, policy_for(ThermalProcess.spec()).weights)
    (learned,) = training.score(federation, range(102, 103), Case())
    (frozen,) = evaluate_seeds(federation.task, "shipped", 6, range(102, 103), Case())
    actions = [each.action for each in federation.decisions]
    assert actions.index("approve") < actions.index("promote")
    assert learned["score"] > 1.2 * frozen["score"] and learned["unsafe_commands"] == federation.unsafe_commands == 0


@pytest.mark.parametrize("factor", [0.01, 10])
def test_a_log_with_commands_in_another_unit_gives_no_policy(learn, factor):
    assert "another unit" in learn(logged(1000) * [1, 1, 1, factor], status=2).stderr
