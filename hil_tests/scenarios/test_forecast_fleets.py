"""Both forecasts on real agent processes and Mosquitto, with all of the broker's traffic recorded."""

import json
import re
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from edge_agent.fleet.uplink import Received
from edge_agent.storage.ab_store import ABStore
from hil_tests.needs import need
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.processes import Processes, command, wait_for
from hil_tests.wired.rig import Rig
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.clock import Clock
from stoker.forecasts import HeatLoad, RoomTemperature
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.wire import certificates
from stoker.wire.link import Credentials, Link
from stoker.wire.messages import DOWN, PEER, UP, Answer, Health, Offer, Peer, Update

# An agent that also writes down what it is about to mask.
SPY = """
import pathlib, sys
from edge_agent import cli
from stoker.privacy.sums import Terms
to_words = Terms._words
def spy(terms, direction, norm):
    words = to_words(terms, direction, norm)
    (pathlib.Path(sys.argv[2]).parent / f"{terms.name.hex()}.words").write_bytes(words.tobytes())
    return words
Terms._words = spy
cli.main()
"""


class Fleet(LocalFleet):
    def __init__(self, stack, folder, model, names, tick_s, **sites):
        super().__init__(folder, stack.enter_context(Processes(folder)), [policy_for(model.spec())], "mosquitto")
        self.names, self.traffic = names, []
        self.rig = Rig(model, make_plant(model, len(names), 102), keep_history=True)
        # The agents get the plant's date and time of day, whenever the test runs.
        clock = Clock(model.period_s / tick_s, epoch := (time.time(), self.rig.plant.now.utc_s))
        self.clock = "--speed", clock.speed, "--epoch", *epoch
        # Without its access rules, so that a listener can hear everything.
        (folder / "open.conf").write_text(re.sub("acl_file.*", "", (self.root / "broker/mosquitto.conf").read_text()))
        self.processes.start("broker", "mosquitto", "-c", folder / "open.conf")
        self.start_coordinator(*self.clock)
        key = certificates.new_tls_key()
        with self.open() as fleet:
            pem = fleet.authority.issue("tap", certificates.public_point(key), datetime.now(UTC))
        (tap := folder / "tap.pem").write_bytes(pem + certificates.key_pem(key))
        credentials = Credentials("tap", self.root / "ca.pem", tap, tap)
        link = Link(self.config.broker.addresses, credentials, lambda *message: self.traffic.append(message))
        link.subscribe(["#"])
        link.start()
        stack.callback(link.close)
        while self.rig.plant.now.utc_s + model.period_s <= clock.time():
            self.rig.step()
        server = stack.enter_context(PlantServer(self.rig, clock, "tcp://127.0.0.1:0"))
        server.begin()
        for unit, name in enumerate(names, 1):
            file = self.add_device(name, site=site_text(model, server.address, unit, 1, **sites.get(name, {})))
            self.processes.start(name, sys.executable, "-P", "-c", SPY, "run", file, *self.clock)

    def until(self, condition, what):
        return wait_for(lambda: self.processes.check() or time.sleep(0.2) or condition(), what, 240)

    def each(self, *keys):
        values = [self.agent_status(name) for name in self.names]
        for key in keys:
            values = [(value or {}).get(key, 0) for value in values]
        return values

    def messages(self, kind, since=0):
        decoders = {"up": UP, "peer": PEER}
        decoded = (decoders.get(topic.split("/")[2], DOWN).decode(data[65:]) for topic, data in self.traffic[since:])
        return [message for message in decoded if isinstance(message, kind)]

    def forecast(self, name):
        """While it runs. On this fast clock ticks are missed, and just after a gap there may be no forecast."""
        return self.until(lambda: self._ask_forecast(name).get("values"), "a forecast")

    def _ask_forecast(self, name):
        done = subprocess.run(
            command("agent", "forecast", self.folder / name / "site.toml", "--json"), capture_output=True
        )
        return json.loads(done.stdout)

    def assert_no_reading_was_sent(self):
        """As a field, as text, or as two floats in a row anywhere in the bytes."""
        everything = b"".join(data for _, data in self.traffic)
        # The privacy budget that is spent grows through the readings' range, and would equal one of them by chance.
        messages = [msgspec.structs.replace(m, epsilon=None) if type(m) is Health else m for m in self.messages(object)]
        fields = np.array(list(_floats(msgspec.to_builtins(messages, builtin_types=[bytes]))) or [np.inf])
        texts = set(re.findall(rb"\d+\.\d\d", everything))
        for signal in self.rig.task.signals:
            values = np.array([sample.readings[signal.name][0] for sample in self.rig.history])
            values = values[np.abs(values) > 5][:: len(values) // 40 + 1]  # rewards and constants are smaller
            assert not np.isclose(values[:, None], fields, rtol=1e-3).any()
            assert len(texts & {f"{value:.2f}".encode() for value in values}) <= 1
        first = [sample.readings[self.rig.task.signals[-1].name][0] for sample in self.rig.history]
        for form in ("<2f", ">2f", "<2d", ">2d"):
            assert not any(struct.pack(form, *first[at : at + 2]) in everything for at in range(0, len(first) - 1, 37))


def _floats(value):
    if isinstance(value, float):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from _floats(each)


@pytest.fixture
def stack(local):
    need("mosquitto")
    with ExitStack() as stack:
        yield stack


def test_meters_train_through_the_coordinator_in_the_open_and_then_masked(stack, tmp_path):
    private = {"privacy": {"secure": True, "epsilon": 50, "rounds": 500, "shared_noise": True}}
    fleet = Fleet(stack, tmp_path, HeatLoad, list("abcde"), 0.12, e=private)
    fleet.until(lambda: fleet.status()["models"]["heat-load"]["candidate"] > 2, "a release from plain updates")
    fleet.until(lambda: "too_few_for_privacy" in fleet.status()["devices"]["e"]["alarms"], "e to be told")
    assert {update.sender for update in fleet.messages(Update)} <= set("abcd")

    fleet.processes.stop("coordinator")
    settings = fleet.root / "fleet.toml"
    settings.write_text(settings.read_text().replace("secure = false", "secure = true\nwait_s = 5"))
    fleet.start_coordinator(*fleet.clock)
    fleet.until(lambda: all(fleet.each("link", "secure")), "all to hear of secure mode")
    since, before = len(fleet.traffic), fleet.status()["models"]["heat-load"]["candidate"]
    fleet.until(lambda: fleet.status()["counters"].get("cohorts_opened"), "a cohort's sum")
    fleet.until(lambda: fleet.status()["models"]["heat-load"]["candidate"] > before, "a release from it")
    forecast = fleet.forecast("a")
    # The plant goes on while the agents stop, so this is taken first.
    usual = np.mean([sample.readings["heat_kwh"][0] for sample in fleet.rig.history[-72:]])
    fleet.processes.stop(*fleet.names)

    assert fleet.messages(Update, since) == []
    masked = [answer for answer in fleet.messages(Answer) if answer.stage == 2]
    assert len(masked) >= 4 and {offer.sender for offer in fleet.messages(Offer) if offer.shares_noise} == {"e"}
    for answer in masked:
        sent = np.frombuffer(answer.parts[answer.sender], "<i2")
        hidden = [np.frombuffer(file.read_bytes(), "<i2") for file in (tmp_path / answer.sender).glob("*.words")]
        assert max(abs(np.corrcoef(sent, words)[0, 1]) for words in hidden) < 5 / len(sent) ** 0.5
    fleet.assert_no_reading_was_sent()
    devices = fleet.status()["devices"]
    assert 0 < devices["e"]["epsilon"] < 50 and devices["a"]["epsilon"] is None
    assert len(forecast) == 24 and 0.5 < np.mean(forecast) / usual < 2


def test_rooms_train_with_their_neighbours_while_the_coordinator_is_down(stack, tmp_path):
    fleet = Fleet(stack, tmp_path, RoomTemperature, list("abc"), 0.06)
    fleet.until(lambda: all(len(roster or ()) == 2 for roster in fleet.each("link", "neighbours")), "the rosters")
    fleet.processes.kill("coordinator")
    received = ABStore(tmp_path / "a/state/received", Received)
    fleet.until(lambda: len((received.load() or Received()).roster) == 2, "the roster to reach the disk")
    fleet.processes.kill("a")
    fleet.start_agent("a", *fleet.clock)
    since = len(fleet.traffic)
    fleet.until(lambda: min(fleet.each("link", "from_neighbours")) >= 3, "models from neighbours")
    fleet.until(lambda: all(fleet.each("forecast", "personal")), "personal models")
    fleet.until(lambda: len({peer.sender for peer in fleet.messages(Peer, since)}) >= 3, "a model from each room")
    forecast = fleet.forecast("b")
    lately = [sample.readings["room_c"][1] for sample in fleet.rig.history[-192:]]
    fleet.processes.stop(*fleet.names)
    assert {peer.sender for peer in fleet.messages(Peer, since)} == set("abc")
    assert not any(fleet.each("link", "refused"))
    fleet.assert_no_reading_was_sent()
    assert all(min(lately) - 1 < value < max(lately) + 1 for value in forecast)
