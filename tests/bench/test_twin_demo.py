"""Learning in twins from end to end: real agents, learners, Modbus, TLS MQTT and coordinator."""

import pytest

from hil_tests.wired.twin_demo import run_twin_demo
from hil_tests.wired.twin_demo_report import write_twin_report
from stoker.plants.unfamiliar import on_fleet
from stoker.tasks.thermal_process import ThermalProcess


def test_what_twins_learn_is_voted_on_tried_and_promoted(tmp_path):
    heaters = on_fleet(ThermalProcess, "unfamiliar")
    demo = run_twin_demo(heaters, sites=3, minutes=20, seed=1, speed=None, broker="embedded", enough_promotions=1)
    figures, agents = demo.figures, demo.agents.values()
    assert figures["promotions"] == 1 and figures["unsafe_commands"] == 0
    assert figures["score"] > figures["frozen_score"] < figures["candidate_score"]
    assert any("goes to the canaries" in text and "twins have voted" in text for _, text in demo.events)
    assert {agent["link"]["releases"]["stable"] for agent in agents} == {demo.stables[-1].version}
    assert not any(agent["learning"]["learner_restarts"] for agent in agents)
    assert write_twin_report(demo, tmp_path).read_text().count("data:image/png") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "home-energy"], "there is no demo of home-energy"),
        (["--fleet", "unfamiliar"], "hot-water-tank has no unfamiliar fleet"),
        (["--task", "thermal-process", "--days", 3], "takes --minutes"),
    ],
)
def test_options_that_do_not_fit_the_task_are_refused(run, options, message):
    assert message in run("bench", "demo", *options, status=2).stderr
