"""`home-energy` over Modbus: the nights on which clocks change, a loss of prices, and Home Assistant on Mosquitto."""

import json
import re
import socket
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge_agent.drivers.logins import BrokerLogin
from edge_agent.storage.decisions import DecisionLog
from edge_agent.storage.status import read_status
from hil_tests.needs import need
from hil_tests.wired.processes import Processes, wait_for
from hil_tests.wired.rig import Rig
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.clock import Clock, SteppedClock
from stoker.plants.home.homes import Homes
from stoker.plants.home.households import households
from stoker.plants.home.world import made_up
from stoker.tasks.home.task import HomeEnergy
from stoker.wire.link import Link

BRUSSELS = ZoneInfo("Europe/Brussels")


def full_home(start):
    """One with every device, and a car to charge on its first night."""
    for seed in range(101, 200):
        random = np.random.default_rng(seed)
        plant = Homes(
            households(1, made_up(start.timetuple().tm_yday + np.arange(4)[None], random), random), start=start
        )
        home = plant.home
        if home.heat_pump_max_kw[0] and home.battery_kwh[0] and home.window.any() and home.arrival_kwh[0, :96].any():
            return plant
    raise AssertionError("no such home")


@pytest.fixture
def stack(local):
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("saturday", [(2029, 3, 24), (2029, 10, 27)], ids=["spring", "autumn"])
def test_clocks_change_and_then_prices_run_out(stack, tmp_path, saturday):
    start = datetime(*saturday, tzinfo=BRUSSELS)
    rig, known = Rig(HomeEnergy, full_home(start), keep_history=True), 150
    times = [(start.astimezone(UTC) + timedelta(minutes=15 * step)).astimezone(BRUSSELS) for step in range(known + 1)]
    prices = (1000 * rig.plant.home.price[0, :known] + np.arange(known) / 100).round(2)
    rows = [f'"{times[i]:%d.%m.%Y %H:%M} - {times[i + 1]:%d.%m.%Y %H:%M}","{price}"' for i, price in enumerate(prices)]
    (tmp_path / "prices.csv").write_text("\n".join(['"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]"', *rows]))
    (tmp_path / "clock").write_bytes(bytes(8))
    clock = SteppedClock(tmp_path / "clock", 1e5)
    clock.set(start.timestamp())
    server = stack.enter_context(PlantServer(rig, clock, "tcp://127.0.0.1:0", last_step=240))
    server.patience_s = 60  # no tick may be missed, however slow the machine
    server.begin()
    settings = {"timezone": "Europe/Brussels", "prices": {"file": "prices.csv"}, "timeout_s": 30}
    (site := tmp_path / "site.toml").write_text(site_text(HomeEnergy, server.address, **settings))
    agent = stack.enter_context(Processes(tmp_path)).start
    assert agent("agent", "agent", "run", site, "--lockstep", tmp_path / "clock", "--ticks", 240).wait(120) == 0

    entries = list(DecisionLog(tmp_path / "state", 32))
    assert [entry.feeds["prices"][0] for entry in entries[:known]] == pytest.approx(prices / 1000)
    assert {entry.source for entry in entries[:known]} <= {"policy", "safety"}
    assert all(entry.source == "fallback" and "no prices" in entry.reason for entry in entries[known:])
    assert len({entry.time[-6:] for entry in entries}) == 2 and len(entries) == 240
    assert rig.plant.unsafe_commands == 0 and all(sample.external[0] for sample in rig.history[:239])


def test_home_assistant_discovers_the_agent_and_can_only_take_control_away(stack, tmp_path):
    need("mosquitto")
    processes, heard = stack.enter_context(Processes(tmp_path)), {}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    processes.start("broker", "mosquitto", "-c", tmp_path / "broker.conf")
    assistant = Link([("127.0.0.1", port)], BrokerLogin("assistant"), heard.__setitem__)
    assistant.subscribe(["#"])
    assistant.start()
    stack.callback(assistant.close)
    rig, epoch = (
        Rig(HomeEnergy, full_home(datetime(2029, 1, 1, tzinfo=UTC)), keep_history=True),
        (time.time(), 1861920000),
    )
    server = stack.enter_context(PlantServer(rig, Clock(4000, epoch), "tcp://127.0.0.1:0"))
    server.begin()

    def start(mode):
        tables = {
            "local_broker": {"host": "127.0.0.1", "port": port},
            "home_assistant": {"name": "Our #1 home/{{ x }}"},
        }
        (tmp_path / "site.toml").write_text(
            site_text(HomeEnergy, server.address, mode=mode, prices={"topic": "p"}, **tables)
        )
        heard.clear()
        processes.start("agent", "agent", "run", tmp_path / "site.toml", "--speed", 4000, "--epoch", *epoch)
        wait_for(lambda: b"online" in list(heard.values()), "the announcement")
        return {topic: json.loads(data) for topic, data in dict(heard).items() if topic.endswith("/config")}

    def shows(**wanted):
        return wait_for(
            lambda: wanted.items() <= (s := json.loads(heard.get(switch["state_topic"], "{}"))).items() and s,
            str(wanted),
        )

    wait_for(lambda: assistant.connected, "the broker")
    configs = start("active")
    (switch,) = [config for topic, config in configs.items() if "/select/" in topic]
    state = shows(mode="active", source="fallback", alarm="ON", control="Stoker")
    for topic, config in configs.items():
        assert re.fullmatch(r"homeassistant/(sensor|binary_sensor|select)/[\w-]+/[\w-]+/config", topic, re.ASCII)
        assert re.fullmatch(r"{{ value_json\['(\w+)'\] }}", config["value_template"])[1] in state
    assert len({config["unique_id"] for config in configs.values()}) == len(configs) > 20
    prices = [{"start": datetime.fromtimestamp(epoch[1] + 3600 * h, UTC).isoformat(), "value": 0.1} for h in range(999)]
    assistant.publish("p", json.dumps(prices).encode(), retain=True)
    assistant.publish("p", b"[{]")
    shows(source="policy", alarm="OFF")

    assistant.publish(switch["command_topic"], b"shadow")
    shows(mode="shadow", control="the plant: Home Assistant's switch")
    wait_for(lambda: not rig.history[-1].external[0] and (tmp_path / "state/switch.1").exists(), "the plant's control")
    processes.kill("agent")
    wait_for(lambda: heard[switch["availability_topic"]] == b"offline", "the will")
    start("active")
    shows(mode="shadow")
    assistant.publish(switch["command_topic"], b"active")
    wait_for(lambda: rig.history[-1].external[0], "Stoker's control")

    processes.stop("agent")
    wait_for(lambda: heard[switch["availability_topic"]] == b"offline", "the farewell")
    writes = rig.units[0].writes
    assert [config["options"] for config in start("shadow").values() if "options" in config] == [["shadow"]]
    assistant.publish(switch["command_topic"], b"active")
    ticks = wait_for(lambda: read_status(tmp_path / "state"), "a status")["counters"]["ticks"]
    wait_for(lambda: read_status(tmp_path / "state")["counters"]["ticks"] > ticks + 6, "more ticks")
    assert shows(mode="shadow") and rig.units[0].writes == writes
