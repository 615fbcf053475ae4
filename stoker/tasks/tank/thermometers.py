"""A dwelling's three thermometers as they really are: with noise, and in steps. Each learns both from its own readings.

A change within that uncertainty is smoothed. A larger one is a draw or a charge, and is followed at once.
"""

from functools import partial
from math import nan

from stoker.control.state import State, stored
from stoker.values import (
    Value,
    Vector,
    elements,
    elementwise_tuple,
    fmin,
    known_or,
    maximum,
    minimum,
    vector,
    where,
)

TOP, LOWER, SUPPLY = range(3)
SIGMAS = 4.5  # of noise, which then hardly ever passes for a draw
COARSEST_STEP_K = 1.05
NEGLIGIBLE_K = 0.25  # a sensor that is surer than this is not smoothed
STEADY_K = 1.5  # in three ticks
GAIN = 0.3
MEMORY_TICKS = 288
ZIGZAG_PER_SIGMA = 0.26  # the mean that white noise gives; see `_learn_noise`


class Thermometers(State):
    """Each vector has the elements TOP, LOWER and SUPPLY."""

    smooth_c: Vector = stored("thermometer_smooth_c", nan, 3)
    fall_k: Vector = stored("thermometer_fall_k", nan, 3)  # in the last period; 0 within the uncertainty
    noise_k: Vector = stored("thermometer_noise_k", 0.0, 3)  # a standard deviation
    step_k: Vector = stored("thermometer_step_k", nan, 3)  # the smallest change that it shows
    last_c: Vector = stored("thermometer_last_c", nan, 3)
    last_change_k: Vector = stored("thermometer_last_change_k", nan, 3)
    last_two_k: Vector = stored("thermometer_last_two_k", nan, 3)  # the sum of the last two changes
    last_turn_k: Vector = stored("thermometer_last_turn_k", 0.0, 3)
    ticks: Vector = stored("thermometer_ticks", 0.0, 3)

    @property
    def top_c(self) -> Value:
        return elements(self.smooth_c)[TOP]

    @property
    def lower_c(self) -> Value:
        return elements(self.smooth_c)[LOWER]

    @property
    def supply_c(self) -> Value:
        return elements(self.smooth_c)[SUPPLY]

    def advance(self, top_c: Value, lower_c: Value, supply_c: Value, elapsed_s: float) -> None:
        measured_c = vector([top_c, lower_c, supply_c])
        self.smooth_c, self.fall_k, change_k, self.step_k = elementwise_tuple(
            partial(_follow, elapsed_s > 0), measured_c, self.last_c, self.smooth_c, self.noise_k, self.step_k
        )
        self.noise_k, self.ticks, self.last_two_k, self.last_turn_k = elementwise_tuple(
            _learn_noise, change_k, self.last_change_k, self.noise_k, self.ticks, self.last_two_k, self.last_turn_k
        )
        self.last_c, self.last_change_k = measured_c, change_k


def _follow(
    follows: bool, measured_c: Value, last_c: Value, smooth_c: Value, noise_k: Value, step_k: Value
) -> tuple[Value, Value, Value, Value]:
    """The smoothed temperature and its fall, the change of the reading, and the sensor's step."""
    uncertainty_k, fall_k = SIGMAS * noise_k + known_or(step_k, 0.0), smooth_c - measured_c
    within_noise = (abs(fall_k) <= 1.01 * uncertainty_k) & (uncertainty_k > NEGLIGIBLE_K) & follows
    # The step creeps up until a small change confirms it, so that a new and coarser sensor is learned too.
    size_k = abs(change_k := measured_c - last_c)
    step_k = where((size_k > 0) & (size_k <= COARSEST_STEP_K), fmin(1.02 * step_k, size_k), step_k)
    return where(within_noise, smooth_c - GAIN * fall_k, measured_c), where(within_noise, 0.0, fall_k), change_k, step_k


def _learn_noise(
    change_k: Value, last_change_k: Value, noise_k: Value, ticks: Value, last_two_k: Value, last_turn_k: Value
) -> tuple[Value, Value, Value, Value]:
    """Noise makes a reading zigzag: up, down and up again. Draws and charges hardly ever do. Renews the last four."""
    turn_k = where(change_k * last_change_k < 0, minimum(abs(change_k), abs(last_change_k)), 0.0)
    zigzag_k = minimum(minimum(turn_k, last_turn_k), STEADY_K)
    counts = abs(change_k + last_two_k) < STEADY_K  # a steep trend hides the noise
    ticks = minimum(ticks + counts, MEMORY_TICKS)
    noise_k = noise_k + counts * (zigzag_k / ZIGZAG_PER_SIGMA - noise_k) / maximum(ticks, 1)
    return noise_k, ticks, change_k + last_change_k, turn_k
