"""The industrial tasks and a user's own, through the real agent, Modbus and coordinator."""

import time

import pytest

from edge_agent.site_reader import load_site
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.past_log import write_past_log
from hil_tests.wired.processes import wait_for
from hil_tests.wired.rig import HEARTBEAT, Rig
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.clock import Clock
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.tasks import TASKS

INDUSTRIAL = ["thermal-process", "assembly-line", "smart-grid"]


def test_the_three_tasks_run_and_learn_at_their_real_period_under_one_coordinator(tmp_path, processes):
    policies = [policy_for(TASKS[name].spec()) for name in INDUSTRIAL]
    fleet = LocalFleet(tmp_path, processes, policies, aggregation={"quorum": 1}, rollout={"automatic": False})
    fleet.start()
    rigs = [Rig(TASKS[name], make_plant(TASKS[name], 1, 101), keep_history=True) for name in INDUSTRIAL]
    servers = [PlantServer(rig, Clock(), "tcp://127.0.0.1:0") for rig in rigs]
    with servers[0], servers[1], servers[2]:
        for name, server in zip(INDUSTRIAL, servers, strict=True):
            text = site_text(TASKS[name], server.address, learn=True, explore=0.5, timeout_s=1)
            site = load_site(fleet.add_device(name, site=text, model=name))
            actor = Runtime(policy_for(site.task.spec()).onnx)
            write_past_log(site, make_plant(site.task, 1, 102), actor, 2000, time.time())
            fleet.start_agent(name)
        for name, server in zip(INDUSTRIAL, servers, strict=True):
            wait_for(lambda name=name: fleet.agent_status(name), "the first tick")
            server.begin()
        for name in INDUSTRIAL:
            wait_for(
                lambda name=name: (
                    fleet.status()["devices"][name]["accepted"] and fleet.status()["models"][name]["candidate"] > 2
                ),
                f"a release of {name}",
                180,
            )
        # The stored log may have given a release within the first few ticks.
        for name, rig in zip(INDUSTRIAL, rigs, strict=True):
            wait_for(lambda rig=rig: sum(sample.external[0] for sample in rig.history) > 250, "250 driven ticks")
            # The plant also counts as driven in a tick that the agent missed. Its heartbeat counts those that it ran.
            wait_for(lambda rig=rig: rig.units[0].holding[HEARTBEAT] > 250, "250 ticks of the agent")
            # A busy machine leaves some of those to the fallback.
            wait_for(lambda name=name: fleet.agent_status(name)["counters"]["policy"] > 200, "200 by the policy")
        processes.stop(*INDUSTRIAL)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine:Task", "\n1 / 0", "cannot load mine:Task: ZeroDivisionError: division by zero (mine.py, line 2)"),
        ("mine:Task", "Task = 3", "is not a task"),
        (
            "mine:Task",
            "from stoker.tasks.process import Process\nclass Task(Process): name = 'x'",
            "lacks period_s, signals, commands, classical, cost",
        ),
    ],
)
def test_a_broken_task_file_is_explained(run, tmp_path, name, text, message):
    (tmp_path / "mine.py").write_text(text)
    assert message in run("bench", "evaluate", name, status=2).stderr
