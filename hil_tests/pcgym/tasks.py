"""PC-Gym's two plants as a user would describe them. They have no simulator, since `learn` needs none."""

from typing import ClassVar

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.tasks.process import Process
from stoker.tasks.task import Limits, Signal, Span


class Loops(Process):
    """Each command holds one signal at its set point, whose name ends in `_set`."""

    controlled: ClassVar[tuple[str, ...]]  # for each command
    large_error: ClassVar[float]
    # The PI's settings for each command, from `python -m hil_tests.pcgym tune`. The integral gain is for a tick.
    gain: Array
    integral_gain: Array
    bias: Array

    def __init__(self, agents: int = 1, limits: Limits | None = None) -> None:
        super().__init__(agents, limits)
        self.memory["integral"] = np.zeros_like(self.last)

    def errors(self, readings: Arrays) -> Array:
        return np.column_stack([readings[f"{name}_set"] - readings[name] for name in self.controlled])

    def cost(self, readings: Arrays) -> Array:
        return ((self.errors(readings) / self.large_error) ** 2).sum(axis=1)

    def classical(self, readings: Arrays) -> Array:
        """A PI whose integral stands still while its output is saturated, or a reading is missing."""
        errors = self.errors(readings)
        integral = self.memory["integral"] + self.integral_gain * errors
        wanted = self.bias + self.gain * errors + integral
        free = (wanted > self.low) & (wanted < self.high)
        self.memory["integral"] = np.where(free, integral, self.memory["integral"])
        return np.clip(wanted, self.low, self.high)


class Cstr(Loops):
    """A stirred reactor. Warmer coolant speeds the reaction up, which lowers the concentration `ca`, in mol/L."""

    name = "pcgym-cstr"
    period_s = 26.0
    signals = (Signal("ca", 0.5, 1), Signal("reactor_k", 290, 400), Signal("ca_set", 0.5, 1, moved=False))
    features = (
        Span("ca", 0.8, 0.92),
        Span("reactor_k", 315, 332),
        Span("ca_set", 0.83, 0.91),
        Span("error", -0.04, 0.04),
    )
    commands = (Span("coolant_k", 295, 302),)
    controlled = ("ca",)
    large_error = 0.03
    gain = np.array([-111.6])
    integral_gain = np.array([-32.2])
    bias = np.array([301.96])

    def observe(self, readings: Arrays, now: Moment, elapsed_s: float) -> list[Array]:
        return [readings["ca"], readings["reactor_k"], readings["ca_set"], *self.errors(readings).T]


class FourTank(Loops):
    """Pump 1 fills tank 4 and pump 2 fills tank 3, which drain into tanks 2 and 1. Levels are in metres."""

    name = "pcgym-four-tank"
    period_s = 1000 / 60
    signals = (
        *(Signal(name, 0, 1.5) for name in ("h1", "h2", "h3", "h4")),
        Signal("h3_set", 0, 1, moved=False),
        Signal("h4_set", 0, 1, moved=False),
    )
    features = (
        *(Span(name, 0, 0.6) for name in ("h4_filtered", "h3_filtered", "h4_set", "h3_set")),
        *(Span(name, -0.2, 0.2) for name in ("h4_error", "h3_error", "h4_filtered_error", "h3_filtered_error")),
    )
    commands = (Span("pump_1_v", 0.1, 10), Span("pump_2_v", 0.1, 10))
    controlled = ("h4", "h3")
    large_error = 0.2
    gain = np.array([52.9, 45.4])
    integral_gain = np.array([16.9, 14.5])
    bias = np.array([9.15, 6.34])

    def __init__(self, agents: int = 1, limits: Limits | None = None) -> None:
        super().__init__(agents, limits)
        self.memory["filtered"] = np.full_like(self.last, np.nan)

    def advance(self, readings: Arrays, now: Moment, elapsed_s: float) -> None:
        """The levels are noisy, so the policy also sees them filtered. The filter starts afresh after a gap."""
        levels, before = np.column_stack([readings[name] for name in self.controlled]), self.memory["filtered"]
        self.memory["filtered"] = np.where(np.isnan(before) | (elapsed_s == 0), levels, (before + levels) / 2)

    def observe(self, readings: Arrays, now: Moment, elapsed_s: float) -> list[Array]:
        filtered = self.memory["filtered"]
        set_points = np.column_stack([readings[f"{name}_set"] for name in self.controlled])
        return list(np.hstack([filtered, set_points, self.errors(readings), set_points - filtered]).T)
