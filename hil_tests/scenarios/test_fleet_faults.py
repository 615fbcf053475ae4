from pathlib import Path

from edge_agent.fleet.uplink import Received
from edge_agent.storage.ab_store import ABStore
from hil_tests.needs import need
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.processes import Processes
from hil_tests.wired.proxy import Proxy
from stoker.policy.folder import policy_for


def test_no_broker_at_boot_then_a_slow_and_lossy_one_then_none(local, bench, tmp_path):
    need("mosquitto")
    with Processes(tmp_path) as processes:
        fleet = LocalFleet(tmp_path, processes, [policy_for(bench.rig.task.spec())], "mosquitto")
        fleet.start()
        state = fleet.add_device("flat").parent / "state"
        processes.kill("broker")
        with Proxy(fleet.config.broker.nodes[0].port, delay_s=0.3, break_share=0.05) as proxy:
            fleet.reroute("flat", proxy.port)
            bench.target.run(f"cp -r {state} state")
            bench.start()
            bench.until(lambda: "offline" in bench.target.status().get("link", {}).get("state", ""), "no link")
            fleet.start_broker()
            bench.until(lambda: bench.target.status()["policy"]["version"] == 1, "the stable release")
            processes.kill("broker")
            bench.until(lambda: "offline" in bench.target.status()["link"]["state"], "no link")
            received = ABStore(Path(bench.target.folder) / "state/received", Received)
            bench.until(lambda: "stable" in (received.load() or Received()).releases, "the release to reach the disk")
            bench.target.end("KILL")
            bench.start()
            bench.until(lambda: bench.target.status()["counters"]["starts"] == 2, "the restart")
            assert bench.target.status()["policy"]["version"] == 1
