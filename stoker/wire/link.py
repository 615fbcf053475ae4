"""An MQTT 3.1.1 connection that keeps itself up and never blocks its caller.

A fleet's messages go at QoS 0 in a clean session. Brokers acknowledge what they drop, so only the coordinator's signed
acknowledgement counts, and senders repeat a message until they have it.
"""

import contextlib
import itertools
import logging
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

log = logging.getLogger(__name__)

KEEPALIVE_S = 60
FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 30.0
_NOT_YET_VALID, _EXPIRED = 9, 10  # OpenSSL's verification codes
_BAD_LOGIN = (134, 135)  # MQTT's reason codes


class Authentication(Protocol):
    @property
    def name(self) -> str: ...

    def apply(self, client: Client) -> None: ...


@dataclass(frozen=True)
class Credentials:
    """The name and files for mutual TLS, which every link of a fleet uses."""

    name: str
    ca: Path
    certificate: Path
    key: Path

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.certificate, self.key)
        return context

    def apply(self, client: Client) -> None:
        client.tls_set_context(self.context())


def describe(error: Exception) -> str:
    """A connection's failure in words, naming the clock where that is the likely cause."""
    if isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in (_NOT_YET_VALID, _EXPIRED):
        today = time.strftime("%Y-%m-%d")
        return f"the server's {error.verify_message}; check this machine's clock, which says {today}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted ({error.verify_message}); check the CA and the host's name"
    return str(error)


class Link:
    """A connection to one of `brokers`, which tries the next when it drops. Callbacks run on the link's thread."""

    def __init__(
        self,
        brokers: Sequence[tuple[str, int]],
        credentials: Authentication,
        on_message: Callable[[str, bytes], None],
        on_connect: Callable[[], None] = lambda: None,
        on_retained: Callable[[str, bytes], None] | None = None,
    ) -> None:
        """Messages that the broker had retained go to `on_retained`, if that is given."""
        self.state = "connecting"
        self._brokers = random.sample(list(brokers), len(brokers))  # spreads a fleet over a cluster
        self._credentials, self._on_message, self._on_connect = credentials, on_message, on_connect
        self._on_retained, self._refusal = on_retained or on_message, ""
        self._topics: frozenset[str] = frozenset()
        self._client: Client | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="link", daemon=True)

    @property
    def connected(self) -> bool:
        return self._client is not None

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(1)

    def subscribe(self, topics: Iterable[str]) -> None:
        """Listen to exactly these topics, now and after every reconnection."""
        with self._lock:
            before, self._topics = self._topics, frozenset(topics)
            if self._client:
                for topic in sorted(self._topics - before):
                    self._client.subscribe(topic)
                for topic in before - self._topics:
                    self._client.unsubscribe(topic)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> bool:
        """Return whether the message was sent. While the link is offline it is dropped, not queued."""
        client = self._client
        return client is not None and client.publish(topic, payload, retain=retain).rc == 0

    def deliver(self, topic: str, payload: bytes, timeout_s: float) -> bool:
        """Return whether the broker acknowledged the message in time. It is not retained, nor sent again later."""
        if not (client := self._client) or (sent := client.publish(topic, payload, qos=1)).rc:
            return False
        with contextlib.suppress(RuntimeError):  # the connection was lost meanwhile
            sent.wait_for_publish(timeout_s)
            return sent.is_published()
        return False

    def _keep_up(self) -> None:
        retry_s = FIRST_RETRY_S
        for host, port in itertools.cycle(self._brokers):
            started = time.monotonic()
            try:
                self._serve(host, port)
                trouble = self._refusal or "the broker closed the connection"
            except (OSError, ValueError) as error:
                trouble = describe(error)
            if self._closing.is_set():
                return
            if (state := f"offline: {trouble}") != self.state:
                log.warning("no link to %s:%d: %s", host, port, trouble)
            self.state = state
            lasted = time.monotonic() - started > 10
            retry_s = FIRST_RETRY_S if lasted else min(1.5 * retry_s, LONGEST_RETRY_S)
            if self._closing.wait(retry_s * random.uniform(0.5, 1)):
                return

    def _serve(self, host: str, port: int) -> None:
        """Run one connection until it drops. Each gets a new client, with no old queue and the newest certificate."""
        client = Client(CallbackAPIVersion.VERSION2, self._credentials.name, reconnect_on_failure=False)
        self._credentials.apply(client)
        client.suppress_exceptions = True  # otherwise an exception kills the thread, which still looks connected
        client.enable_logger(log)
        client.on_message = lambda _client, _data, message: (self._on_retained if message.retain else self._on_message)(
            message.topic, bytes(message.payload)
        )
        client.on_connect = lambda _client, _data, _flags, code, _props: self._connected(client, code)
        self._refusal = ""
        client.connect(host, port, KEEPALIVE_S)
        if isinstance(raw := client.socket(), socket.socket):
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        network = client._thread  # it ends on a disconnection, and also on a packet that paho cannot parse
        try:
            while network and network.is_alive() and not self._closing.is_set():
                network.join(0.25)
        finally:
            self._client = None
            client.disable_logger()  # it would report the end of the connection as an error
            client.disconnect()
            client.loop_stop()

    def _connected(self, client: Client, code: ReasonCode) -> None:
        if code.is_failure:
            login = "; check the username and the password" if code.value in _BAD_LOGIN else ""
            self._refusal = f"the broker refused the connection ({code}){login}"
            return
        with self._lock:
            for topic in sorted(self._topics):
                client.subscribe(topic)
            self._client = client
        self.state = "connected"
        log.info("link connected")
        self._on_connect()
