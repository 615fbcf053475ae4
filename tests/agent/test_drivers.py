"""One contract for every driver, against a real Mosquitto, real Modbus, BACnet and OPC UA servers, and real files.

Home Assistant is imitated here. `make home-assistant` runs against the real one.
"""

import json
import socket
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from edge_agent.commands import check
from edge_agent.commands.output_test import drive_each
from edge_agent.drivers.connections import Connections
from edge_agent.site_reader import load_site
from hil_tests.needs import need
from hil_tests.wired.processes import Processes, wait_for
from hil_tests.wired.rig import Rig
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.clock import Clock
from stoker.plants import make_plant
from stoker.tasks.tank.task import HotWaterTank
from tests.agent.stepped import Running

SCHEMES = ["tcp", "mqtt", "homeassistant", "bacnet", "opc.tcp", "file"]
RELEASED = 9


class Bench:
    """A tank that is served over one protocol, and whose time the test moves."""

    def __init__(self, scheme, folder):
        self.scheme, self.folder, self.stack = scheme, folder, ExitStack()
        self.processes = self.stack.enter_context(Processes(folder / "logs"))
        self.rig = Rig(HotWaterTank, make_plant(HotWaterTank, 1, 103), keep_history=True)
        self.address = f"file://{folder}/plant" if scheme == "file" else f"{scheme}://127.0.0.1:0"
        if scheme == "mqtt":
            need("mosquitto")
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.address = f"mqtt://127.0.0.1:{(port := free.getsockname()[1])}"
            (folder / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
        (folder / "ha-token").write_text("any\n")
        self.serve()

    def serve(self):
        if self.scheme == "mqtt":
            self.processes.start("broker", "mosquitto", "-c", self.folder / "broker.conf")
            wait_for(lambda: self.processes.log("broker").endswith("running\n"), "the broker")
        self.server = PlantServer(self.rig, Clock(), self.address)
        self.server.wire.keys = self.folder / "server-keys"
        self.server.__enter__()
        self.address = self.server.address

    def end(self):
        self.server.__exit__()
        if self.scheme == "mqtt":
            self.processes.stop("broker")

    def site(self, edit=str, timeout_s=5, **settings):
        (self.folder / "site.toml").write_text(
            edit(site_text(HotWaterTank, self.address, timeout_s=timeout_s, **settings))
        )
        return load_site(self.folder / "site.toml")

    @property
    def charge(self):
        return self.server.call(lambda: self.rig.shown(self.rig.units[0])["charge"])

    @contextmanager
    def silence(self):
        """The plant's thread stands still, so that it neither answers nor publishes."""
        began, over = threading.Event(), threading.Event()
        threading.Thread(target=self.server.call, args=(lambda: began.set() or over.wait(),), daemon=True).start()
        began.wait()
        try:
            yield
        finally:
            over.set()


@pytest.fixture(params=SCHEMES)
def bench(request, tmp_path):
    bench = Bench(request.param, tmp_path)
    with bench.stack:
        yield bench
        bench.end()


def with_max_age(text):
    return text.replace("[signals.tank_top_c]\n", "[signals.tank_top_c]\nmax_age_s = 1.5\n")


class Ticking(Running):
    def step(self):
        """Returns the tick's entry in the log, and keeps its outcome."""
        role = self.agent._role
        decide = role.decide

        def watched(situation):
            self.outcome = decide(situation)
            return self.outcome

        role.decide = watched
        self.agent._connections.retry_now()
        self.tick()
        del role.decide
        return self.outcome.entries[0]

    def until(self, condition, what):
        return wait_for(lambda: condition(entry := self.step()) and entry, what)


def test_commissioning_reads_lists_drives_and_releases(bench):
    site = bench.site()
    result = check.report(site, wait_s=10)
    assert not result["faults"] and result["signals"]["tank_top_c"] == 55 and bench.charge == RELEASED
    held = []
    assert drive_each(
        site, None, 2, lambda _: True, lambda _: held.append(wait_for(lambda: bench.charge == 2, "2"))
    ) == {"charge": "ok"}
    assert held and wait_for(lambda: bench.charge == RELEASED, "the release")
    if bench.scheme != "tcp":
        with closing(Connections(site.devices, 300)) as connections:
            offered = connections.driver_of["plant"].offers("plant", 1)
        assert any("tank_lower_c" in keys + shown for keys, shown in offered.items())


def test_it_goes_through_silence_a_lost_write_and_a_restart(bench):
    running = Ticking(bench.site(with_max_age, timeout_s=1))

    def fresh(condition, what):
        return wait_for(lambda: bench.server.call(bench.rig.step) or condition(running.step()), what)

    def drives(entry):
        return entry.source != "fallback" and entry.written

    fresh(drives, "control")
    with bench.silence():
        time.sleep(1.6)
        entry = running.step()
    assert entry.source == "fallback" and "tank_top_c is missing" in entry.reason
    fresh(drives, "control after the silence")

    running.override(True)
    running.step()
    wait_for(lambda: bench.charge == RELEASED, "the hand-back")
    running.override(False)
    bench.server.faults[0].drops_writes = True
    if bench.scheme != "file":  # which holds what is written until the plant reads it
        assert not running.step().written and running.outcome.alarms["output_failed"]
    bench.server.faults[0].drops_writes = False
    fresh(lambda entry: drives(entry) and bench.charge == entry.commands["charge"], "the write to be made again")

    bench.end()
    bench.rig.reboot(bench.rig.units[0])
    bench.serve()
    fresh(lambda entry: drives(entry) and bench.charge == entry.commands["charge"], "control after the restart")
    running.stop()
    wait_for(lambda: bench.charge == RELEASED, "the last hand-back")


def test_a_value_that_is_too_old_is_missing(bench):
    running = Ticking(bench.site(with_max_age))
    running.until(lambda entry: entry.source != "fallback" or bench.server.call(bench.rig.step), "a fresh value")
    time.sleep(1.6)  # the plant's time stands still
    polled_or_repeated = bench.scheme in ("tcp", "bacnet", "mqtt")
    assert (running.step().source == "fallback") != polled_or_repeated
    running.stop()


@pytest.mark.parametrize("end", ["SIGTERM", "SIGKILL"])
def test_the_plant_gets_control_back_when_the_agent_ends(bench, run, end):
    site = bench.site()
    bench.processes.start("agent", "agent", "run", site.path, "--speed", 20)
    wait_for(lambda: bench.charge != RELEASED, "the first command")
    if end == "SIGTERM":
        bench.processes.stop("agent")
        assert "control is handed back" in (log := bench.processes.log("agent")) and "error" not in log.lower()
    else:
        bench.processes.kill("agent")
        assert bench.charge != RELEASED
        run("agent", "release", site.path)  # as the systemd unit does
    wait_for(lambda: bench.charge == RELEASED, "the hand-back")


def decisions(bench, ticks=100):
    bench.server.call(lambda: bench.rig.plant.tanks["layers_c"].fill(43))  # so that it soon has to ask for heat
    bench.server.call(bench.rig.step)
    running, made = Ticking(bench.site()), []
    top = running.site.dwellings[""].signals["tank_top_c"].point
    for _ in range(ticks):
        if bench.scheme == "mqtt":  # the message must have arrived
            heard, since_s = running.agent._connections.driver_of["plant"]._heard, time.monotonic()
            bench.server.call(lambda: bench.server.wire._shown.clear())
            wait_for(lambda heard=heard, since_s=since_s: top not in heard or heard[top].at_s > since_s, "the message")
        entry = running.step()
        wait_for(lambda entry=entry: bench.charge == entry.commands["charge"], "the command")
        made.append((json.dumps(entry.readings), entry.commands["charge"], entry.source))
        bench.server.call(bench.rig.step)
    running.stop()
    return made


@pytest.fixture(scope="module")
def over_modbus(tmp_path_factory):
    bench = Bench("tcp", tmp_path_factory.mktemp("modbus"))
    with bench.stack:
        made = decisions(bench)
        bench.end()
    assert {(charge, source) for _, charge, source in made} >= {(1, "policy"), (2, "policy")}
    return made


@pytest.mark.parametrize("bench", SCHEMES[1:], indirect=True)
def test_a_tank_makes_the_same_decisions_as_over_modbus(bench, over_modbus):
    assert decisions(bench) == over_modbus
