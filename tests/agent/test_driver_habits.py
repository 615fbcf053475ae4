"""What is particular to each protocol. `test_drivers.py` has what they share."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from asyncua import ua
from bacpypes3.local.analog import AnalogValueObject

from edge_agent.commands import check
from edge_agent.commands.output_test import drive_each
from edge_agent.drivers.connections import Connections
from edge_agent.drivers.driver import Rejected
from edge_agent.drivers.logins import BrokerLogin
from edge_agent.drivers.settings import Sample
from edge_agent.points.actuators import Actuators
from edge_agent.points.heartbeat import Heartbeat
from edge_agent.points.writing import put
from edge_agent.site_reader import load_site
from hil_tests.needs import need
from hil_tests.wired.processes import Processes, wait_for
from stoker.errors import InputError
from stoker.wire.link import Link
from tests.agent.test_drivers import Bench

SITE = """
task = "hot-water-tank"
[devices.d]
address = "{address}"
timeout_s = 0.5
{device}
[signals]
tank_top_c = {{ device = "d", {top} }}
tank_lower_c = {{ value = 40 }}
supply_c = {{ value = 40 }}
occupants = {{ value = 2 }}
{commands}
"""


@pytest.fixture
def site_with(tmp_path):
    def site_with(address, top, device="", charge=""):
        commands = f'[commands]\ncharge = {{ device = "d", {charge} }}' if charge else ""
        (tmp_path / "site.toml").write_text(SITE.format(address=address, top=top, device=device, commands=commands))
        return load_site(tmp_path / "site.toml")

    return site_with


@pytest.fixture
def broker(tmp_path):
    """It lets in anyone without a name, and the user `stoker` with the password `right`."""
    need("mosquitto")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "stoker", "right"], check=True)
    (tmp_path / "broker.conf").write_text(
        f"user {'root' if os.geteuid() == 0 else 'mosquitto'}\nlistener {port} 127.0.0.1\n"
        f"allow_anonymous true\npassword_file {tmp_path}/users\n"
    )
    with Processes(tmp_path / "logs") as processes:
        processes.start("broker", "mosquitto", "-c", tmp_path / "broker.conf")
        yield port


def listener(port, heard):
    link = Link([("127.0.0.1", port)], BrokerLogin(), heard.__setitem__)
    link.subscribe(["#"])
    link.start()
    wait_for(lambda: link.connected, "the broker")
    return closing(link)


def top_of(site, connections):
    wired = site.dwellings[""].signals["tank_top_c"]
    return wired.sample(connections.read([wired.point]))


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        ("", "52.5"),
        (', key = "params.temperature:100.tC"', '{"params": {"temperature:100": {"tC": 52.5}}}'),
        (', key = "sensors.1", scale = 0.1', '{"sensors": [1, "525"]}'),
        (", states = { hot = 52.5 }", "HOT"),
    ],
)
def test_a_retained_value_counts_only_once_it_is_confirmed(site_with, broker, keys, payload):
    site, heard = site_with(f"mqtt://127.0.0.1:{broker}", f'topic = "tank"{keys}'), {}
    with listener(broker, heard) as link:
        assert link.publish("tank", payload.encode(), retain=True) and wait_for(lambda: heard, "the message")
        with closing(Connections(site.devices, 300)) as connections:
            wait_for(lambda: "retained message of unknown age" in top_of(site, connections).fault, "the retained one")
            link.publish("tank", payload.encode())
            wait_for(lambda: top_of(site, connections).value == 52.5, "the confirmation")
            link.publish("tank", b'{"battery": 90}' if "key" in keys else b"unavailable")
            link.deliver("other", b"", 5)
            assert wait_for(lambda: "key" in keys or top_of(site, connections).fault, "the fault")
            assert ("key" in keys) == (top_of(site, connections).value == 52.5)


@pytest.mark.parametrize(("age_s", "fault"), [(60, ""), (1000, "older than max_age_s"), (-1000, "in the future")])
def test_a_retained_value_with_its_own_time_has_a_known_age(site_with, broker, age_s, fault):
    site = site_with(f"mqtt://127.0.0.1:{broker}", 'topic = "meter", key = "t", time_key = "timestamp"')
    message = {"t": 52.5, "timestamp": datetime.fromtimestamp(time.time() - age_s, UTC).isoformat()}
    with listener(broker, heard := {}) as link:
        assert link.publish("meter", json.dumps(message).encode(), retain=True) and wait_for(lambda: heard, "it")
    found = check.report(site, wait_s=0 if fault else 10)["points"]["tank_top_c"]
    assert found["value"] is None if fault else found["value"] == 52.5


def test_a_command_is_never_retained_and_is_repeated_if_it_cannot_be_read(site_with, broker):
    charge = 'topic = "relay/set", key = "state", part = "valve", states = { ON = 1, OFF = 0 }, release = 0'
    site = site_with(f"mqtt://127.0.0.1:{broker}", 'topic = "tank"', charge=charge)
    (output,) = site.dwellings[""].commands["charge"]
    with listener(broker, heard := {}), closing(Connections(site.devices, 300)) as connections:
        put(connections, output, 1)
        assert wait_for(lambda: heard, "the command") == {"relay/set": b'{"state":"ON"}'}
    with listener(broker, later := {}) as link:
        assert link.deliver("probe", b"", 5) and wait_for(lambda: later, "the probe") == {"probe": b""}
    assert (output.readback, output.refresh_s) == (False, 300)


def test_a_hand_back_is_sent_whatever_an_old_state_message_says(site_with, broker):
    charge = 'topic = "charge/set", state_topic = "charge", release = 9'
    site = site_with(f"mqtt://127.0.0.1:{broker}", 'topic = "tank"', charge=charge)
    point = site.dwellings[""].commands["charge"][0].point
    with listener(broker, heard := {}) as link, closing(Connections(site.devices, 300)) as connections:
        assert link.publish("charge", b"9", retain=True)
        wait_for(lambda: connections.read([point])[point].value == 9, "the retained state")
        Actuators(site.task, site.dwellings, None, connections).hand_back_for_good()
        wait_for(lambda: heard.get("charge/set") == b"9", "the hand-back")


def test_an_output_is_tested_on_a_device_that_reports_each_change_once(site_with, broker):
    charge = 'topic = "charge/set", state_topic = "charge", release = 9'
    site = site_with(f"mqtt://127.0.0.1:{broker}", 'topic = "tank"', charge=charge)
    site.devices["d"] = site.devices["d"].model_copy(update={"timeout_s": 2})
    device = Link([("127.0.0.1", broker)], BrokerLogin(), lambda _, payload: device.publish("charge", payload))
    device.subscribe(["charge/set"])
    device.start()
    with closing(device):
        wait_for(lambda: device.deliver("probe", b"", 5), "the broker")
        assert drive_each(site, None, 2, lambda _: True, lambda _: None) == {"charge": "ok"}


def test_a_wrong_password_is_named(site_with, broker, tmp_path):
    (tmp_path / "password").write_text("wrong\n")
    site = site_with(f"mqtt://127.0.0.1:{broker}", 'topic = "tank"', 'username = "stoker"\npassword_file = "password"')
    wait_for(lambda: "check the username and the password" in check.report(site)["faults"][0], "the refusal")


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("52500\n", ""),
        ("48 03 : crc=5c YES\n48 03 t=52500\n", ""),
        ("48 03 : crc=5c NO\n48 03 t=52500\n", "checksum"),
        ("85000\n", "power fails"),
        ("", "empty"),
        (None, "no reply within 0.5 s|has not ended"),
    ],
)
def test_one_wire_thermometers(site_with, tmp_path, content, fault):
    (file := tmp_path / "28-0000075a/temperature").parent.mkdir()
    os.mkfifo(file) if content is None else file.write_text(content)  # nobody writes to the pipe, so a read hangs
    site = site_with(f"file://{tmp_path}", 'path = "28-0000075a/temperature", scale = 0.001')
    sample = top_of(site, Connections(site.devices, 300))
    assert any(word in sample.fault for word in fault.split("|")) if fault else sample.value == 52.5


def test_broken_thermometers_do_not_silence_the_others(site_with, tmp_path):
    site = site_with(f"file://{tmp_path}", 'path = "a"')
    point = site.dwellings[""].signals["tank_top_c"].point
    for name, content in zip("abcd", ("", "", "", "52"), strict=True):
        (tmp_path / name).write_text(content)
    points = [type(point)(device="d", path=name) for name in "abcd"]
    connections = Connections(site.devices, 300)
    assert connections.read(points)[points[-1]].value == 52 and not connections.silent


def test_check_finds_a_release_code_that_an_entity_would_turn_into_a_command(site_with):
    charge = 'entity = "input_number.charge", release = 9'
    site = site_with("homeassistant://127.0.0.1", 'entity = "sensor.a"', 'token_file = "t"', charge)
    (output,) = site.dwellings[""].commands["charge"]
    faults = [check._held(site, output, Sample(0, raw=0, lowest=0, highest=most))["fault"] for most in (3, 9)]
    assert faults == ["`release` is outside the device's range, which is 0 to 3", ""]


def test_an_opc_ua_boolean_takes_a_heartbeat_and_no_value_that_does_not_fit(tmp_path):
    bench = Bench("opc.tcp", tmp_path)
    node = bench.server.call(lambda: bench.server.wire._server.get_node("ns=2;s=Plant.1.tank_top_c"))
    attributes = bench.server.wire._server.iserver.aspace[node.nodeid].attributes
    attributes[ua.AttributeIds.Value].value = ua.DataValue(ua.Variant(False))
    for level in (ua.AttributeIds.AccessLevel, ua.AttributeIds.UserAccessLevel):
        attributes[level].value = ua.DataValue(ua.Variant(3, ua.VariantType.Byte))  # read and write
    site = bench.site(lambda text: text.replace("Plant.1.charge", "Plant.1.tank_top_c"))
    (output,) = site.dwellings[""].commands["charge"]
    with closing(Connections(site.devices, 300)) as connections:
        with pytest.raises(Rejected, match="9 does not fit the node, whose type is Boolean"):
            put(connections, output, 9)
        heartbeat = Heartbeat(output, connections)
        for shown in (1, 0, 1):
            heartbeat.beat(0, vouch=True)
            assert connections.read([output.point])[output.point].value == shown
    bench.end()


def test_a_bacnet_object_that_could_not_be_relinquished_is_not_written(tmp_path):
    bench = Bench("bacnet", tmp_path)

    def add():
        plain = AnalogValueObject(objectIdentifier=("analog-value", 5), objectName="Plain", presentValue=9.0)
        bench.server.wire._application.add_object(plain)
        return plain

    plain = bench.server.call(add)
    site = bench.site(lambda text: re.sub(r"analog-value,1\d\d", "analog-value,5", text))
    with closing(Connections(site.devices, 300)) as connections, pytest.raises(Rejected, match="no priorities"):
        put(connections, site.dwellings[""].commands["charge"][0], 2)
    assert plain.presentValue == 9
    bench.end()


def test_opc_ua_is_encrypted_and_keeps_to_the_server_that_it_first_met(tmp_path):
    bench = Bench("opc.tcp", tmp_path)
    plain = bench.site(lambda text: text.replace("timeout_s", 'security = "none"\ntimeout_s'))
    assert check.report(plain)["faults"]
    site = bench.site()
    assert not check.report(site)["faults"] and (site.state_dir / "opcua/client-key.pem").stat().st_mode & 0o77 == 0
    bench.end()
    (tmp_path / "server-keys/plant.der").unlink()
    bench.serve()
    assert "certificate is not the one in" in check.report(site)["faults"][0]
    bench.end()


def test_bacnet_relinquishes_only_its_own_priority_and_notices_a_higher_one(tmp_path):
    bench = Bench("bacnet", tmp_path)
    (ours,) = (site := bench.site()).dwellings[""].commands["charge"]
    lower, higher = (ours.model_copy(update={"point": ours.point.model_copy(update={"priority": n})}) for n in (16, 8))
    with closing(Connections(site.devices, 300)) as connections:
        for output, value, charge in ((lower, 2, 2), (ours, 1, 1), (higher, 0, 0)):
            put(connections, output, value)
            assert bench.charge == charge
        assert connections.read([ours.point])[ours.point].fault == "a higher priority overrides it"
        for output in (ours, higher):
            put(connections, output, output.release_value({}))
    assert bench.charge == 2
    bench.end()


@pytest.mark.parametrize(
    ("address", "top", "device", "cause"),
    [
        ("mqtt://user:secret@127.0.0.1", 'topic = "a"', "", "secrets go in files"),
        ("mqtt://127.0.0.1", 'topic = "a/#"', "", "signals.tank_top_c.topic"),
        ("homeassistant://127.0.0.1", 'entity = "sensor.a"', "", "token_file: this key is required"),
        ("homeassistant://127.0.0.1", 'entity = "../config"', 'token_file = "t"', "signals.tank_top_c.entity"),
        ("bacnet://127.0.0.1", 'object = "analog-imput,1"', "", "not a kind of object"),
        ("bacnet://bms.example", 'object = "analog-input,1"', "", "devices.d.address"),
        ("opc.tcp://127.0.0.1", 'node = "Heater"', "", "signals.tank_top_c.node"),
        ("file:///tmp", 'path = "../etc/passwd"', "", "within the device's folder"),
        ("file:///tmp", "register = 3", "", "register: unknown key"),
    ],
)
def test_a_mistake_names_its_key(site_with, address, top, device, cause):
    with pytest.raises(InputError, match=cause):
        site_with(address, top, device)


def test_a_library_is_loaded_only_by_a_site_that_uses_it(site_with):
    site = site_with("tcp://127.0.0.1:5020", 'table = "input", register = 0')
    code = (
        "import sys, pathlib, edge_agent.commands.run, edge_agent.agent as agent, edge_agent.site_reader as reader, "
        "stoker.clock as clock; agent.Agent(reader.load_site(pathlib.Path(sys.argv[1])), clock.Clock()); "
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code, site.path], capture_output=True, text=True, check=True)
    assert "pymodbus" in (names := set(loaded.stdout.split())) and not names & {"asyncua", "bacpypes3"}
