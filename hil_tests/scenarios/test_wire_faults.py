import pytest
import tomli_w

from edge_agent.drivers.driver import DriverError
from edge_agent.drivers.examples import NO_SENSOR, usual_points
from edge_agent.drivers.modbus.driver import Modbus
from edge_agent.drivers.modbus.settings import ModbusDevice, Place
from hil_tests.needs import need
from hil_tests.scenarios.bench import TIMEOUT_S
from hil_tests.wired.processes import Processes, wait_for
from hil_tests.wired.proxy import Proxy
from hil_tests.wired.rig import REQUEST, TAKEN, VALVE, Rig
from hil_tests.wired.server import PlantServer
from stoker.clock import Clock
from stoker.plants import make_plant
from stoker.tasks.tank.task import HotWaterTank


def test_silence_lets_the_plant_take_over_until_the_device_answers(wired):
    wired.faults.silent = True
    wired.until_source("fallback", "missing")
    wired.until_controlled(False)
    wired.until_alarm("device_silent")
    wired.faults.silent = False
    wired.until_controlled()
    wired.until_source("policy")


@pytest.mark.parametrize("wire", ["tcp", "rtu", "rtu+tcp"])
def test_a_late_reply_is_never_taken_for_a_later_request(open_bench, wire):
    bench = open_bench(wire)
    bench.faults.forced[2] = 351
    bench.start()

    def until_read(marker):
        """The agent can have control, and hear the device, in a tick whose readings timed out."""
        bench.until(
            lambda: bench.target.status()["entries"][0].get("readings", {}).get("supply_c") == marker / 10, "the supply"
        )

    until_read(351)
    for marker in (352, 353):
        bench.faults.delay_s = 1.4 * TIMEOUT_S
        bench.until_alarm("device_silent")
        bench.faults.delay_s, bench.faults.forced[2] = 0, marker
        bench.until_alarm("device_silent", False)
        until_read(marker)
        bench.until_controlled()
    bench.target.end()
    supplies = [entry["readings"]["supply_c"] for entry in bench.target.decisions()]
    seen = [value for value in supplies if value is not None]
    assert seen == sorted(seen) and set(seen) == {35.1, 35.2, 35.3} and None in supplies


def test_modbus_exceptions_give_the_fallback(wired):
    wired.faults.exception = True
    wired.until_source("fallback")
    wired.until_alarm("output_failed")
    wired.faults.exception = False
    wired.until_source("policy")
    wired.until_controlled()


def test_absent_and_stuck_sensors_give_the_fallback(wired):
    for word, reason in ((NO_SENSOR % 65_536, "tank_top_c is missing"), (1920, "tank_top_c is implausible")):
        wired.faults.forced[0] = word
        wired.until_source("fallback", reason)
    wired.faults.forced[0] = 560
    wired.until_source("fallback", "tank_top_c is frozen")
    del wired.faults.forced[0]
    wired.until_source("policy")


def test_a_rebooted_device_is_written_again_and_otherwise_only_on_change(wired):
    wired.server.call(lambda: wired.rig.reboot(wired.unit))
    wired.until_controlled()
    writes, first = wired.unit.writes, wired.rig.steps
    wired.run_for(30)
    wired.target.end("KILL")
    assert wired.unit.writes - writes < (wired.rig.steps - first) / 2


def test_a_write_that_is_acknowledged_and_dropped_is_noticed(bench):
    bench.faults.drops_writes = True
    bench.start(wait=False)
    assert not bench.until_alarm("output_failed")["entries"][0]["written"]
    bench.faults.drops_writes = False
    bench.until_controlled()


def test_a_slow_and_lossy_link(local, bench):
    with Proxy(int(bench.address.rpartition(":")[2]), delay_s=0.004, break_share=0.03) as proxy:
        bench.address = f"tcp://127.0.0.1:{proxy.port}"
        bench.write_site()
        bench.start()
        bench.until(lambda: proxy.breaks >= 10, "ten broken connections")
        bench.until_source("policy")
        bench.until_controlled()
        assert bench.target.running


def test_one_agent_runs_several_dwellings_by_valves_and_a_shared_heat_request(open_bench):
    bench = open_bench(dwellings=3)

    def coil(device, register, **keys):
        return {"device": device, "table": "coil", "register": register, "release": 0} | keys

    request = coil("unit1", REQUEST, part="heat_request", min_on_s=900, min_off_s=900)
    site = {"task": "hot-water-tank", "mode": "active", "timezone": "UTC", "watchdog": "none"}
    site |= {"commands": {"charge": request}, "devices": {}, "dwellings": {}}
    for unit in (1, 2, 3):
        name = f"unit{unit}"
        outputs = [coil(name, VALVE, part="valve"), coil(name, TAKEN, map=[1, 1, 1, 1])]
        site["devices"][name] = {"address": bench.address, "unit": unit}
        signals = {signal: keys | {"device": name} for signal, keys in usual_points(HotWaterTank)[0].items()}
        site["dwellings"][name] = {"signals": signals, "commands": {"charge": outputs}}
    bench.write_site(tomli_w.dumps(site))
    bench.start()
    bench.until(
        lambda: any(sample.external.all() and (sample.commands == 3).any() for sample in list(bench.rig.history)),
        "a charge",
    )
    bench.until(lambda: not bench.unit.coils[REQUEST], "the request's end")
    bench.until(lambda: bench.target.status()["counters"], "a status")
    assert len(bench.target.status()["entries"]) == 3
    bench.target.end()
    assert not any(on for unit in bench.rig.units for on in unit.coils)


def test_a_serial_adapter_that_comes_back_as_a_new_terminal_is_opened_again(local, tmp_path):
    need("socat")
    ends, place = (tmp_path / "plant.pty", tmp_path / "by-id"), Place("tank", "input", 4, 1)
    bus = Modbus({"tank": ModbusDevice(address=f"rtu://{ends[1]}", timeout_s=TIMEOUT_S)}, 300)
    for _ in range(2):
        with Processes(tmp_path) as processes:
            processes.start("socat", "socat", *(f"pty,raw,echo=0,link={end}" for end in ends))
            wait_for(lambda: all(end.exists() for end in ends), "socat's terminals")
            with PlantServer(Rig(HotWaterTank, make_plant(HotWaterTank, 1, 101)), Clock(), f"rtu://{ends[0]}"):
                wait_for(lambda: bus.read_words([place])[place] == [2], "the number of occupants")
        assert isinstance(bus.read_words([place])[place], DriverError)
