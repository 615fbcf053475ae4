"""Modbus devices with the habits that users report, through `check` and the real agent."""

import json
import threading
import time

import pytest

from edge_agent.agent import Agent
from edge_agent.commands import check
from edge_agent.commands.output_test import drive_each
from edge_agent.drivers.connections import Connections
from edge_agent.drivers.modbus.settings import InputRegister, ModbusDevice
from edge_agent.site_reader import load_site
from hil_tests.wired.processes import wait_for
from stoker.clock import Clock
from tests.agent.quirks import Device
from tests.agent.stepped import TUESDAY_S, Running

SITE = """
task = "hot-water-tank"
mode = "active"
timezone = "UTC"
watchdog = {watchdog}
[devices.d]
address = "{address}"
timeout_s = 0.4
{keys}
[signals]
tank_top_c = {{ device = "d", table = "input", register = 10, scale = 0.1 }}
tank_lower_c = {{ device = "d", table = "input", register = 20, scale = 0.1 }}
supply_c = {{ device = "d", table = "input", register = 30, scale = 0.1 }}
occupants = {{ value = 2 }}
[commands]
charge = {{ device = "d", table = "holding", register = 100, release = 9{output} }}
"""
READINGS = {"tank_top_c": 35.2, "tank_lower_c": 30.1, "supply_c": 65.5, "occupants": 2}


@pytest.fixture
def tank(tmp_path):
    devices = []

    def tank(serial=False, keys="", output="", watchdog='"none"', **habits):
        wire = {"pty": str(tmp_path / "tty"), "framing": "rtu"} if serial else {"port": 0}
        devices.append(device := Device(inputs={10: 352, 20: 301, 30: 655}, holding={100: 9, 200: 0}, **wire | habits))
        address = f"rtu://{tmp_path}/tty" if serial else f"tcp://127.0.0.1:{device.port}"
        (tmp_path / "site.toml").write_text(SITE.format(address=address, keys=keys, output=output, watchdog=watchdog))
        return device, load_site(tmp_path / "site.toml")

    yield tank
    for device in devices:
        device.stop()


def ticks(site, count, pause_s=0.0):
    running = Running(site)
    for _ in range(count):
        running.tick()
        time.sleep(pause_s)
    return running.stop(), running.status()


@pytest.mark.parametrize(
    "habits",
    [
        {"lost": (1, 7)},
        {"lost": (2,), "serial": True},
        {"busy_every": 3},
        {"idle_forget_s": 0.1},
        {"apply_after_s": 0.5},
        {"tid_zero": True},
        {"reply_unit": 0},
        {"reply_unit": 0, "serial": True},
        {"noise": "00", "serial": True},
        {"trail": "00", "serial": True},
        {"echo": True, "serial": True},
        {"split_s": 0.05, "serial": True},
        {"connect_quiet_s": 0.3, "wedge": True, "keys": "connect_delay_s = 0.5"},
        {"gap_s": 0.05, "serial": True, "keys": "request_gap_s = 0.1"},
    ],
    ids=str,
)
def test_it_is_read_and_driven_in_every_tick_and_handed_back_once(tank, habits):
    device, site = tank(**habits)
    rows, status = ticks(site, 2, pause_s=0.2)
    assert [{name: float(row[name]) for name in READINGS} for row in rows] == [READINGS] * 2
    assert [(row["source"], row["written"]) for row in rows] == [("policy", "1")] * 2 and not status["alarms"]
    assert device.holding[100] == 9 and device.writes.count((100, 9)) == 1


@pytest.mark.parametrize("serial", [False, True])
def test_a_slow_register_costs_only_its_own_reading(tank, serial):
    (row,), _ = ticks(tank(serial, late_s={"10": 0.55})[1], 1)
    assert [row[name] for name in (*READINGS, "source", "written")][1:] == ["30.1", "65.5", "2.0", "fallback", "1"]
    assert row["tank_top_c"] in ("", "35.2")  # a late reply to the same request is as good as any


@pytest.mark.parametrize("late_s", [0.5, 0.9, 1.0, 1.7])
def test_a_late_reply_on_a_serial_line_is_never_taken_for_another_registers(tank, late_s):
    (row,), _ = ticks(tank(True, late_s=dict.fromkeys(("10", "20", "30", "100"), late_s))[1], 1)
    assert all(row[name] in ("", str(value)) for name, value in list(READINGS.items())[:3])


@pytest.mark.parametrize(
    ("habits", "advice"),
    [
        ({"connect_quiet_s": 1.0, "wedge": True}, "set connect_delay_s = 2.0 in [devices.d]"),
        ({"gap_s": 0.1, "serial": True}, "set request_gap_s = 0.25 in [devices.d]"),
        ({"late_s": {"10": 0.6}}, "set timeout_s = 1.2"),
        ({"framing": "rtu", "noise": "ffff", "reply_unit": 7, "serial": True}, "a reply came and was not understood"),
    ],
)
def test_check_names_the_key_to_set(tank, habits, advice):
    assert advice in " ".join(check.report(tank(**habits)[1])["faults"])


