"""`smart-grid`: the frequency and voltage of an island grid, with a generator and a stepped tap changer."""

from typing import Any, ClassVar

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.settings import Table
from stoker.tasks.process import Process, add_up, follow, within
from stoker.tasks.task import Limits, Signal, Span

NOMINAL_HZ = 50.0
TAPS, TAP_PU, TAP_WAIT_S = 8, 0.0125, 1.0
REACH_PU = 0.3  # how far the policy can set the generator from its present output


class GridLimits(Limits):
    frequency_band_hz: float = 1.0  # towards its edges the generator is forced the other way
    voltage_band_pu: float = 0.05  # beyond it the tap changer must step back


class Gains(Table):
    """Of droop with secondary control and virtual inertia, and a dead-band regulator for the taps.

    `stoker-bench study tuning` finds them.
    """

    droop_pu_hz: float = 3.25
    integral_pu_hz_s: float = 0.963
    inertia_pu_s_hz: float = 0.0376
    dead_band_pu: float = 0.00754


class SmartGrid(Process):
    name = "smart-grid"
    period_s = 0.1
    plant = "stoker.plants.island:Island"
    signals = (
        Signal("frequency_hz", 40, 60, frozen_s=600),
        Signal("voltage_pu", 0.5, 1.5, frozen_s=600),
        Signal("generator_pu", -0.1, 1.3),
        Signal("tap", -TAPS, TAPS),
    )
    features = (
        Span("frequency_error_hz", -0.2, 0.2),
        Span("frequency_rise_hz_s", -0.5, 0.5),
        Span("frequency_sum_hz_s", -0.3, 0.3),
        Span("voltage_error_pu", -0.02, 0.02),
        Span("slow_voltage_error_pu", -0.02, 0.02),
        Span("generator_pu", 0, 1),
        Span("generator_lead_pu", -REACH_PU, REACH_PU),
        Span("tap_wait_s", 0, TAP_WAIT_S),
    )
    commands = (Span("tap_position", -TAPS, TAPS), Span("generator_set_pu", 0, 1))
    max_step = (1.0, 0.2)
    safe = (0.0, 0.5)  # only to start from: without readings, `classical` holds both where they are
    tuning: ClassVar[dict[str, Any]] = Process.tuning | {"gamma": 0.9, "lam": 0.9, "rate": 0.008, "outlier": 0.02}
    limits_type = GridLimits
    limits: GridLimits
    gains = Gains()

    def __init__(self, agents: int = 1, limits: Limits | None = None) -> None:
        super().__init__(agents, limits)
        self.memory |= {"frequency_hz": np.full(agents, np.nan), "slow_pu": np.zeros(agents)}
        self.memory |= {name: np.zeros(agents) for name in ("rise_hz_s", "sum_hz_s", "secondary_pu", "tap_wait_s")}
        self.memory["generator_pu"] = np.full(agents, 0.5)

    def observe(self, readings: Arrays, now: Moment, elapsed_s: float) -> list[Array]:
        m, error_hz = self.memory, readings["frequency_hz"] - NOMINAL_HZ
        if not elapsed_s:  # a start: take the plant over as it is
            found = np.stack([readings["tap"].round(), readings["generator_pu"]], axis=1)
            m["last"] = np.where(np.isnan(found), m["last"], within(found, self.low, self.high))
            m["secondary_pu"] = m["last"][:, 1] - 0.5
        m["rise_hz_s"] = follow(m, "frequency_hz", readings["frequency_hz"], 0.7) / self.period_s
        m["tap_wait_s"] = np.maximum(np.where(m["change"][:, 0], TAP_WAIT_S, m["tap_wait_s"]) - self.period_s, 0).round(
            3
        )
        follow(m, "generator_pu", readings["generator_pu"])
        return [
            error_hz,
            m["rise_hz_s"],
            add_up(m, "sum_hz_s", error_hz * self.period_s, 1, keep=0.98),
            readings["voltage_pu"] - 1,
            add_up(m, "slow_pu", 0.2 * (readings["voltage_pu"] - 1), 1, keep=0.8),
            readings["generator_pu"],
            m["last"][:, 1] - readings["generator_pu"],
            m["tap_wait_s"],
        ]

    def command(self, action: Array) -> Array:
        """Both actions are changes: a step of the tap beyond ±0.5, and the set point from the present output."""
        m, action = self.memory, within(action, -1, 1)
        return np.stack([m["last"][:, 0] + action[:, 0].round(), m["generator_pu"] + REACH_PU * action[:, 1]], axis=1)

    def cost(self, readings: Arrays) -> Array:
        """Both deviations, over-voltage counting double, and wear of the tap changer and the governor."""
        volts, change = (readings["voltage_pu"] - 1) / 0.02, self.memory["change"]
        deviation = (
            np.hypot((readings["frequency_hz"] - NOMINAL_HZ) / 0.15, 1)
            - 1
            + (np.hypot(volts, 1) - 1) * (1 + (volts > 0))
        )
        return deviation + 0.5 * np.abs(change[:, 0]) + 5 * change[:, 1] ** 2

    def classical(self, readings: Arrays) -> Array:
        gains, m = self.gains, self.memory
        error_hz, error_pu = readings["frequency_hz"] - NOMINAL_HZ, readings["voltage_pu"] - 1
        secondary = add_up(m, "secondary_pu", -gains.integral_pu_hz_s * error_hz * self.period_s, 0.5)
        generator = 0.5 + secondary - gains.droop_pu_hz * error_hz - gains.inertia_pu_s_hz * m["rise_hz_s"]
        tap = m["last"][:, 0] + (error_pu < -gains.dead_band_pu) - (error_pu > gains.dead_band_pu)
        return np.stack([tap, np.where(np.isnan(generator), m["last"][:, 1], generator)], axis=1)

    def filter(self, readings: Arrays, proposed: Array) -> tuple[Array, Array]:
        waiting = self.memory["tap_wait_s"] > 0  # the mechanism is still moving
        return super().filter(readings, np.where(waiting[:, None] & [True, False], self.memory["last"], proposed))

    def bounds(self, readings: Arrays) -> tuple[Array, Array]:
        m, limits = self.memory, self.limits
        ahead_hz = readings["frequency_hz"] - NOMINAL_HZ + 0.8 * m["rise_hz_s"]
        error_pu, free = readings["voltage_pu"] - 1, m["tap_wait_s"] <= 0
        edges = []
        for sign in (-1, 1):
            room = np.floor((limits.voltage_band_pu - sign * error_pu) / TAP_PU).clip(-1, 1)
            generator = readings["generator_pu"] + 0.4 * (sign * limits.frequency_band_hz - ahead_hz)
            edges.append(np.stack([m["last"][:, 0] + sign * room * free, generator], axis=1))
        return edges[0], edges[1]

    def whole(self, commands: Array) -> Array:
        return np.where([True, False], commands.round(), commands)

    def indicators(self, readings: Arrays) -> Arrays:
        return {
            "off_frequency": np.abs(readings["frequency_hz"] - NOMINAL_HZ) > 0.2,
            "off_voltage": np.abs(readings["voltage_pu"] - 1) > 0.02,
        }
