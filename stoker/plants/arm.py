"""A geared four-joint arm on a line with a fixed takt. Gearing makes its joints nearly independent."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.plants.sites import Sites
from stoker.tasks.assembly_line import GRAVITY_NM, GRAVITY_NM_PER_KG, INERTIA, INERTIA_PER_KG, TORQUE_NM, AssemblyLine

TAKT_TICKS = 25
END_STOP_RAD, FASTEST_RAD_S = 2.2, 5.0
SUBSTEPS = 2
_NAMES = [signal.name for signal in AssemblyLine.signals]


class Arm(Sites):
    def __init__(self, agents: int, seed: int, test: bool) -> None:
        super().__init__(agents, seed, test)
        self._heavy = np.array([self.parameter(0.85, 1.2, unusual=1.45) for _ in range(4)]).T
        self._sagging = self.parameter(0.9, 1.1)[:, None]
        self._viscous = self.parameter(0.02, 0.06, unusual=0.1)[:, None] * TORQUE_NM
        self._coulomb = self.parameter(0.005, 0.02)[:, None] * TORQUE_NM
        self._angle, self._speed = np.zeros((2, agents, 4))
        self._next_part()

    def _next_part(self) -> None:
        self._target = self.random.uniform(-1, 1, (self.agents, 4))
        self._payload_kg = self.random.uniform(0, 5, (self.agents, 1))

    def readings(self) -> Arrays:
        noise = self.random.standard_normal((2, self.agents, 4))
        angle, speed = self._angle + 0.001 * noise[0], self._speed + 0.01 * noise[1]
        state = np.hstack([angle, speed, self._target, self._payload_kg])
        return dict(zip(_NAMES, state.T, strict=True))

    def advance(self, commands: Array) -> Array:
        torque_nm = np.fmin(np.fmax(commands, -TORQUE_NM), TORQUE_NM)
        inertia = (INERTIA + INERTIA_PER_KG * self._payload_kg) * self._heavy
        inertia[:, 0] *= 0.8 + 0.3 * np.cos(self._angle[:, 1]) ** 2  # the base turns more mass with the arm stretched
        weight_nm = (GRAVITY_NM + GRAVITY_NM_PER_KG * self._payload_kg) * self._sagging
        free, dt = torque_nm.any(axis=1, keepdims=True), self.period_s / SUBSTEPS  # otherwise the brakes are closed
        for _ in range(SUBSTEPS):
            friction_nm = self._viscous * self._speed + self._coulomb * np.tanh(self._speed / 0.1)
            speed = self._speed + (torque_nm - friction_nm - weight_nm * np.cos(self._angle)) / inertia * dt
            speed *= free
            self._angle, self._speed = self._angle + (self._speed + speed) / 2 * dt, speed
        if (self.ticks + 1) % TAKT_TICKS == 0:
            self._next_part()
        within = (np.abs(self._angle) < END_STOP_RAD) & (np.abs(self._speed) < FASTEST_RAD_S)
        return (within & (torque_nm == commands)).all(axis=1)
