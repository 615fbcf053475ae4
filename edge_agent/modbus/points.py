"""A site file's devices and points, and how register words become values and back."""

import math
import struct
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from stoker.settings import Table

TableName = Literal["coil", "discrete", "input", "holding"]
TypeName = Literal["int16", "uint16", "int32", "uint32", "float32"]
WordOrder = Literal["big", "little"]  # big: the high word comes first
Number = Annotated[float, Field(strict=True)]
Seconds = Annotated[float, Field(strict=True, ge=0, le=7 * 86_400)]

_FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f"}


class Device(Table):
    address: str
    unit: int = Field(1, ge=0, le=255, strict=True)
    profile: str | None = None
    timeout_s: float | None = Field(None, ge=0.01, le=30)  # a second, or half a period if that is less
    keep_open: bool = True  # false for a gateway that takes one client and has others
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
            raise ValueError(f"{address!r} is not tcp://HOST:PORT, rtu+tcp://HOST:PORT or rtu:///dev/serial/by-id/NAME")
        return address if serial else f"{url.scheme}://{url.netloc}{'' if url.port else ':502'}"


class Place(NamedTuple):
    """Where a point is. Points with one place are one point, whichever dwelling names them."""

    device: str
    table: str
    register: int
    words: int


class Point(Table):
    device: str | None = None
    point: str | None = None  # a name in the device's profile, which supplies the keys that are not given here
    table: TableName | None = None
    address: int | None = Field(None, alias="register", ge=0, le=65535, strict=True)
    type: TypeName = "uint16"
    scale: Number = 1.0
    offset: Number = 0.0
    word_order: WordOrder = "big"

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float) -> float:
        if scale == 0:
            raise ValueError("the scale cannot be 0")
        return scale

    @property
    def is_bit(self) -> bool:
        return self.table in ("coil", "discrete")

    @cached_property
    def place(self) -> Place:
        return Place(str(self.device), str(self.table), self.address or 0, 2 if "32" in self.type else 1)

    def raw(self, words: list[int]) -> float:
        ordered = words[::-1] if self.word_order == "little" else words
        return struct.unpack(_FORMATS[self.type], struct.pack(f">{len(words)}H", *ordered))[0]

    def scaled(self, raw: float) -> float:
        # Single precision holds 7 digits, and 523 × 0.1 should read 52.3.
        return float(f"{raw * self.scale + self.offset:.{7 if self.type == 'float32' else 12}g}")

    def words(self, value: float, order: WordOrder | None = None) -> list[int]:
        """Raises ValueError if the value does not fit."""
        raw = (value - self.offset) / self.scale
        try:
            if self.is_bit and raw not in (0, 1):
                raise OverflowError
            data = struct.pack(_FORMATS[self.type], raw if self.type == "float32" else round(raw))
        except (struct.error, OverflowError) as error:
            raise ValueError(f"{value:g} does not fit {'a coil' if self.is_bit else self.type}") from error
        words = list(struct.unpack(f">{len(data) // 2}H", data))
        return words[::-1] if (order or self.word_order) == "little" else words


class Input(Point):
    value: Number | None = None  # a constant, in place of a device
    missing: list[Number] = Field(default_factory=list, max_length=16)  # raw values that mean "no sensor"
    min: Number = -math.inf
    max: Number = math.inf
    counter: bool = False  # the signal is this register's growth since the last tick

    def judge(self, words: list[int]) -> tuple[float, str]:
        """The value, or NaN and why there is none."""
        raw = self.raw(words)
        modulus = 2 ** (16 * len(words))  # manuals write the same sentinel as 0x8000 or as -32768
        if any(raw == mark or (self.type != "float32" and raw % modulus == mark % modulus) for mark in self.missing):
            return math.nan, f"the device reports no sensor ({raw:g})"
        if not math.isfinite(raw):
            return math.nan, "the device reports no number"
        value = self.scaled(raw)
        if not self.min <= value <= self.max:
            return math.nan, f"{value:g} is outside min..max"
        return value, ""


class Output(Point):
    release: Number | None = None  # the value that hands control back
    part: str | None = None  # one of the task's on/off parts, in place of the command itself
    map: list[Number] | None = Field(None, min_length=2, max_length=64)  # the value to write for command 0, 1, ...
    feedback: Input | None = None  # shows what the actuator has, whoever drives it
    write_word_order: WordOrder | None = None
    readback: bool = True
    refresh_s: Seconds = 0  # for a register that expires
    writes_per_day: int | None = Field(None, ge=4)  # for a register that wears out
    min_on_s: Seconds = 0
    min_off_s: Seconds = 0
    max_change_per_s: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.refresh_s and self.writes_per_day and self.writes_per_day < 86_400 / self.refresh_s + 4:
            raise ValueError("refresh_s alone would use up writes_per_day")
        return self
