"""The protocols that an agent speaks. Each is loaded only when a site uses it."""

from pkgutil import resolve_name
from typing import NamedTuple

from edge_agent.drivers.settings import Device


class Protocol(NamedTuple):
    folder: str
    forms: dict[str, str]  # each scheme that it serves, and how such an address is written
    device: str  # the classes in the folder's `settings.py` and `driver.py`
    driver: str
    library: str = ""  # that the light install lacks

    @property
    def device_type(self) -> type[Device]:
        return resolve_name(f"edge_agent.drivers.{self.folder}.settings:{self.device}")


MODBUS = Protocol(
    "modbus",
    {"tcp": "tcp://HOST:PORT", "rtu+tcp": "rtu+tcp://HOST:PORT", "rtu": "rtu:///dev/serial/by-id/NAME"},
    "ModbusDevice",
    "Modbus",
)
PROTOCOLS = (
    MODBUS,
    Protocol("mqtt", {"mqtt": "mqtt://HOST:PORT", "mqtts": "mqtts://HOST:PORT"}, "Broker", "Mqtt"),
    Protocol(
        "entities",
        {"homeassistant": "homeassistant://HOST:PORT", "homeassistants": "homeassistants://HOST:PORT"},
        "HomeAssistantServer",
        "Entities",
    ),
    Protocol("bacnet", {"bacnet": "bacnet://HOST:PORT"}, "BacnetDevice", "Bacnet", "bacpypes3"),
    Protocol("opcua", {"opc.tcp": "opc.tcp://HOST:PORT"}, "OpcServer", "OpcUa", "asyncua"),
    Protocol("files", {"file": "file:///FOLDER"}, "Folder", "Files"),
)


def protocol_for(address: str) -> Protocol:
    """Raises ValueError if none serves the address's scheme."""
    for protocol in PROTOCOLS:
        if address.strip().partition(":")[0].lower() in protocol.forms:
            return protocol
    forms = [form for protocol in PROTOCOLS for form in protocol.forms.values()]
    raise ValueError(f"{address!r} is not {', '.join(forms[:-1])} or {forms[-1]}")
