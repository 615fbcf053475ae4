"""The keys that a signal or a command has in the site file, whatever its protocol."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from edge_agent.drivers.connections import Samples
from edge_agent.drivers.driver import Number, Point, Sample
from stoker.clock import DAY_S
from stoker.settings import Table

Seconds = Annotated[float, Field(strict=True, ge=0, le=7 * DAY_S)]


class Input(Table):
    point: Point | None = None  # None for a constant
    value: Number = math.nan  # the constant
    min: Number = -math.inf
    max: Number = math.inf
    counter: bool = False  # the signal is this point's growth since the last tick

    def sample(self, samples: Samples) -> Sample:
        """Its point's sample, with a fault if that is outside min..max."""
        sample = samples[self.point] if self.point else Sample(self.value)
        if sample.fault or self.min <= sample.value <= self.max:
            return sample
        return sample._replace(value=math.nan, fault=f"{sample.value:g} is outside min..max")


class Output(Table):
    point: Point
    release: Number | None = None  # the value that hands control back
    part: str | None = None  # one of the task's on/off parts, in place of the command itself
    map: list[Number] | None = Field(None, min_length=2, max_length=64)  # the value to write for command 0, 1, ...
    feedback: Input | None = None  # shows what the actuator has, whoever drives it
    readback: bool = True
    refresh_s: Seconds = 0  # for a value that expires
    writes_per_day: int | None = Field(None, ge=4)  # for a device whose memory wears out
    min_on_s: Seconds = 0
    min_off_s: Seconds = 0
    max_change_per_s: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.refresh_s and self.writes_per_day and self.writes_per_day < DAY_S / self.refresh_s + 4:
            raise ValueError("refresh_s alone would use up writes_per_day")
        return self


@dataclass(frozen=True)
class Dwelling:
    signals: dict[str, Input]
    commands: dict[str, list[Output]]

    @property
    def constants(self) -> list[str]:
        return [name for name, signal in self.signals.items() if not signal.point]

    @property
    def longest_minimum_s(self) -> float:
        """Of its outputs' minimum on and off times."""
        outputs = [output for outputs in self.commands.values() for output in outputs]
        return max((max(output.min_on_s, output.min_off_s) for output in outputs), default=0.0)


def qualified(dwelling: str, name: str) -> str:
    return f"{dwelling}.{name}" if dwelling else name


def points_of(*inputs: Input | None) -> list[Point]:
    """What must be read for these inputs. One that is absent or a constant needs nothing."""
    return [each.point for each in inputs if each and each.point]
