"""The MQTT driver. It keeps the last value of each point, and publishes commands, which are never retained."""

import threading
import time
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from edge_agent.drivers.driver import Driver, DriverError
from edge_agent.drivers.logins import BrokerLogin, read_secret, tls_context
from edge_agent.drivers.mqtt.settings import Broker, InputTopic, OutputTopic
from edge_agent.drivers.settings import Point, Sample
from stoker.wire.link import Link

MAX_MESSAGE_BYTES = 256 * 1024
MOST_LISTED, MOST_KEYS_LISTED = 2000, 100  # topics, and keys of each
_RETAINED = "only a retained message of unknown age has come; wait for a new one, or give `time_key`"


class Heard(NamedTuple):
    sample: Sample
    at_s: float  # on the real monotonic clock


class Mqtt(Driver[Broker]):
    def __init__(self, devices: Mapping[str, Broker], period_s: float, speed: float = 1.0) -> None:
        super().__init__(devices, period_s, speed)
        self._points: dict[str, dict[str, list[InputTopic | OutputTopic]]] = {name: {} for name in devices}  # by topic
        self._heard: dict[Point, Heard] = {}
        self._known: set[Point] = set()
        self._news = threading.Condition()
        self._listed: dict[str, bytes] | None = None
        self._links = {name: self._link(name, broker) for name, broker in devices.items()}
        for link in self._links.values():
            link.start()

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        """The first read of a point waits a moment for its message."""
        if new := [point for point in points if point not in self._known]:
            self._listen_to(new)
            with self._news:
                wait_s = max(self.timeouts_s[point.device] for point in new)
                self._news.wait_for(lambda: not any(self._sample(point).fault for point in new), wait_s)
        for name, link in self._links.items():
            if link.connected:
                self.silent.pop(name, None)
            elif link.state != "connecting" or self._points[name]:
                self.silent[name] = f"the broker is {link.state}"
        return {point: self._sample(point) for point in points}

    def write(self, point: Point, value: float) -> None:
        assert isinstance(point, OutputTopic)
        raw, link = point.raw_for(value), self._links[point.device]
        content = point.word_for(raw) or (int(raw) if raw.is_integer() else raw)
        payload = _as_json(content, point.key) if point.key else str(content).encode()
        if link.state == "connecting":
            with self._news:
                self._news.wait_for(lambda: link.connected, self.timeouts_s[point.device])
        if not link.connected:
            self.errors += 1
            raise DriverError(f"the broker is {link.state}")

        def deliver() -> None:
            if not link.deliver(point.topic, payload, self.timeouts_s[point.device]):
                raise DriverError("the broker did not take the message")

        self.ask(point.device, deliver)

    def offers(self, name: str, wait_s: float) -> dict[str, str]:
        self._listed = listed = dict[str, bytes]()
        self._links[name].subscribe(["#"])
        time.sleep(max(wait_s, self.timeouts_s[name]))
        self._listed = None
        if not self._links[name].connected:
            raise DriverError(f"the broker is {self._links[name].state}")
        found = {}
        for topic, payload in sorted(listed.copy().items()):
            for key, value in _leaves(_content(payload), "", 4):
                found[f"topic = {_quoted(topic)}" + (f", key = {_quoted(key)}" if key else "")] = str(value)
        return found

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def _link(self, name: str, broker: Broker) -> Link:
        url, key = urlsplit(broker.address), f"devices.{name}"
        tls = tls_context(broker.ca_file, f"{key}.ca_file") if url.scheme == "mqtts" else None
        password = read_secret(broker.password_file, f"{key}.password_file")
        return Link(
            [(str(url.hostname), url.port or 0)],
            BrokerLogin(username=broker.username, password=password, tls=tls),
            partial(self._take, name, False),
            self._tell,
            on_retained=partial(self._take, name, True),
        )

    def _listen_to(self, points: list[Point]) -> None:
        for point in points:
            assert isinstance(point, InputTopic | OutputTopic)
            topic = point.topic if isinstance(point, InputTopic) else point.state_topic
            self._points[point.device].setdefault(topic or "", []).append(point)
        self._known.update(points)
        for name, link in self._links.items():
            link.subscribe(filter(None, self._points[name]))

    def _sample(self, point: Point) -> Sample:
        link = self._links[point.device]
        if not (heard := self._heard.get(point)) or (point.reported and not link.connected):
            return Sample(fault="no message with it has come" if link.connected else f"the broker is {link.state}")
        return heard.sample._replace(age_s=max(time.monotonic() - heard.at_s, 0) * self.speed)

    def _tell(self) -> None:
        with self._news:
            self._news.notify_all()

    def _take(self, name: str, retained: bool, topic: str, payload: bytes) -> None:
        """On the link's thread. A message that lacks a point's key leaves that point as it is."""
        if len(payload) > MAX_MESSAGE_BYTES:
            return
        if (listed := self._listed) is not None and len(listed) < MOST_LISTED:
            listed[topic] = payload
        content = _content(payload)
        for point in self._points[name].get(topic, ()):
            try:
                heard = _heard_in(point, content, retained)
            except LookupError:
                continue
            if heard.sample.fault != _RETAINED or point not in self._heard:
                self._heard[point] = heard
        self._tell()


