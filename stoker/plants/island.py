"""An island grid: one generator's swing equation, a feeder with load and solar, and a tap changer. Per unit."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.plants.sites import Sites

TRIP_HZ, TRIP_PU = 2.5, 0.1
TAP_TICKS = 10  # the mechanism needs a second for a step


class Island(Sites):
    def __init__(self, agents: int, seed: int, test: bool) -> None:
        super().__init__(agents, seed, test)
        self._inertia_s = self.parameter(4, 7, unusual=3)
        self._governor_s = self.parameter(0.4, 0.8, unusual=1.0)
        self._damping = self.parameter(0.8, 1.6)
        self._feeder = self.parameter(0.08, 0.14, unusual=0.18)
        self._load = self._wanted_load = self.random.uniform(0.55, 0.75, agents)
        self._solar = self._wanted_solar = self.random.uniform(0, 0.3, agents)
        self._reactive = self.random.uniform(0, 0.3, agents)
        self._generator = self._load - self._solar
        self._slip, self._tap = np.zeros((2, agents))
        self._since_step = np.full(agents, TAP_TICKS)

    def _voltage(self) -> Array:
        return 1.06 + 0.0125 * self._tap - self._feeder * (self._load - self._solar + 0.5 * self._reactive)

    def readings(self) -> Arrays:
        noise = self.random.standard_normal((3, self.agents))
        return {
            "frequency_hz": 50 * (1 + self._slip) + 0.002 * noise[0],
            "voltage_pu": self._voltage() + 0.0005 * noise[1],
            "generator_pu": self._generator + 0.002 * noise[2],
            "tap": self._tap,
        }

    def advance(self, commands: Array) -> Array:
        tap, wanted = np.fmin(np.fmax(commands, [-8, 0]), [8, 1]).T
        moved = tap - self._tap
        allowed = (tap == commands[:, 0]) & (wanted == commands[:, 1])
        allowed &= (moved == 0) | ((np.abs(moved) == 1) & (self._since_step >= TAP_TICKS))
        self._tap, self._since_step = tap, np.where(moved, 1, self._since_step + 1)
        self._generator = self._generator + (wanted - self._generator) * self.period_s / self._governor_s
        voltage = self._voltage()
        surplus = self._generator + self._solar - self._load * voltage**1.5 - self._damping * self._slip
        self._slip = self._slip + surplus * self.period_s / (2 * self._inertia_s)
        self._wanted_load = self.jump(self._wanted_load, 6, 0.55, 0.75)
        self._wanted_solar = self.jump(self._wanted_solar, 15, 0, 0.3)
        self._reactive = self.jump(self._reactive, 12, 0, 0.3)
        self._load = self._load + 0.4 * (self._wanted_load - self._load)
        self._solar = self._solar + 0.04 * (self._wanted_solar - self._solar)  # clouds take seconds
        return allowed & (np.abs(50 * self._slip) < TRIP_HZ) & (np.abs(voltage - 1) < TRIP_PU)
