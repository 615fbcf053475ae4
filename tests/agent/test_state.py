import gc
import os
import socket
import sys
import threading
import time
from collections import Counter

import msgspec
import pytest
import tomli_w

from edge_agent.agent import Agent
from edge_agent.site_reader import load_site
from edge_agent.storage.ab_store import ABStore
from edge_agent.storage.decisions import DecisionLog, Entry
from edge_agent.storage.disk_writer import DiskWriter
from edge_agent.ticker import Tick
from hil_tests.wired.processes import wait_for
from stoker.clock import Clock

MONDAY_S = 1_861_916_400  # 00:00 in Brussels


def entry(number):
    return Entry(str(number), "", {"tank_top_c": None}, {"charge": 2}, "policy", "why", True, 0)


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: bytes(len(data)), lambda data: data[:-1], lambda data: data[:-1] + b"!"]
)
def test_a_spoiled_copy_gives_the_one_before(tmp_path, spoil):
    store = ABStore(tmp_path / "state", str)
    for value in ("first", "second", "third"):
        store.save(value)
    (tmp_path / "state.1").write_bytes(spoil((tmp_path / "state.1").read_bytes()))
    again = ABStore(tmp_path / "state", str)
    assert again.load() == "second"
    again.save("fourth")  # over the spoiled copy, not the good one
    (tmp_path / "state.1").unlink()
    assert ABStore(tmp_path / "state", str).load() == "second"


def test_the_log_is_bounded_and_survives_a_torn_line(tmp_path):
    log = DecisionLog(tmp_path, 0.1)
    log.append([entry(number) for number in range(5000)])
    with max((tmp_path / "decisions-v1").iterdir()).open("ab") as file:
        file.write(b'{"time": "torn\0\0\0')
    log.append([entry(5000)])
    numbers = [int(each.time) for each in log]
    assert numbers == list(range(numbers[0], 5001)) and len(numbers) > 500
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.jsonl")) <= 100_100


def test_a_disk_that_refuses_writes_is_reported_and_used_again_when_it_mends(tmp_path):
    (tmp_path / "state").write_text("a file where the folder should be")
    writer = DiskWriter(tmp_path / "state", Clock(1e6), DecisionLog(tmp_path / "state", 1))
    writer.start()
    writer.write("value", ABStore(tmp_path / "state/value", int).save, 7)
    wait_for(lambda: writer.trouble, "the failure")
    (tmp_path / "state").unlink()
    wait_for(lambda: not writer.trouble, "the recovery")
    writer.close()
    assert ABStore(tmp_path / "state/value", int).load() == 7


def test_disinfection_habits_and_budgets_are_remembered_over_a_restart(site, device):
    loaded = site("release = 9", "release = 9, writes_per_day = 50")
    device.inputs |= {0: 630, 1: 630}

    def live(first_tick, ticks):
        agent = Agent(loaded, Clock())
        agent._writer.start()
        for tick in range(first_tick, first_tick + ticks):
            device.inputs[0] ^= 1
            agent.tick(Tick(MONDAY_S + 300 * tick, 300, float("inf")))
            yield device.holding[100]
        agent._finish()
        agent._writer.close()
        live.agent = agent

    assert 3 not in live(0, 10)
    assert list(live(100, 20)).count(3) == 15  # the slot passed while it was off, so it catches up
    assert 3 not in live(200, 20)  # and does not repeat a cycle that it has confirmed
    assert live.agent._role.task.state.habits.visits.sum() > 10
    assert next(iter(live.agent._role._actuators.by_point.values())).state.writes == len(device.writes)
    assert live.agent._role.counters["ticks"] == 50


def test_a_missed_deadline_gives_the_fallback(site):
    agent = Agent(site(), Clock())
    agent.tick(Tick(MONDAY_S, 0, deadline_s=time.monotonic() - 1))
    assert (agent._writer._entries[0].source, agent._writer._entries[0].reason) == (
        "fallback",
        "the deadline was missed",
    )


def test_a_long_run_leaves_memory_and_disk_flat(site, device):
    """The whole tick and its disk work, with the driver answering from memory. STOKER_SOAK_DAYS=365 runs a year."""
    fifth = int(os.environ.get("STOKER_SOAK_DAYS", 60)) * 288 // 5
    loaded = site('mode = "active"', 'mode = "shadow"\nlog_mb = 1')
    agent, samples = Agent(loaded, Clock(1e6)), []
    driver = agent._connections.driver_of["tank"]
    poll = driver.read_words(point.place for point in agent._points)
    agent._writer._folder.mkdir()
    for tick in range(5 * fifth):
        driver.read_words = lambda places, spans=(), tick=tick: {
            place: [words[0] + tick % 7, *words[1:]] for place, words in poll.items()
        }
        agent.tick(Tick(MONDAY_S + 300 * tick, 300, float("inf")))
        if tick % fifth == fifth - 1 or tick % 2016 == 0:
            for name in list(agent._writer._jobs):
                agent._writer._do(name, agent._writer._jobs.pop(name))
        if tick % fifth == fifth - 1:
            gc.collect()
            samples.append(
                (sys.getallocatedblocks(), sum(f.stat().st_size for f in loaded.state_dir.rglob("*") if f.is_file()))
            )
    blocks, disk = zip(*samples, strict=True)
    assert max(blocks) - blocks[0] < 1000 and 0.8e6 < min(disk) <= max(disk) < 1.05e6


