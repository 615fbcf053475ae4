"""The link to the home's broker, and the price file, on a thread of their own so that control never waits."""

import json
import logging
import math
import os
import ssl
import threading
from dataclasses import dataclass

import msgspec
from paho.mqtt.client import Client

from edge_agent.local.discovery import Discovery
from edge_agent.local.settings import LocalBroker
from edge_agent.site import Site
from edge_agent.storage.ab_store import ABStore
from edge_agent.storage.decisions import Entry
from edge_agent.storage.disk_writer import DiskWriter
from stoker.arrays import Arrays
from stoker.errors import InputError
from stoker.wire.link import Link

log = logging.getLogger(__name__)

POLL_S = 0.5  # and so the most often that a state is sent


class Switch(msgspec.Struct):
    paused: bool


@dataclass(frozen=True)
class Login:
    name: str
    username: str | None
    password: str | None
    tls: ssl.SSLContext | None
    will_topic: str | None

    @classmethod
    def of(cls, site: Site, broker: LocalBroker, will_topic: str | None) -> "Login":
        folder, key = site.path.parent, "password_file"
        try:
            password = broker.password_file and (folder / broker.password_file).read_text("utf-8-sig").strip("\r\n")
            key, ca = "ca_file", broker.ca_file and folder / broker.ca_file
            tls = ssl.create_default_context(cafile=ca) if broker.tls or ca else None
        except (OSError, ValueError) as error:
            raise InputError(f"{site.path}: local_broker.{key}: {getattr(error, 'strerror', error)}") from error
        return cls(f"stoker-{os.urandom(6).hex()}", broker.username, password, tls, will_topic)

    def apply(self, client: Client) -> None:
        client.username_pw_set(self.username, self.password)
        if self.tls:
            client.tls_set_context(self.tls)
        if self.will_topic:
            client.will_set(self.will_topic, "offline", retain=True)


class Home:
    """Without the tables that turn it on, it does nothing."""

    def __init__(self, site: Site, writer: DiskWriter) -> None:
        self._site, self._writer, self._prices = site, writer, None
        if site.model.feeds:
            from edge_agent.local.prices import PriceFeed  # other tasks do not pay for the reader's memory

            self._prices = PriceFeed(site)
        assistant, broker = site.file.home_assistant, site.file.local_broker
        self._discovery = found = Discovery(site, assistant.name, assistant.discovery_prefix) if assistant else None
        self._slots = ABStore(site.state_dir / "switch", Switch)
        self.paused = bool(found and (saved := self._slots.load()) and saved.paused)
        self._latest: tuple[list[Entry], list[str], str] | None = None
        self._announce, self._changed, self._closing = (threading.Event() for _ in range(3))
        self._link: Link | None = None
        self._price_topic = site.file.prices and site.file.prices.topic
        if broker and (found or self._price_topic):
            login = Login.of(site, broker, found.availability_topic if found else None)
            address = broker.host, broker.port or (8883 if login.tls else 1883)
            self._link = Link([address], login, self._on_message, self._announce.set)
            topics = [found.command_topic, found.birth_topic] if found else []
            self._link.subscribe(topics + ([self._price_topic] if self._price_topic else []))

    def start(self) -> None:
        if self._link:
            self._link.start()
        if self._link or self._site.file.prices:
            threading.Thread(target=self._run, name="home", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self._link:
            if self._discovery:
                self._link.publish(self._discovery.availability_topic, b"offline", retain=True)
            self._link.close()

    def feeds(self, time_s: float) -> Arrays:
        prices = self._prices
        return {feed.name: prices.ahead(time_s, feed.length)[None] for feed in self._site.model.feeds} if prices else {}

    def faults(self, feeds: Arrays) -> list[str]:
        lacking = [f"no {name} are known" for name, values in feeds.items() if math.isnan(values[0, 0])]
        offline = [f"the local broker is {self._link.state}"] if self._link and not self._link.connected else []
        return ([self._prices.trouble] if self._prices and self._prices.trouble else []) + lacking + offline

    def tell(self, entries: list[Entry], alarms: list[str], holder: str) -> None:
        self._latest = entries, alarms, holder
        self._changed.set()

    def _on_message(self, topic: str, data: bytes) -> None:
        found = self._discovery
        if self._prices and topic == self._price_topic:
            self._prices.take_message(data)
        elif found and topic == found.birth_topic:
            self._announce.set()
        elif found and topic == found.command_topic:
            # The switch can only take control away, and give back what it took.
            if (mode := data[:20].decode(errors="replace")) in found.modes and self._site.active:
                self.paused = mode == "shadow"
                self._writer.write("switch", self._slots.save, Switch(self.paused))
            self._changed.set()

    def _run(self) -> None:
        while not self._closing.wait(POLL_S):
            if self._prices:
                self._prices.look_at_file()
            if not (self._link and self._link.connected and (found := self._discovery)):
                continue
            if self._announce.is_set():
                self._announce.clear()
                for topic, config in found.configs().items():
                    self._link.publish(topic, json.dumps(config).encode(), retain=True)
                self._link.publish(found.availability_topic, b"online", retain=True)
                self._changed.set()
            if self._changed.is_set() and self._latest:
                self._changed.clear()
                state = found.state(*self._latest, self.paused)
                self._link.publish(found.state_topic, json.dumps(state).encode(), retain=True)
