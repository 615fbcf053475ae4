"""What a driver does: it reads points into samples, writes values, and releases outputs.

Plausibility, minimum times, rates and budgets are the same for every protocol, and belong in `edge_agent.points`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field, field_validator

from stoker.settings import Table
from stoker.tasks.task import Model

Number = Annotated[float, Field(strict=True)]


class DriverError(Exception):
    """A request failed. The message says why, in words for the installer."""


class Sample(NamedTuple):
    value: float = math.nan  # NaN whenever there is a fault
    age_s: float = 0.0  # 0 if the device was asked just now, and more for a value that it sent earlier
    fault: str = ""
    raw: float | None = None  # before scaling; None if the device gave nothing


class Device(Table):
    """A `[devices.NAME]` table. A driver's subclass adds its own keys."""

    shared_keys: ClassVar[tuple[str, ...]] = ()  # devices with the same address must agree on these
    address: str
    profile: str | None = None
    timeout_s: float | None = Field(None, ge=0.01, le=30)  # by default a second, or half a period if that is less


class Point(Table):
    """Where a value is on a device, and how it is coded there. A driver's subclass adds its own keys."""

    location_keys: ClassVar[tuple[str, ...]]  # the keys that tell one point of a device from another
    device: str
    scale: Number = 1.0
    offset: Number = 0.0

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float) -> float:
        if scale == 0:
            raise ValueError("the scale cannot be 0")
        return scale

    def __hash__(self) -> int:
        return hash(self.location)

    @cached_property
    def location(self) -> tuple[str, ...]:
        """The device's name, and the point's place on it. An output's budget and timers are stored under this."""
        keys = self.model_dump(by_alias=True)
        return tuple(str(keys[key]) for key in ("device", *self.location_keys))

    @property
    def is_bit(self) -> bool:
        return False

    @property
    def wraps_at(self) -> float:
        """The value at which a counter starts again from zero."""
        return math.inf

    def scaled(self, raw: float) -> float:
        return float(f"{raw * self.scale + self.offset:.12g}")  # 523 × 0.1 should read 52.3

    def raw_for(self, value: float) -> float:
        """The raw number that the device holds once this value is written. Raises ValueError if it does not fit."""
        return (value - self.offset) / self.scale

    def occupies(self, device: Device) -> Iterable[Hashable]:
        """All that a write changes, so that two outputs that overlap can be refused."""
        return [(device.address, self.location[1:])]

    def likely_mistakes(self) -> Iterator[tuple[str, str | float, str]]:
        """For `check` to try on a point that reads wrongly: a key, another value for it, and why that may be right."""
        return iter(())


class Driver(ABC):
    """Talks to all of a site's devices that use one protocol. It runs in the tick, so every call has a bounded time."""

    address_forms: ClassVar[dict[str, str]]  # each scheme that it serves, and how such an address is written
    device_type: ClassVar[type[Device]]
    input_type: ClassVar[type[Point]]
    output_type: ClassVar[type[Point]]
    example_heartbeat: ClassVar[str]  # for `init`: a watchdog's point, as TOML

    def __init__(self, devices: Mapping[str, Device], period_s: float) -> None:
        self.timeouts_s = {name: device.timeout_s or min(1.0, period_s / 2) for name, device in devices.items()}
        self.silent: dict[str, str] = {}  # the devices that do not answer, and why
        self.errors = 0  # failed requests

    @staticmethod
    @abstractmethod
    def example(model: type[Model]) -> str:
        """For `init`: commented `[signals]` and `[commands]` tables, on a device that is named "plant"."""

    @abstractmethod
    def read(self, points: list[Point]) -> dict[Point, Sample]:
        """A sample for every point. It never raises: a point that cannot be read has a fault."""

    @abstractmethod
    def write(self, point: Point, value: float) -> None:
        """Raises DriverError if the device did not take the value."""

    def release(self, point: Point, value: float) -> None:
        """Give an output back to the plant's own controller. By default this writes its `release` value."""
        self.write(point, value)

    def retry_now(self) -> None:  # noqa: B027
        """Ask silent devices at the next request, even if they were being left alone."""

    def rest(self) -> None:  # noqa: B027
        """The tick is over, and there will be no request until the next."""

    @abstractmethod
    def close(self) -> None: ...
