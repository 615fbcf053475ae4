"""The site file's keys for BACnet/IP devices and their objects."""

import ipaddress
import math
import re
import struct
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from edge_agent.drivers.settings import Device, Point, network_address

_KINDS = [f"{kind}-{use}" for kind in ("analog", "binary", "multi-state") for use in ("input", "output", "value")]
_KINDS += ["accumulator", "integer-value", "positive-integer-value", "large-analog-value", "pulse-converter"]
LAST_INSTANCE = 4_194_302


class BacnetObject(Point):
    location_keys = ("object",)
    object: str

    @field_validator("object")
    @classmethod
    def _known(cls, text: str) -> str:
        """It may be written as in bacpypes, `analog-input,1`, or as in BACnet's own texts, `analogInput:1`."""
        found = re.fullmatch(r"([a-z -]+?) *[,:] *(\d{1,7})", text.strip().lower().replace("_", "-"))
        kind = found and {each.replace("-", ""): each for each in _KINDS}.get(re.sub("[ -]", "", found[1]))
        if not found or not kind or int(found[2]) > LAST_INSTANCE:
            raise ValueError(f'{text!r} is not a kind of object and its number, such as "analog-input,1"')
        return f"{kind},{int(found[2])}"

    @property
    def is_bit(self) -> bool:
        return self.object.startswith("binary")

    @property
    def is_real(self) -> bool:
        return self.object.startswith(("analog", "pulse"))

    def scaled(self, raw: float) -> float:
        return super().scaled(float(f"{raw:.7g}") if self.is_real else raw)  # single precision holds 7 digits


class CommandedObject(BacnetObject):
    priority: int | None = Field(None, ge=3, le=16, strict=True)  # 1 and 2 are for life safety

    @field_validator("priority")
    @classmethod
    def _not_reserved(cls, priority: int) -> int:
        if priority == 6:
            raise ValueError("6 is reserved for minimum on and off times")
        return priority

    @property
    def relinquishes(self) -> bool:
        return self.priority is not None

    def raw_for(self, value: float) -> float:
        raw = super().raw_for(value)
        if (self.is_bit and raw not in (0, 1)) or (self.object.startswith("multi") and raw < 1) or abs(raw) > 3e38:
            raise ValueError(f"{value:g} does not fit {self.object}")
        if self.is_real:
            return struct.unpack("f", struct.pack("f", raw))[0]
        return raw if math.isnan(raw) or self.object.startswith("large") else round(raw)


class BacnetDevice(Device):
    input_type, output_type = BacnetObject, CommandedObject
    usual_timeout_s = 3.0
    bind: str | None = None  # our own end; by default a free port on the interface that leads to the device

    @field_validator("address")
    @classmethod
    def _known_form(cls, address: str) -> str:
        address = network_address(address, 47_808)
        _check_ip(address)
        return address

    @field_validator("bind")
    @classmethod
    def _host_and_port(cls, bind: str) -> str:
        _check_ip(f"//{bind}")
        return bind

    @staticmethod
    def example_keys(name: str, number: int, output: bool) -> dict[str, Any]:
        if output:
            return {"object": f"analog-value,{100 + number}", "priority": 10}
        return {"object": f"analog-input,{100 + number}"}


def _check_ip(address: str) -> None:
    url = urlsplit(address)
    host, _ = ipaddress.IPv4Address(url.hostname), url.port  # each raises ValueError if it is malformed
    if host.is_multicast or host.is_reserved:
        raise ValueError("give one machine's IPv4 address")
