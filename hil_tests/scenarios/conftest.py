import os
import shlex
import time
from contextlib import ExitStack

import pytest

from hil_tests.needs import need
from hil_tests.scenarios.bench import Bench
from hil_tests.scenarios.target import Target
from hil_tests.wired.processes import Processes, command, wait_for
from hil_tests.wired.rig import Rig
from hil_tests.wired.server import PlantServer
from stoker.clock import Clock
from stoker.plants import make_plant
from stoker.tasks.tank.task import HotWaterTank


def setting(name, default=""):
    """`stoker-bench scenarios` passes its options on as variables."""
    return os.environ.get(f"STOKER_HIL_{name}") or default


@pytest.fixture
def open_bench(tmp_path):
    """Makes the bench over one kind of wire. When the scenario ends, the plant's verdict must be clean."""
    benches = []
    with ExitStack() as stack:

        def open_bench(wire="tcp", dwellings=2):
            listen, address = setting("LISTEN", f"{wire}://127.0.0.1:0"), setting("ADDRESS")
            if setting("LISTEN") and wire != "tcp":
                pytest.skip("the wire is the one given by --listen")
            if wire == "rtu":
                ends = tmp_path / "plant.pty", tmp_path / "agent.pty"
                need("socat")
                processes = stack.enter_context(Processes(tmp_path))
                processes.start("socat", "socat", *(f"pty,raw,echo=0,link={end}" for end in ends))
                wait_for(lambda: all(end.exists() for end in ends), "socat's terminals")
                listen, address = (f"rtu://{end}" for end in ends)
            rig = Rig(HotWaterTank, make_plant(HotWaterTank, dwellings, 101), keep_history=True)
            rig.step()
            speed = float(setting("SPEED", 4000))
            clock = Clock(speed, (time.time(), rig.plant.now.utc_s + 86_400))  # a Tuesday, far from a disinfection
            server = stack.enter_context(PlantServer(rig, clock, listen))
            server.begin()
            target = Target(
                setting("SHELL", "sh -c"), setting("AGENT", shlex.join(command("agent"))), tmp_path / "agent.log"
            )
            stack.callback(target.close)
            benches.append(Bench(server, clock, target, address or server.address))
            benches[-1].write_site()
            return benches[-1]

        yield open_bench
        verdicts = [fault for bench in benches for fault in bench.verdict()]
    assert verdicts == []
    assert not (tmp_path / "agent.log").exists() or "Traceback" not in (tmp_path / "agent.log").read_text()


@pytest.fixture(params=["tcp", "rtu"])
def wired(request, open_bench):
    """A bench over TCP and one over a serial line, with the agent in control."""
    bench = open_bench(request.param)
    bench.start()
    return bench


@pytest.fixture
def bench(open_bench):
    return open_bench()


@pytest.fixture
def local():
    if setting("LISTEN") or setting("SHELL"):
        pytest.skip("this scenario needs the agent on this machine")


@pytest.fixture
def kills():
    return int(setting("KILLS", 6))
