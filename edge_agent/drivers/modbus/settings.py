"""The site file's keys for Modbus devices and points, and how register words become values and back."""

import math
import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field, StrictInt, ValidationInfo, field_validator, model_validator

from edge_agent.drivers.protocols import MODBUS
from edge_agent.drivers.settings import Device, Mistake, Number, Point, Sample

WordOrder = Literal["big", "little"]  # big: the high word comes first

BIT_TABLES = ("coil", "discrete")
_FORMATS = {
    "int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "int64": ">q", "uint64": ">Q",
    "float32": ">f", "float64": ">d",
}  # fmt: skip
LARGEST_EXPONENT = 10  # in a scale register


class Place(NamedTuple):
    """A run of registers or bits."""

    device: str
    table: str
    register: int
    words: int

    @classmethod
    def around(cls, places: Sequence["Place"]) -> "Place":
        first, end = min(places), max(place.register + place.words for place in places)
        return first._replace(words=end - first.register)


class Register(Point):
    location_keys = ("table", "register")
    table: Literal["coil", "discrete", "input", "holding"]
    type: Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"] = "uint16"
    address: int = Field(alias="register", ge=0, le=65535, strict=True)
    word_order: WordOrder = "big"
    scale_register: int | None = Field(None, ge=0, le=65535, strict=True)  # a power of ten, as in SunSpec

    @field_validator("type", "scale_register", "bit", check_fields=False)
    @classmethod
    def _not_for_bits(cls, value: object, info: ValidationInfo) -> object:
        if info.data.get("table") in BIT_TABLES:
            raise ValueError(f"a {info.data['table']} is one bit, and has no {info.field_name}")
        return value

    @field_validator("address")
    @classmethod
    def _leaves_room(cls, address: int, info: ValidationInfo) -> int:
        if address + _words(info.data.get("type", "uint16")) > 65536:
            raise ValueError("the value does not fit in the last registers")
        return address

    @cached_property
    def place(self) -> Place:
        return Place(self.device, self.table, self.address, _words(self.type))

    @cached_property
    def places(self) -> list[Place]:
        """The value's, and that of its scale register if it has one."""
        scale = [] if self.scale_register is None else [Place(self.device, self.table, self.scale_register, 1)]
        return [self.place, *scale]

    @property
    def span(self) -> Place:
        """A scale can change at any time, so it is best read in one request with its value."""
        return Place.around(self.places)

    @property
    def is_float(self) -> bool:
        return self.type.startswith("float")

    @property
    def is_bit(self) -> bool:
        return self.table in BIT_TABLES

    @property
    def wraps_at(self) -> float:
        return (
            math.inf
            if self.is_float or self.scale_register is not None
            else 2 ** (16 * self.place.words) * abs(self.scale)
        )

    def scaled(self, raw: float) -> float:
        if self.type == "float32":
            return float(f"{raw * self.scale + self.offset:.7g}")  # single precision holds 7 digits
        return super().scaled(raw)

    def raw_for(self, value: float) -> float:
        return self._raw(self.words(value)) if self.scale_register is None else super().raw_for(value)

    def words(self, value: float, order: WordOrder | None = None, exponent: int = 0) -> list[int]:
        """Raises ValueError if the value does not fit."""
        raw = super().raw_for(value) / 10**exponent
        try:
            if self.is_bit and raw not in (0, 1):
                raise OverflowError
            data = struct.pack(_FORMATS[self.type], raw if self.is_float else round(raw))
        except (struct.error, OverflowError) as error:
            raise ValueError(f"{value:g} does not fit {'a coil' if self.is_bit else self.type}") from error
        words = list(struct.unpack(f">{len(data) // 2}H", data))
        return words[::-1] if (order or self.word_order) == "little" else words

    def exponent_in(self, words: list[int]) -> int:
        """Raises ValueError if a scale register holds none."""
        if abs(exponent := struct.unpack(">h", words[0].to_bytes(2))[0]) > LARGEST_EXPONENT:
            raise ValueError(f"scale_register {self.scale_register} holds {exponent}, which is no power of ten")
        return exponent

    def sample(self, words: list[int], scale_words: list[int] | None = None) -> Sample:
        if not scale_words:
            return self.sample_of(self._raw(words))
        try:
            step = 10.0 ** self.exponent_in(scale_words)
        except ValueError as error:
            return Sample(fault=str(error))
        return self.sample_of(self._raw(words) * step, step=step)

    def _raw(self, words: list[int]) -> float:
        ordered = words[::-1] if self.word_order == "little" else words
        return struct.unpack(_FORMATS[self.type], struct.pack(f">{len(words)}H", *ordered))[0]


class InputRegister(Register):
    missing: list[StrictInt | Number] = Field(default_factory=list, max_length=16)  # raw values that mean "no sensor"
    bit: int | None = Field(None, ge=0, strict=True)  # counted from the lowest

    @model_validator(mode="after")
    def _has_bit(self) -> Self:
        if self.bit is not None and (self.is_float or self.bit >= 16 * self.place.words or len(self.places) > 1):
            raise ValueError(f"a {self.type} has no bit {self.bit}, or it has a scale register")
        return self

    def sample(self, words: list[int], scale_words: list[int] | None = None) -> Sample:
        raw = self._raw(words)
        modulus = 2 ** (16 * len(words))  # manuals write the same sentinel as 0x8000 or as -32768
        if any(raw == mark or (not self.is_float and raw % modulus == int(mark) % modulus) for mark in self.missing):
            return Sample(fault=f"the device reports no sensor ({raw:g})", raw=raw)
        return super().sample(words, scale_words) if self.bit is None else self.sample_of(int(raw) >> self.bit & 1)

    def likely_mistakes(self) -> Iterator[Mistake]:
        if self.place.words > 1:
            yield "word_order", "big" if self.word_order == "little" else "little", "the words may be swapped"
        if 30_001 <= self.address <= 49_999 and self.address % 10_000:
            yield "register", self.address % 10_000 - 1, "that is a manual's number, not a wire address"
        if self.address > 0:
            yield "register", self.address - 1, "manuals often count from 1, and the wire from 0"
        if self.address < 65_532:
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


class ModbusDevice(Device):
    input_type, output_type = InputRegister, OutputRegister
    shared_keys = ("baudrate", "parity", "stopbits", "keep_open")
    unit: int = Field(1, ge=0, le=255, strict=True)
    keep_open: bool = True  # false for a gateway that takes one client at a time, and has other clients
    write_multiple: bool = False  # use function 16 for single registers too
    connect_delay_s: float = Field(0.0, ge=0, le=10)  # quiet after connecting
    request_gap_s: float = Field(0.0, ge=0, le=10)  # quiet between requests
    max_registers: int = Field(64, ge=1, le=125, strict=True)  # in one read; small devices take fewer than 125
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
            raise ValueError(f"{address!r} is not one of {', '.join(MODBUS.forms.values())}")
        return address if serial else f"{url.scheme}://{url.netloc}{'' if url.port else ':502'}"

    def likely_mistakes(self) -> Iterator[Mistake]:
        yield "request_gap_s", max(0.25, 2 * self.request_gap_s), "it needs quiet between requests"
        yield "connect_delay_s", max(2.0, 2 * self.connect_delay_s), "it needs quiet after a connect"
        yield "timeout_s", 3 * (self.timeout_s or 1.0), "it is slow"


def _words(kind: str) -> int:
    return struct.calcsize(_FORMATS[kind]) // 2
