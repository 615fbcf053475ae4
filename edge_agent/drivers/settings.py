"""The keys that every device and point has in the site file, and what is read from a point."""

import math
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from stoker.settings import Table

Number = Annotated[float, Field(strict=True)]
Topic = Annotated[str, Field(pattern=r"^[^+#\x00$][^+#\x00]{0,199}\Z")]  # of MQTT, without wildcards
EntityId = Annotated[str, Field(pattern=r"^[a-z0-9_]+\.[a-z0-9_]+\Z", max_length=255)]  # in Home Assistant
Mistake = tuple[str, str | float, str]  # a key, another value for it, and why that may be right


class Sample(NamedTuple):
    value: float = math.nan  # NaN whenever there is a fault
    age_s: float = 0.0  # 0 if the device was asked just now, and more for a value that it sent earlier
    fault: str = ""
    raw: float | None = None  # before scaling; None if the device gave nothing, and NaN for a relinquished output
    # What the device makes of a raw value that is written to it, where only the device knows that.
    step: float = 0.0
    lowest: float = -math.inf
    highest: float = math.inf


class Point(Table):
    """Where a value is on a device, and how it is coded there. A protocol's subclass adds its own keys."""

    location_keys: ClassVar[tuple[str, ...]]  # the keys that tell one point of a device from another
    pushed: ClassVar[bool] = False  # the device sends it when it likes, so it can grow old
    reported: ClassVar[bool] = False  # an output that cannot be asked, so what it last said may no longer be true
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
        return tuple(str(keys[key]) for key in ("device", *self.location_keys) if keys[key] is not None)

    @property
    def is_bit(self) -> bool:
        return False

    @property
    def readable(self) -> bool:
        """An output that is not is written in every tick."""
        return True

    @property
    def relinquishes(self) -> bool:
        """Whether the protocol itself can hand this output back, with no `release` value."""
        return False

    @property
    def wraps_at(self) -> float:
        """The value at which a counter starts again from zero."""
        return math.inf

    def scaled(self, raw: float) -> float:
        return float(f"{raw * self.scale + self.offset:.12g}")  # 523 × 0.1 should read 52.3

    def sample_of(self, raw: float, **facts: float) -> Sample:
        if not math.isfinite(raw):
            return Sample(fault="the device reports no number", raw=math.inf)
        return Sample(self.scaled(raw), raw=raw)._replace(**facts)  # type: ignore[arg-type]

    def raw_for(self, value: float) -> float:
        """The raw number that the device holds once this value is written. Raises ValueError if it does not fit."""
        return float(f"{(value - self.offset) / self.scale:.12g}")

    def holds(self, sample: Sample, value: float) -> bool:
        """Whether the sample shows this value. NaN stands for a relinquished output."""
        if sample.raw is None or math.isnan(value):
            return sample.raw is not None and math.isnan(sample.raw)
        try:
            wanted = min(max(self.raw_for(value), sample.lowest), sample.highest)
        except ValueError:
            return False
        return abs(sample.raw - wanted) <= 0.5001 * sample.step

    def occupies(self, device: "Device") -> Iterable[Hashable]:
        """All that a write changes, so that two outputs that overlap can be refused."""
        return [(device.address, self.location[1:])]

    def likely_mistakes(self) -> Iterator[Mistake]:
        """For `check` to try on a point that reads wrongly."""
        return iter(())


class Device(Table):
    """A `[devices.NAME]` table. A protocol's subclass adds its own keys."""

    input_type: ClassVar[type[Point]]
    output_type: ClassVar[type[Point]]
    shared_keys: ClassVar[tuple[str, ...]] = ()  # devices with the same address must agree on these
    usual_timeout_s: ClassVar[float] = 1.0  # or half a period, if that is less
    address: str
    profile: str | None = None
    timeout_s: float | None = Field(None, ge=0.01, le=30)

    @classmethod
    def with_paths(cls, values: dict[str, Any], beside: Path, state_dir: Path) -> dict[str, Any]:
        """The table with each key that names a file made relative to the site file."""
        files = {key: value for key, value in values.items() if key.endswith("_file") and isinstance(value, str)}
        return values | {key: str(beside / value) for key, value in files.items()}

    @staticmethod
    def example_keys(name: str, number: int, output: bool) -> dict[str, Any]:
        """The keys of a signal or a command, as `stoker-bench plant` serves it for its first unit."""
        raise NotImplementedError

    def likely_mistakes(self) -> Iterator[Mistake]:
        """For `check` to try on a device that leaves requests unanswered."""
        return iter(())


def network_address(address: str, default_port: int, path: bool = False) -> str:
    """With its port. Raises ValueError if it is not a host and perhaps a port."""
    url = urlsplit(address.strip())
    if url.username or url.password:
        raise ValueError("an address may not hold a user or a password; secrets go in files")
    if not url.hostname or url.port == 0 or url.query or url.fragment or (url.path.strip("/") and not path):
        raise ValueError(f"{address!r} is not {url.scheme}://HOST:PORT")
    return f"{url.scheme}://{url.netloc}{'' if url.port else f':{default_port}'}{url.path if path else ''}"