def _as_json(value: str | float, key: str) -> bytes:
    """The value under a dotted path. The words true and false become JSON's own."""
    content: object = value == "true" if value in ("true", "false") else value
    for part in reversed(key.split(".")):
        content = {part: content}
    return msgspec.json.encode(content)


def _heard_in(point: InputTopic | OutputTopic, content: object, retained: bool) -> Heard:
    """Raises LookupError if the message does not have the point."""
    now_s, key = time.monotonic(), (point.state_key or point.key) if isinstance(point, OutputTopic) else point.key
    try:
        if isinstance(value := _at(content, key), dict):
            raise ValueError(f"the message is JSON; give `key`, such as {next(iter(value), '')[:40]!r}")
        sample = point.sample_of(point.number_in(value))
        if isinstance(point, InputTopic) and point.time_key:
            return Heard(sample, now_s - _age_s(content, point.time_key))
    except ValueError as error:
        return Heard(Sample(fault=str(error)), now_s)
    return Heard(Sample(fault=_RETAINED) if retained and point.pushed else sample, now_s)


def _age_s(content: object, key: str) -> float:
    """Of an ISO time, or a Unix time in seconds or milliseconds. One without a zone is on this machine's clock."""
    try:
        stamp = _at(content, key)
        if isinstance(stamp, int | float):
            age_s = time.time() - (stamp / 1000 if stamp > 1e11 else stamp)
        else:
            age_s = time.time() - datetime.fromisoformat(str(stamp)).timestamp()
    except (LookupError, ValueError, OverflowError):
        raise ValueError(f"the message has no time under {key!r}") from None
    if age_s < -300:
        raise ValueError("the message's time is in the future; check both clocks")
    return age_s


def _content(payload: bytes) -> object:
    try:
        return msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return payload.decode(errors="replace")


def _at(content: Any, key: str | None) -> object:
    if key and isinstance(content, dict) and key in content:  # a name may have dots of its own
        return content[key]
    for part in key.split(".") if key else ():
        if not isinstance(content, dict) and not (isinstance(content, list) and part.isdecimal()):
            raise KeyError(key)
        content = content[part] if isinstance(content, dict) else content[int(part)]
    return content


def _leaves(content: object, path: str, depth: int) -> list[tuple[str, object]]:
    if not isinstance(content, dict | list):
        return [(path, content)]
    items = content.items() if isinstance(content, dict) else enumerate(content)
    leaves = [leaf for key, inner in items if depth for leaf in _leaves(inner, f"{path}.{key}".lstrip("."), depth - 1)]
    return leaves[:MOST_KEYS_LISTED]


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()
