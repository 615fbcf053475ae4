"""A broker for loopback, as its own process: amqtt, with certificates required and the fleet's access rights."""

import asyncio
import logging
import os
import signal
import ssl
import sys
from pathlib import Path
from typing import Any

from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.errors import BrokerError
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import Session
from paho.mqtt.client import topic_matches_sub

from coordinator.config import Folder, host_and_port


class FleetBroker(Broker):
    def __init__(self, folder: Folder) -> None:
        config = folder.config()
        self._topics, self._files = config.topics, folder / "broker"
        self._names: frozenset[str] = frozenset()
        self._stamp = 0
        self._context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._files / "ca.pem")
        self._context.verify_mode = ssl.CERT_REQUIRED
        self._refresh()
        node = config.broker.nodes[0]
        bind = host_and_port(node.host, node.port)
        files = {"certfile": str(self._files / "broker.pem"), "keyfile": str(self._files / "broker.key")}
        super().__init__({"listeners": {"default": {"type": "tcp", "bind": bind, "ssl": True, **files}}, "plugins": {}})

    def _refresh(self) -> None:
        """Called for every message, so that a revocation takes effect at once."""
        if (stamp := (self._files / "changed").stat().st_mtime_ns) != self._stamp:
            self._stamp = stamp
            self._names = frozenset((self._files / "names.txt").read_text().split())
            self._context.load_cert_chain(self._files / "broker.pem", self._files / "broker.key")

    def _create_ssl_context(self, listener: Any) -> ssl.SSLContext:
        return self._context

    async def _initialize_client_session(self, reader: Any, writer: Any, *address: Any) -> Any:
        """The certificate names the client. amqtt would let any id evict its holder, and skip a will's rights."""
        handler, session = await BrokerProtocolHandler.init_from_connect(reader, writer, self.plugins_manager)
        name = dict(field[0] for field in writer.get_ssl_info().getpeercert()["subject"])["commonName"]
        session.client_id, session.clean_session, session.will_flag, session.parent = name, True, False, 0
        if name in self._sessions:
            evicted = self._sessions[name][1]
            await self._delete_session(name)
            await evicted.handle_connection_closed()
        return handler, session

    async def _authenticate(self, session: Session, _: Any) -> bool:
        self._refresh()
        return session.client_id in self._names

    async def _topic_filtering(self, session: Session, topic: str, action: Action) -> bool:
        self._refresh()
        name = str(session.client_id)
        allowed = self._topics.writable(name) if action == Action.PUBLISH else self._topics.readable(name)
        return name in self._names and "#" not in topic and any(topic_matches_sub(rule, topic) for rule in allowed)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """amqtt offers a new client the retained messages of everyone's subscriptions."""
        if any(holder is session for holder, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


async def _serve(folder: Folder) -> None:
    await FleetBroker(folder).start()
    await asyncio.to_thread(sys.stdin.read)  # it ends when the coordinator does, however that ends
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable(logging.CRITICAL)  # amqtt logs a traceback for every dropped connection
    try:
        asyncio.run(_serve(Folder(Path(sys.argv[1]))))
    except BrokerError as error:
        sys.exit(f"the embedded broker cannot start: {error}")
