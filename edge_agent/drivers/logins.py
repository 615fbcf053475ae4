"""Secrets and certificates for the site's own brokers and servers. They are in files, never in the site file."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from paho.mqtt.client import Client

from stoker.errors import InputError


@dataclass(frozen=True)
class BrokerLogin:
    name: str = field(default_factory=lambda: f"stoker-{os.urandom(6).hex()}")
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    will_topic: str | None = None  # the broker publishes "offline" there when the link is lost

    def apply(self, client: Client) -> None:
        client.username_pw_set(self.username, self.password)
        if self.tls:
            client.tls_set_context(self.tls)
        if self.will_topic:
            client.will_set(self.will_topic, "offline", retain=True)


def read_secret(file: Path | str | None, key: str) -> str | None:
    """Raises InputError, which names the site file's `key`."""
    try:
        return Path(file).read_text("utf-8-sig").strip("\r\n") if file else None
    except (OSError, ValueError) as error:
        raise InputError(f"{key}: {file}: {getattr(error, 'strerror', 'it is not UTF-8')}") from error


def tls_context(ca_file: Path | str | None, key: str) -> ssl.SSLContext:
    """It trusts that CA, or else the system's. Raises InputError, which names the site file's `key`."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except (OSError, ValueError) as error:
        raise InputError(f"{key}: {ca_file}: {getattr(error, 'strerror', error)}") from error
    if ca_file:  # from Python 3.13 on, a CA needs extensions that `openssl req -x509` leaves out
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
