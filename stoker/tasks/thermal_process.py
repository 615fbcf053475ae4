"""`thermal-process`: the outlet temperature of an electric flow heater, through dead time and changing flow."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.clock import Moment
from stoker.settings import Table
from stoker.tasks.process import Process, add_up, follow, within
from stoker.tasks.task import Limits, Signal, Span

RATED_V, RATED_KW = 400.0, 24.0
KW_PER_L_MIN_K = 4.186 / 60
REACH_KW = 20.0
LEAST_FLOW_L_MIN = 1.0


class ThermalLimits(Limits):
    outlet_c: float = 72.0  # the heater's power is capped so that the outlet settles no higher
    element_c: float = 170.0


class Gains(Table):
    """Of the PID, in kW and K, with feedforward from the flow. `stoker-bench study tuning` finds them."""

    feedforward: float = 0.973
    proportional: float = 2.14
    integral: float = 0.0423
    derivative: float = 1.98


class ThermalProcess(Process):
    name = "thermal-process"
    period_s = 0.1
    plant = "stoker.plants.flow_heater:FlowHeater"
    signals = (
        Signal("outlet_c", 0, 130, frozen_s=600),
        Signal("set_point_c", 10, 80),
        Signal("inlet_c", 0, 60),
        Signal("flow_l_min", 0, 30),
        Signal("element_c", 0, 400, frozen_s=600),
    )
    features = (
        Span("error_k", -20, 20),
        Span("near_error_k", -3, 3),
        Span("error_sum_k_s", -10, 10),
        Span("outlet_rise_k_s", -8, 8),
        Span("flow_l_min", 1, 7),
        Span("needed_kw", 0, 24),
        Span("element_surplus_kw", -15, 15),
        Span("element_rise_k_s", -40, 40),
        Span("surplus_kw", -15, 15),
        Span("recent_surplus_kw", -15, 15),
    )
    commands = (Span("heater_v", 0, RATED_V),)
    max_step = (120.0,)
    smoothing = 0.1
    usual_rounds = 300
    limits_type = ThermalLimits
    limits: ThermalLimits
    gains = Gains()

    def __init__(self, agents: int = 1, limits: Limits | None = None) -> None:
        super().__init__(agents, limits)
        self.memory |= {name: np.full(agents, np.nan) for name in ("outlet_c", "element_c")}
        self.memory |= {name: np.zeros(agents) for name in ("rise_k_s", "error_sum", "pid_kw", "recent_kw")}

    def _power_kw(self) -> Array:
        return RATED_KW * (self.memory["last"][:, 0] / RATED_V) ** 2

    def observe(self, readings: Arrays, now: Moment, elapsed_s: float) -> list[Array]:
        m, error_k = self.memory, readings["set_point_c"] - readings["outlet_c"]
        m["rise_k_s"] = follow(m, "outlet_c", readings["outlet_c"], 0.5) / self.period_s
        self._needed_kw = needed_kw = _heat_kw(readings, readings["set_point_c"])
        follow(m, "recent_kw", self._power_kw(), 0.1)
        return [
            error_k,
            error_k,
            add_up(m, "error_sum", error_k.clip(-2, 2) * self.period_s, 10, keep=0.995),
            m["rise_k_s"],
            readings["flow_l_min"],
            needed_kw,
            (readings["element_c"] - readings["set_point_c"]) * 0.3 - needed_kw,  # a usual element gives 0.3 kW/K
            follow(m, "element_c", readings["element_c"], 0.5) / self.period_s,
            self._power_kw() - needed_kw,
            m["recent_kw"] - needed_kw,
        ]

    def command(self, action: Array) -> Array:
        """The action is power above or below what the flow needs in theory."""
        wanted = _volts(self._needed_kw + REACH_KW * within(action[:, 0], -1, 1))
        return self.smoothed(within(wanted, 0, RATED_V)[:, None])

    def cost(self, readings: Arrays) -> Array:
        """Drift, energy, and wear of the power stage."""
        drift = np.hypot((readings["outlet_c"] - readings["set_point_c"]) / 2, 1) - 1  # squared near 0, then linear
        return drift / 2 + 0.05 * self._power_kw() / RATED_KW + 0.1 * (self.memory["change"][:, 0] / RATED_V) ** 2

    def classical(self, readings: Arrays) -> Array:
        gains, m, error_k = self.gains, self.memory, readings["set_point_c"] - readings["outlet_c"]
        power_kw = gains.feedforward * _heat_kw(readings, readings["set_point_c"]) + m["pid_kw"]
        power_kw += gains.proportional * error_k - gains.derivative * m["rise_k_s"]
        # Against wind-up, the integral takes only small errors, and rests while the heater is at a stop.
        unsaturated = (power_kw > 0) & (power_kw < RATED_KW)
        add_up(m, "pid_kw", gains.integral * error_k.clip(-2, 2) * self.period_s * unsaturated, 6)
        return _volts(power_kw)

    def bounds(self, readings: Arrays) -> tuple[Array, Array]:
        """The power that would hold the limit, and more while the outlet is far below it. Nothing, if blind."""
        limits = self.limits
        allowed_kw = np.minimum(
            _heat_kw(readings, limits.outlet_c) + 0.2 * (limits.outlet_c - readings["outlet_c"]),
            limits.element_c - readings["element_c"],
        )
        flowing = readings["flow_l_min"] >= LEAST_FLOW_L_MIN
        return self.low, within(_volts(allowed_kw * flowing), 0, RATED_V)[:, None]

    def indicators(self, readings: Arrays) -> Arrays:
        return {"off_target": np.abs(readings["outlet_c"] - readings["set_point_c"]) > 2}


def _heat_kw(readings: Arrays, outlet_c: Array | float) -> Array:
    return KW_PER_L_MIN_K * readings["flow_l_min"] * (outlet_c - readings["inlet_c"])


def _volts(power_kw: Array) -> Array:
    return RATED_V * np.sqrt(np.maximum(power_kw, 0) / RATED_KW)
