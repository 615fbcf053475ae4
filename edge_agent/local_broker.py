"""A link to the home's own MQTT broker, as the site file's `[local_broker]` describes it."""

import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass

from paho.mqtt.client import Client

from edge_agent.site import Site
from stoker.errors import InputError
from stoker.wire.link import Link


@dataclass(frozen=True)
class LocalCredentials:
    name: str
    username: str | None = None
    password: str | None = None
    tls: ssl.SSLContext | None = None
    will_topic: str | None = None  # the broker publishes "offline" there when the link is lost

    def apply(self, client: Client) -> None:
        client.username_pw_set(self.username, self.password)
        if self.tls:
            client.tls_set_context(self.tls)
        if self.will_topic:
            client.will_set(self.will_topic, "offline", retain=True)


def local_link(
    site: Site,
    on_message: Callable[[str, bytes], None],
    on_connect: Callable[[], None] = lambda: None,
    will_topic: str | None = None,
) -> Link:
    """Raises InputError if the password or the CA cannot be read."""
    broker, folder, key = site.file.local_broker, site.path.parent, "password_file"
    assert broker, "the site reader requires the table"
    try:
        password = broker.password_file and (folder / broker.password_file).read_text("utf-8-sig").strip("\r\n")
        key, ca = "ca_file", broker.ca_file and folder / broker.ca_file
        tls = ssl.create_default_context(cafile=ca) if broker.tls or ca else None
    except (OSError, ValueError) as error:
        raise InputError(f"{site.path}: local_broker.{key}: {getattr(error, 'strerror', error)}") from error
    credentials = LocalCredentials(f"stoker-{os.urandom(6).hex()}", broker.username, password, tls, will_topic)
    return Link([(broker.host, broker.port or (8883 if tls else 1883))], credentials, on_message, on_connect)


def link_faults(link: Link | None) -> list[str]:
    return [f"the local broker is {link.state}"] if link and not link.connected else []