def test_scale_registers_wide_values_and_bits():
    inputs = {0: 1234, 1: 0xFFFF, 2: 0, 3: 4200, 4: 2, 9: 0x8000, 30: 2}
    device = Device(port=0, inputs=inputs)
    connections = Connections({"d": ModbusDevice(address=f"tcp://127.0.0.1:{device.port}")}, 300)

    def read(**keys):
        point = InputRegister(device="d", table="input", **keys)
        return connections.read([point])[point]

    assert read(register=0, type="int16", scale=0.001, scale_register=1).value == 0.1234 and device.asked == 1
    assert read(register=3, scale_register=30).value == 420_000  # across a gap that the device refuses
    assert "no power of ten" in read(register=0, scale_register=9).fault
    assert read(register=1, type="int64").raw == -(2**48) + (4200 << 16) + 2
    assert [read(register=4, bit=bit).value for bit in range(3)] == [0, 1, 0]
    device.stop()


class JumpingClock(Clock):
    """Its time passes only in waits, and they end at once."""

    now_s = TUESDAY_S

    def time(self):
        return self.now_s

    monotonic = time

    def wait_until(self, monotonic_s, stop):
        self.now_s = max(self.now_s, monotonic_s)
        return stop.is_set()


def test_set_points_and_the_heartbeat_are_kept_alive_between_ticks_until_the_agent_hangs(tank):
    heartbeat = '{ device = "d", table = "holding", register = 200, refresh_s = 50 }'
    device, site = tank(output=", refresh_s = 25", watchdog=heartbeat)
    agent, stop, hung, counts = Agent(site, JumpingClock()), threading.Event(), threading.Event(), []
    tick = agent.tick

    def hang_in_the_third(each):
        counts.append([sum(write[0] == register for write in device.writes) for register in (100, 200)])
        if len(counts) == 3:
            before = len(device.writes)
            agent._clock.now_s += 150
            time.sleep(1)
            if len(device.writes) == before:
                hung.set()
        tick(each)

    agent.tick = hang_in_the_third
    agent.run(stop, most_ticks=3)
    refreshes, beats = (counts[2][index] - counts[1][index] for index in (0, 1))
    assert (refreshes, beats) == (12, 6) and hung.is_set()


@pytest.mark.parametrize(("failing", "writes"), [("other", [100, 200]), ("d", [])])
def test_a_failed_output_ends_the_keep_alive_only_on_its_own_device(tank, failing, writes):
    heartbeat = '{ device = "d", table = "holding", register = 200, refresh_s = 25 }'
    device, site = tank(output=", refresh_s = 25", watchdog=heartbeat)
    text = site.path.read_text().replace("charge = {", "charge = [{").rstrip()
    text += f', {{ device = "{failing}", table = "holding", register = 7, release = 9 }}]\n'
    site.path.write_text(f'{text}[devices.other]\naddress = "{site.devices["d"].address}"\nunit = 2\n')
    running = Running(load_site(site.path))
    running.tick()
    device.writes.clear()
    assert running.agent._role.next_refresh_s() == 25
    running.agent._role.refresh(25)
    assert [write[0] for write in device.writes] == writes
    running.stop()


def test_an_output_under_test_is_kept_alive_too(tank):
    heartbeat = '{ device = "d", table = "holding", register = 200 }'
    device, site = tank(output=", refresh_s = 0.05", watchdog=heartbeat)

    def hold(least_s):
        wait_for(lambda: device.writes.count((100, 2)) > 2 and (200, 4) in device.writes, "refreshes and beats")

    assert drive_each(site, None, 2, lambda _: True, hold) == {"charge": "ok"}
    assert device.writes[-1] == (100, 9)


def test_a_lost_secret_does_not_keep_other_devices_from_being_released(tank, run):
    device, site = tank()
    device.holding[100] = 2
    text = site.path.read_text().replace("charge = {", "charge = [{").rstrip()
    text += ', { device = "ha", entity = "number.charge", release = 9 }]\n'
    site.path.write_text(f'{text}[devices.ha]\naddress = "homeassistant://127.0.0.1:1"\ntoken_file = "lost"\n')
    assert "devices.ha.token_file" in run("agent", "release", site.path, status=1).stdout
    assert device.holding[100] == 9


def test_a_write_that_has_not_shown_yet_is_handed_back_too(tank):
    device, site = tank()
    answer = device.answer
    device.answer = lambda pdu: (answer(pdu), device.holding.update({100: 9}))[0]  # it goes on showing the release
    ticks(site, 1)
    assert device.writes[0] != (100, 9) and device.writes[-1] == (100, 9)


def test_a_heartbeat_that_is_refused_is_logged_once(tank, caplog):
    ticks(tank(watchdog='{ device = "d", table = "holding", register = 7 }')[1], 2)
    assert caplog.text.count("watchdog d holding 7: Modbus exception 2") == 1


def test_check_lists_nothing_for_modbus_and_says_why(run, tank):
    _, site = tank()
    assert "no list of points" in run("agent", "check", site.path, "--list", "d", status=2).stderr
    assert json.loads(run("agent", "check", site.path, "--json").stdout)["signals"] == READINGS
