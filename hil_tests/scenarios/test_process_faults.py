import random
import time
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from edge_agent.drivers.examples import COMMANDS
from hil_tests.needs import need

BRUSSELS = ZoneInfo("Europe/Brussels")
SATURDAY_NIGHT = datetime(2029, 3, 24, 23, tzinfo=BRUSSELS)  # before the clocks go forward


def test_shadow_mode_writes_nothing_even_on_exit(bench):
    bench.write_site(mode="shadow")
    bench.start(wait=False)
    bench.until_source("policy")
    assert bench.target.end() == 0
    bench.target.agent("release", "site.toml")
    assert (bench.unit.writes, bench.unit.beat_step) == (0, None)


def test_control_is_handed_back_on_exit_and_after_a_crash(wired):
    assert wired.target.end() == 0
    assert wired.unit.holding[COMMANDS] == 9
    wired.start()
    wired.target.end("KILL")
    wired.until_controlled(False)  # the heartbeat has stopped
    assert wired.unit.holding[COMMANDS] != 9
    wired.target.agent("release", "site.toml")
    assert wired.unit.holding[COMMANDS] == 9


def test_a_manual_override_by_command_or_switch(bench):
    bench.write_site(override={"device": "plant", "table": "discrete", "register": 0})
    bench.start()
    for switch in (
        lambda on: bench.target.agent("override", "site.toml", "on" if on else "off"),
        lambda on: setattr(bench.unit, "manual", on),
    ):
        switch(True)
        bench.until(lambda: bench.unit.holding[COMMANDS] == 9, "the release value")
        # Until it has read that value back, the agent would take another for a dropped write.
        bench.until(
            lambda: "manual_override" in (alarms := bench.target.status()["alarms"]) and "output_failed" not in alarms,
            "the hand-back",
        )
        bench.unit.holding[COMMANDS] = 0  # someone takes over by hand, and the agent does not fight them
        bench.run_for(10)
        assert bench.unit.holding[COMMANDS] == 0
        switch(False)
        bench.until_alarm("manual_override", False)
        bench.until(lambda: bench.unit.holding[COMMANDS] in (1, 2), "a command")


def test_a_stall_skips_ticks_and_runs_no_burst(bench):
    bench.start()
    bench.target.signal("STOP")
    stopped_s = bench.clock.time()
    bench.run_for(20)
    bench.until(lambda: bench.clock.time() > stopped_s + 20 * 300, "twenty periods")  # the plant may have been behind
    bench.target.signal("CONT")

    def has_ticked_since():
        """Control may come back with the rest of the tick that was stopped, before the next one has run."""
        time_text = bench.target.status()["entries"][0].get("time")
        return time_text and datetime.fromisoformat(time_text).timestamp() > stopped_s + 18 * 300

    bench.until(has_ticked_since, "a tick after the stall")
    bench.until_controlled()
    bench.target.end()
    times = [datetime.fromisoformat(entry["time"]).timestamp() for entry in bench.target.decisions()]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert min(gaps) >= 280 and max(gaps) >= 18 * 300
    assert bench.target.status()["counters"]["missed_ticks"] >= 18


def test_kills_at_random_instants_never_leave_it_unable_to_start(bench, kills):
    chance = random.Random(0)
    for _ in range(kills):
        bench.start(wait=chance.random() < 0.8)
        time.sleep(chance.uniform(0, 0.7))  # files are written every half second
        assert bench.target.running
        bench.target.end("KILL")
        bench.server.call(lambda: bench.rig.reboot(bench.unit))
    bench.start()
    bench.target.end()
    assert bench.target.status()["counters"]["starts"] > 1
    assert "is not used" not in bench.target.log.read_text()


@pytest.mark.parametrize(
    ("spoiled", "starts"), [("state/control.0 state/status.json", 2), ("$(find state -type f)", 1)]
)
def test_corrupt_state(bench, spoiled, starts):
    bench.start()
    bench.until(lambda: "control.0" in bench.target.run("ls state"), "the second copy")
    bench.target.end("KILL")
    bench.target.run(f"for file in {spoiled}; do head -c 4096 /dev/zero > $file; done")
    bench.server.call(lambda: bench.rig.reboot(bench.unit))
    bench.start()
    bench.until_source("policy")
    assert bench.target.status()["counters"]["starts"] == starts


def test_a_full_disk_does_not_stop_control(bench):
    bench.start(prefix="""sh -c 'ulimit -f 1 && exec "$@" 2>/dev/null >/dev/null' sh""")  # no file may pass 512 bytes
    bench.run_for(30)
    bench.until_controlled()
    assert "control." not in bench.target.run("ls state")
    assert bench.target.end() == 0 and bench.unit.holding[COMMANDS] == 9


def test_daylight_saving_keeps_the_period_and_the_local_schedule(bench):
    bench.write_site(timezone="Europe/Brussels")
    bench.target.run("""printf '[limits.disinfection]\\nday = "sunday"\\nat = "06:00"\\n' >> site.toml""")
    began_s = time.monotonic()
    bench.target.agent("status", "site.toml")  # to see how long the agent takes to load on this machine
    bench.start(epoch=(time.time() + 3 * (time.monotonic() - began_s), SATURDAY_NIGHT.timestamp()))
    bench.until_source("safety", "disinfection")
    bench.target.end()
    entries = bench.target.decisions()
    times = [datetime.fromisoformat(entry["time"]) for entry in entries]
    first = next(index for index, entry in enumerate(entries) if entry["commands"]["charge"] == 3)
    # A tick whose readings timed out may not start the cycle.
    before = [times[index] for index in range(first) if entries[index]["readings"]["tank_top_c"] is not None]
    assert before[-1] < datetime(2029, 3, 25, 6, tzinfo=BRUSSELS) <= times[first]
    assert all((later - earlier).total_seconds() >= 280 for earlier, later in pairwise(times))


def test_clock_jumps_neither_stop_nor_rush_the_loop(bench):
    library = bench.target.run("ls /usr/lib/*/faketime/libfaketimeMT.so.1 2>/dev/null || true").strip()
    if not library:
        need("faketime")
        pytest.skip("faketime is not installed where the agent runs")
    bench.target.run("echo +0 > offset")
    fake = "FAKETIME_TIMESTAMP_FILE=offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1"
    bench.start(prefix=f"env LD_PRELOAD={library} {fake}")
    for offset_s in ("+10000", "-10000"):  # on the fast clock, over a year each way
        year = bench.until(lambda: bench.target.status()["entries"][0].get("time"), "a decision")[:4]
        bench.target.run(f"echo {offset_s} > next && mv next offset")
        bench.until(lambda year=year: bench.target.status()["entries"][0]["time"][:4] != year, "the jump")
        bench.until_controlled()
    bench.target.end()
    counters = bench.target.status()["counters"]
    assert counters["ticks"] + counters["missed_ticks"] < 2 * bench.rig.steps
