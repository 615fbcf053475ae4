"""On real brokers, with real certificates."""

import os
import signal
import ssl
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from coordinator.enrolment import registry
from hil_tests.needs import need
from hil_tests.wired.crowd import Crowd
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.kills import kill_under_load
from hil_tests.wired.processes import wait_for
from stoker.wire.link import Link
from stoker_lab.fleets.devices import enrol_devices

PROGRAMS = {"mosquitto": "mosquitto", "nats": "nats-server"}


@pytest.fixture(params=["embedded", "mosquitto", "nats"])
def fleet(request, tmp_path, processes, policy):
    if request.param in PROGRAMS:
        need(PROGRAMS[request.param])
    fleet = LocalFleet(tmp_path, processes, [policy], request.param)
    fleet.start()
    return fleet


class Listener:
    def __init__(self, fleet, credentials, topics):
        self.heard = []
        self.link = Link(fleet.config.broker.addresses, credentials, lambda *message: self.heard.append(message))
        self.link.subscribe(topics)
        self.link.start()
        wait_for(lambda: self.link.connected, "the connection")

    def payloads(self):
        return [payload for _, payload in list(self.heard)]


@pytest.fixture
def listen(fleet, tmp_path):
    with fleet.open() as store, ExitStack() as stack:
        devices = {device.name: device for device in enrol_devices(store, ["alice", "mallory"])}

        def listen(name, *topics):
            credentials = (
                devices[name].credentials(fleet.root, tmp_path) if name in devices else store.folder.credentials
            )
            stack.callback((listener := Listener(fleet, credentials, topics)).link.close)
            return listener

        yield listen


def until_heard(sender, topic, payload, listener):
    wait_for(lambda: sender.link.publish(topic, payload) and payload in listener.payloads(), f"{payload} on {topic}")


def silence_coordinator(fleet):
    """The embedded broker ends with the coordinator, so that one is only frozen, and never with the store locked."""
    if fleet.config.broker.kind != "embedded":
        fleet.processes.stop("coordinator")
        return
    coordinator = fleet.processes.running["coordinator"]
    with fleet.open() as store, store.transaction():
        coordinator.send_signal(signal.SIGSTOP)
        os.waitpid(coordinator.pid, os.WUNTRACED)


def test_a_device_keeps_to_its_own_topics_until_it_is_revoked(fleet, listen):
    topics = fleet.config.topics
    release = topics.release("hot-water-tank", "stable")
    alice = listen("alice", topics.down("alice"), release, topics.peer("+", "alice"))
    real = wait_for(alice.payloads, "the retained release")[0]
    silence_coordinator(fleet)
    hub = listen("coordinator", topics.up("+"))
    mallory = listen(
        "mallory",
        "#",
        "stoker/#",
        topics.up("+"),
        topics.up("alice"),
        topics.down("alice"),
        topics.down("+"),
        topics.down("mallory"),
    )

    for topic in (topics.up("alice"), topics.down("alice"), release, topics.peer("coordinator", "alice")):
        mallory.link.publish(topic, b"forbidden", retain=True)
    until_heard(mallory, topics.up("mallory"), b"allowed", hub)
    until_heard(mallory, topics.peer("mallory", "alice"), b"neighbourly", alice)
    until_heard(alice, topics.up("alice"), b"private", hub)
    until_heard(hub, topics.down("alice"), b"private", alice)
    until_heard(hub, topics.down("mallory"), b"last", mallory)
    assert b"private" not in mallory.payloads()
    assert b"forbidden" not in alice.payloads() + hub.payloads()
    alice.link.close()
    alice = listen("alice", release)
    assert wait_for(alice.payloads, "the retained release") == [real]

    with fleet.open() as store:
        registry.revoke(store, "mallory")

    def shut_out():
        token = str(time.monotonic()).encode()
        mallory.link.publish(topics.up("mallory"), token)
        hub.link.publish(topics.down("mallory"), token)
        time.sleep(0.3)
        until_heard(alice, topics.up("alice"), b"after " + token, hub)
        return token not in hub.payloads() + mallory.payloads()

    wait_for(shut_out, "the revocation")
    if "coordinator" in fleet.processes.running:
        fleet.processes.kill("coordinator")


def test_a_client_with_no_certificate_is_refused(fleet):
    client, answers, ended = (
        Client(CallbackAPIVersion.VERSION2, "alice", reconnect_on_failure=False),
        [],
        threading.Event(),
    )
    client.tls_set_context(ssl.create_default_context(cafile=fleet.root / "ca.pem"))
    client.on_connect = lambda *arguments: answers.append(arguments[3])
    client.on_disconnect = lambda *_: ended.set()
    try:
        client.connect(*fleet.config.broker.addresses[0])
        client.loop_start()
        assert ended.wait(60)
    except (ssl.SSLError, ConnectionError):
        pass
    assert all(code.is_failure for code in answers) and not client.is_connected()


def test_learning_goes_on_when_one_node_of_a_nats_cluster_is_killed(tmp_path, processes, policy):
    need("nats-server")
    fleet = LocalFleet(tmp_path, processes, [policy], "nats", nodes=3, aggregation={"quorum": 3, "min_wait_rounds": 0})
    fleet.start()
    with Crowd(fleet, 6) as crowd:
        for node in (1, 2):  # whichever the coordinator and the cluster's leader are on
            wait_for(lambda: crowd.round() and min(crowd.versions) > 2, "a release at every device", 60)
            processes.kill(f"broker-{node}")
            newest = fleet.status()["models"]["hot-water-tank"]["candidate"]
            wait_for(lambda newest=newest: crowd.round() and min(crowd.versions) > newest + 1, "later releases", 90)
            fleet.start_broker(node)
    assert fleet.status()["counters"]["releases_aggregated"] >= 5


def test_kills_under_load_lose_no_acknowledged_update_and_apply_none_twice(tmp_path, processes, policy):
    need("mosquitto")
    acknowledged = releases = 0
    for attempt in range(5):  # a slow machine gets less done between kills, so it may need more of them
        result = kill_under_load(tmp_path / str(attempt), processes, policy, kills=4)
        assert (result["lost"], result["applied_twice"]) == (0, 0)
        assert np.isclose(result["largest_weight_error"], 0, atol=1e-5)
        acknowledged, releases = acknowledged + result["acknowledged"], releases + result["releases"]
        if acknowledged > 20 and releases > 2:
            break
        processes.stop("broker")
    assert acknowledged > 20 and releases > 2
