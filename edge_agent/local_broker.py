"""A link to the home's own MQTT broker, as the site file's `[local_broker]` describes it."""

from collections.abc import Callable

from edge_agent.drivers.logins import BrokerLogin, read_secret, tls_context
from edge_agent.site import Site
from stoker.wire.link import Link


def local_link(
    site: Site,
    on_message: Callable[[str, bytes], None],
    on_connect: Callable[[], None] = lambda: None,
    will_topic: str | None = None,
) -> Link:
    """Raises InputError if the password or the CA cannot be read."""
    broker, folder, key = site.file.local_broker, site.path.parent, f"{site.path}: local_broker"
    assert broker, "the site reader requires the table"
    password = read_secret(broker.password_file and folder / broker.password_file, f"{key}.password_file")
    ca_file = broker.ca_file and folder / broker.ca_file
    tls = tls_context(ca_file, f"{key}.ca_file") if broker.tls or ca_file else None
    login = BrokerLogin(username=broker.username, password=password, tls=tls, will_topic=will_topic)
    return Link([(broker.host, broker.port or (8883 if tls else 1883))], login, on_message, on_connect)


def link_faults(link: Link | None) -> list[str]:
    return [f"the local broker is {link.state}"] if link and not link.connected else []
