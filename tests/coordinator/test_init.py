"""What `init` writes. No server is started."""

import json
import pwd
from contextlib import closing

import pytest

from coordinator.enrolment import brokers
from coordinator.fleet import Fleet
from coordinator.init import create_fleet
from stoker.errors import InputError


def test_chosen_ports_are_taken_as_they_are(run):
    options = "--mqtt-port", 18883, "--enrolment-port", 443, "--web-port", 18080
    made = json.loads(run("coordinator", "init", "fleet", *options, "--json").stdout)
    assert (made["broker"]["nodes"][0]["port"], made["enrolment_port"], made["web"]["port"]) == (18883, 443, 18080)


@pytest.mark.parametrize(("nodes", "ports"), [([], {"mqtt": 9000, "web": 9000}), (["127.0.0.1"] * 3, {"mqtt": 9000})])
def test_refuses_one_port_for_two_servers_on_this_machine(tmp_path, policy, nodes, ports):
    with pytest.raises(InputError, match="port 9000"):
        create_fleet(tmp_path / "fleet", [policy], nodes=nodes, usual_ports=False, ports=ports)
    assert not (tmp_path / "fleet").exists()


def test_another_spelling_of_an_ipv6_address_does_not_renew_certificates_for_ever(tmp_path, policy):
    create_fleet(tmp_path, [policy], "0:0:0:0:0:0:0:1", usual_ports=False)
    with closing(Fleet(tmp_path)) as fleet:
        assert not brokers.refresh(fleet)


def test_routes_to_ipv6_nodes_have_brackets(tmp_path, policy):
    create_fleet(tmp_path, [policy], "::1", nodes=["::1"] * 3, usual_ports=False)
    routes = json.loads((tmp_path / "broker/nats-1.conf").read_text())["cluster"]["routes"]
    assert len(routes) == 2 and all(route.startswith("nats://[::1]:") for route in routes)


def test_a_user_without_a_name_can_make_a_fleet_for_mosquitto(tmp_path, policy, monkeypatch):
    def unknown(uid):
        raise KeyError(uid)

    monkeypatch.setattr(pwd, "getpwuid", unknown)
    create_fleet(tmp_path, [policy], kind="mosquitto", usual_ports=False)
    assert "\nuser " not in (tmp_path / "broker/mosquitto.conf").read_text()
