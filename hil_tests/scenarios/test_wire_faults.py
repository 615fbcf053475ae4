import pytest

from hil_tests.scenarios.bench import TIMEOUT_S
from hil_tests.wired.proxy import Proxy
from hil_tests.wired.rig import NO_SENSOR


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
    for marker in (352, 353):
        bench.faults.delay_s = 1.4 * TIMEOUT_S
        bench.until_alarm("device_silent")
        bench.faults.delay_s, bench.faults.forced[2] = 0, marker
        bench.until_alarm("device_silent", False)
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
    bench.until_alarm("output_failed")
    assert not bench.target.status()["entries"][0]["written"]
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
