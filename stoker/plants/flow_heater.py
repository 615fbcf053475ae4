"""An electric flow heater: an element, a stirred chamber, and a pipe to the outlet sensor."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.plants.sites import Sites

WATER_KJ = 4.186  # for each litre and kelvin
HISTORY = 64  # ticks; more than the longest dead time
HOTTEST_WATER_C, HOTTEST_ELEMENT_C = 95.0, 200.0


class FlowHeater(Sites):
    def __init__(self, agents: int, seed: int, test: bool) -> None:
        super().__init__(agents, seed, test)
        self._rated_kw = self.parameter(21, 27)
        self._chamber_l = self.parameter(0.35, 0.55, unusual=0.9)
        self._pipe_l = self.parameter(0.025, 0.05, unusual=0.08)
        self._element_kw_k = self.parameter(0.25, 0.35)
        self._element_kj_k = self.parameter(0.25, 0.4, unusual=0.55)
        self._inlet_c = self.parameter(10, 20)
        self._set_point_c = self.random.uniform(40, 60, agents)
        self._flow = self._wanted_flow = self.random.uniform(2, 6, agents)
        self._water_c, self._element_c = self._set_point_c - 5, self._set_point_c + 20
        self._history_c = np.tile(self._water_c, (HISTORY, 1))
        self._sites = np.arange(agents)

    def readings(self) -> Arrays:
        ticks = self._pipe_l / (self._flow / 60) / self.period_s  # the dead time
        whole = ticks.astype(int)
        newer, older = self._history_c[(self.ticks - whole - [[0], [1]]) % HISTORY, self._sites]
        noise = self.random.standard_normal((3, self.agents))
        return {
            "outlet_c": newer + (ticks - whole) * (older - newer) + 0.03 * noise[0],
            "set_point_c": self._set_point_c,
            "inlet_c": self._inlet_c,
            "flow_l_min": self._flow + 0.02 * noise[1],
            "element_c": self._element_c + 0.2 * noise[2],
        }

    def advance(self, commands: Array) -> Array:
        volts, dt = commands[:, 0], self.period_s
        passed_kw = self._element_kw_k * (self._element_c - self._water_c)
        power_kw = self._rated_kw * (np.fmin(np.fmax(volts, 0), 400) / 400) ** 2
        self._element_c = self._element_c + (power_kw - passed_kw) * dt / self._element_kj_k
        lost_kw = self._flow / 60 * WATER_KJ * (self._water_c - self._inlet_c) + 0.004 * (self._water_c - 20)
        self._water_c = self._water_c + (passed_kw - lost_kw) * dt / (WATER_KJ * self._chamber_l)
        self._history_c[(self.ticks + 1) % HISTORY] = self._water_c
        self._set_point_c = self.jump(self._set_point_c, 25, 40, 60)
        self._wanted_flow = self.jump(self._wanted_flow, 10, 2, 6)
        self._flow = self._flow + 0.15 * (self._wanted_flow - self._flow)
        return (volts >= 0) & (volts <= 400) & (self._water_c < HOTTEST_WATER_C) & (self._element_c < HOTTEST_ELEMENT_C)