def test_systemd_hears_of_readiness_and_of_each_completed_tick_only(site, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0stoker-test-{os.getpid()}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@stoker-test-{os.getpid()}")
        agent = Agent(site(), Clock(6000))
        ticks = iter([agent.tick, agent.tick, agent.tick, lambda tick: 1 / 0])
        agent.tick = lambda tick: next(ticks)(tick)
        with pytest.raises(ZeroDivisionError):
            agent.run(threading.Event())
        systemd.setblocking(False)
        heard = [systemd.recv(200).decode() for _ in range(4)]
    assert heard == ["READY=1\nWATCHDOG_USEC=60000000\nWATCHDOG=1", "WATCHDOG=1", "WATCHDOG=1", "STOPPING=1"]


def test_a_crash_in_a_tick_hands_control_back(site, device):
    agent = Agent(site(), Clock(epoch=(time.time(), MONDAY_S)))  # the command depends on the time of day
    agent._record = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        agent.run(threading.Event())
    assert device.writes == [(100, [2]), (100, [9])]


def test_time_under_an_override_counts_against_neither_requests_nor_disinfection(site, device):
    agent = Agent(site(), Clock())
    device.inputs |= {0: 300, 1: 200}
    for tick in range(100):  # over the disinfection's slot
        device.inputs[0] ^= 1
        agent._writer.overridden = tick < 99
        agent.tick(Tick(MONDAY_S + 300 * tick, 300, float("inf")))
    assert (agent._alarms, device.holding[100]) == ([], 3)


def test_a_constant_is_never_frozen_and_an_unreadable_switch_stays_on_over_a_restart(site, device):
    supply = '{ device = "tank", table = "holding", register = 10, type = "float32", word_order = "little" }'
    switch = 'override = { device = "tank", table = "input", register = 3, missing = [0xFFFF] }\nmode'
    loaded = site(supply, "{ value = 60 }", "mode", switch)
    agent = Agent(loaded, Clock())
    agent._writer.start()
    for tick in range(300):
        device.inputs |= {0: 520 + tick % 2, 1: 400 + tick % 2}
        agent.tick(Tick(MONDAY_S + 300 * tick, 300, float("inf")))
    agent._writer.close()
    assert agent._role.counters["fallback"] == 0
    device.inputs[3] = 0xFFFF
    Agent(loaded, Clock()).tick(Tick(MONDAY_S, 0, float("inf")))
    assert not device.writes


def test_a_write_budget_outlasts_a_power_cut_between_two_saves_of_the_whole_state(site, device):
    loaded = site("release = 9", "release = 9, writes_per_day = 50")
    agent = Agent(loaded, Clock())
    for tick, top in enumerate((600, 300)):  # the second is cold, and so brings a second write
        device.inputs |= {0: top, 1: top}
        agent.tick(Tick(MONDAY_S + 300 * tick, 300, float("inf")))
        assert ("state" in agent._writer._jobs) == (tick == 0)
        for name in list(agent._writer._jobs):
            agent._writer._do(name, agent._writer._jobs.pop(name))
    (actuator,) = Agent(loaded, Clock())._role._actuators.by_point.values()
    assert actuator.state.writes == len(device.writes) == 2


def test_a_site_of_256_dwellings_logs_for_weeks_and_spares_the_card(tmp_path):
    signals = {"tank_top_c": 52.3, "tank_lower_c": 41.7, "supply_c": 63.1, "drawn_l": 1.5, "occupants": 2}
    wiring = {"signals": {name: {"value": value} for name, value in signals.items()}}
    values = {"task": "hot-water-tank", "dwellings": {f"flat-{number}": wiring for number in range(256)}}
    (tmp_path / "site.toml").write_text(tomli_w.dumps(values))
    loaded, written = load_site(tmp_path / "site.toml"), Counter()
    agent, ticks = Agent(loaded, Clock()), 144
    for tick in range(ticks + 1):
        agent.tick(Tick(MONDAY_S + 300 * tick, 300, float("inf")))
        written["log"] += len(msgspec.json.encode(list(agent._writer._entries)))
        agent._writer._entries.clear()
        if (job := agent._writer._jobs.pop("state", None)) and tick:
            written["state"] += len(msgspec.msgpack.encode(job.args))
    assert 3e6 < written["state"] * 288 / ticks < 6e6
    assert loaded.log_mb * 1e6 * 7 / 8 / (written["log"] * 288 / ticks) > 28
