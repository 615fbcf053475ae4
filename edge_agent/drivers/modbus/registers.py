"""The site file's keys for Modbus devices and points, and how register words become values and back."""

import math
import struct
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator

from edge_agent.drivers.driver import Device, Number, Point, Sample

WordOrder = Literal["big", "little"]  # big: the high word comes first

ADDRESS_FORMS = {"tcp": "tcp://HOST:PORT", "rtu+tcp": "rtu+tcp://HOST:PORT", "rtu": "rtu:///dev/serial/by-id/NAME"}
BIT_TABLES = ("coil", "discrete")
_FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f"}


class ModbusDevice(Device):
    shared_keys = ("baudrate", "parity", "stopbits", "keep_open")
    unit: int = Field(1, ge=0, le=255, strict=True)
    keep_open: bool = True  # false for a gateway that takes one client at a time, and has other clients
    write_multiple: bool = False  # use function 16 for single registers too
    baudrate: int = Field(19200, ge=300, le=4_000_000)
    parity: Literal["N", "E", "O"] = "N"
    stopbits: Literal[1, 2] = 1

    @field_validator("address")
    @classmethod
    def _known_form(cls, address: str) -> str:
        url = urlsplit(address := address.strip())
        serial = url.scheme == "rtu" and url.path.startswith("/") and not url.netloc
        network = url.scheme in ("tcp", "rtu+tcp") and url.hostname and url.port != 0 and url.path in ("", "/")
        if not (serial or network) or url.query or url.fragment:
            raise ValueError(f"{address!r} is not one of {', '.join(ADDRESS_FORMS.values())}")
        return address if serial else f"{url.scheme}://{url.netloc}{'' if url.port else ':502'}"


class Place(NamedTuple):
    """A run of registers or bits."""

    device: str
    table: str
    register: int
    words: int


class Register(Point):
    location_keys = ("table", "register")
    table: Literal["coil", "discrete", "input", "holding"]
    type: Literal["int16", "uint16", "int32", "uint32", "float32"] = "uint16"
    address: int = Field(alias="register", ge=0, le=65535, strict=True)
    word_order: WordOrder = "big"

    @field_validator("type")
    @classmethod
    def _not_for_bits(cls, name: str, info: ValidationInfo) -> str:
        if info.data.get("table") in BIT_TABLES:
            raise ValueError(f"a {info.data['table']} is one bit, and has no type")
        return name

    @field_validator("address")
    @classmethod
    def _leaves_room(cls, address: int, info: ValidationInfo) -> int:
        if address == 65535 and "32" in info.data.get("type", ""):
            raise ValueError("a 32-bit value does not fit in the last register")
        return address

    @cached_property
    def place(self) -> Place:
        return Place(self.device, self.table, self.address, 2 if "32" in self.type else 1)

    @property
    def is_bit(self) -> bool:
        return self.table in BIT_TABLES

    @property
    def wraps_at(self) -> float:
        return math.inf if self.type == "float32" else 2 ** (16 * self.place.words) * abs(self.scale)

    def scaled(self, raw: float) -> float:
        if self.type == "float32":
            return float(f"{raw * self.scale + self.offset:.7g}")  # single precision holds 7 digits
        return super().scaled(raw)

    def raw_for(self, value: float) -> float:
        return self._raw(self.words(value))

    def words(self, value: float, order: WordOrder | None = None) -> list[int]:
        """Raises ValueError if the value does not fit."""
        raw = super().raw_for(value)
        try:
            if self.is_bit and raw not in (0, 1):
                raise OverflowError
            data = struct.pack(_FORMATS[self.type], raw if self.type == "float32" else round(raw))
        except (struct.error, OverflowError) as error:
            raise ValueError(f"{value:g} does not fit {'a coil' if self.is_bit else self.type}") from error
        words = list(struct.unpack(f">{len(data) // 2}H", data))
        return words[::-1] if (order or self.word_order) == "little" else words

    def sample(self, words: list[int]) -> Sample:
        raw = self._raw(words)
        if not math.isfinite(raw):
            return Sample(fault="the device reports no number", raw=raw)
        return Sample(self.scaled(raw), raw=raw)

    def _raw(self, words: list[int]) -> float:
        ordered = words[::-1] if self.word_order == "little" else words
        return struct.unpack(_FORMATS[self.type], struct.pack(f">{len(words)}H", *ordered))[0]


class InputRegister(Register):
    missing: list[Number] = Field(default_factory=list, max_length=16)  # raw values that mean "no sensor"

    def sample(self, words: list[int]) -> Sample:
        raw = self._raw(words)
        modulus = 2 ** (16 * len(words))  # manuals write the same sentinel as 0x8000 or as -32768
        if any(raw == mark or (self.type != "float32" and raw % modulus == mark % modulus) for mark in self.missing):
            return Sample(fault=f"the device reports no sensor ({raw:g})", raw=raw)
        return super().sample(words)

    def likely_mistakes(self) -> Iterator[tuple[str, str | float, str]]:
        if self.place.words == 2:
            yield "word_order", "big" if self.word_order == "little" else "little", "the words may be swapped"
        if 30_001 <= self.address <= 49_999 and self.address % 10_000:
            yield "register", self.address % 10_000 - 1, "that is a manual's number, not a wire address"
        if self.address > 0:
            yield "register", self.address - 1, "manuals often count from 1, and the wire from 0"
        if self.address < 65_534:
            yield "register", self.address + 1, "the address may be off by one"
        if not self.is_bit:
            yield "table", "input" if self.table == "holding" else "holding", "it may be in the other table"
            for factor in (10, 100):
                yield "scale", self.scale / factor, "the device may count in fractions"


class OutputRegister(Register):
    write_word_order: WordOrder | None = None

    @field_validator("table")
    @classmethod
    def _writable(cls, table: str) -> str:
        if table not in ("coil", "holding"):
            raise ValueError(f'only "coil" and "holding" can be written, not {table!r}')
        return table

    def occupies(self, device: Device) -> Iterable[Hashable]:
        assert isinstance(device, ModbusDevice)
        return [(device.address, device.unit, self.table, self.address + word) for word in range(self.place.words)]
