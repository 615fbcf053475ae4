"""A home's `[limits]`, and what a quarter of an hour costs it."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from stoker.arrays import Array
from stoker.tasks.task import Limits

STEP_H, SLOTS = 0.25, 96  # a period, and how many of them the home looks ahead
EFFICIENCY = 0.95  # of a battery, each way
PHASE_AT_6_A_KW = 1.4  # chargers go no lower; 1.38 rounded up, so that a register in tenths keeps it
ONE_PHASE_MOST_KW = 8.0  # 32 A gives 7.4; a larger charger has three phases
BOOST_HELD_S = 3600.0  # spares the compressor, and the memory that the setting is stored in
EARLY_SLOTS = 4  # deadlines are met an hour early, which also covers the night on which the clocks go forward
OVER_LIMIT_PRICE = 1.0  # for a kWh beyond the grid operator's limit
DISCOMFORT_PRICE = 0.5  # for a kelvin-hour below the band


class HomeCommands(NamedTuple):
    """The columns of a home's commands."""

    boost: Array
    battery_least_kw: Array
    battery_most_kw: Array
    car_set_kw: Array
    appliance_start: Array


def usual_car_min_kw(car_max_kw: Array) -> Array:
    return np.where(car_max_kw > ONE_PHASE_MOST_KW, round(3 * PHASE_AT_6_A_KW, 1), PHASE_AT_6_A_KW)


class HomeLimits(Limits):
    comfort_low_c: float = Field(20.0, ge=5, le=30, description="below this the heat pump is boosted")
    comfort_high_c: float = Field(23.0, ge=5, le=35, description="it is never boosted above this")
    battery_low_pct: float = Field(10.0, ge=0, le=100)
    battery_high_pct: float = Field(95.0, ge=0, le=100)
    appliance_h: float = Field(2.0, ge=0.25, le=8, description="how long it runs")
    reserve_kw: float = Field(4.0, ge=0, le=100, description="kept free under the fuse, for the household's own peaks")
    currency: str = Field("EUR", pattern="^[A-Z]{3}$", description="of the fees, and so of the prices")
    buy_fee: float = Field(0.12, ge=0, le=10, description="added to the day-ahead price of a kWh bought")
    sell_fee: float = Field(0.01, ge=0, le=10, description="taken from that of a kWh sold")
    peak_kw: float = Field(5.0, ge=0, le=1000, description="import beyond this costs peak_price more")
    peak_price: float = Field(0.1, ge=0, le=10)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.comfort_low_c + 1 > self.comfort_high_c or self.battery_low_pct >= self.battery_high_pct:
            raise ValueError("each low limit must be below its high one, and the comfort band at least 1 K wide")
        return self

    @property
    def appliance_slots(self) -> int:
        return int(np.ceil(self.appliance_h / STEP_H))

    def bill(self, grid_kw: Array, price: Array) -> Array:
        return STEP_H * grid_kw * (price + np.where(grid_kw > 0, self.buy_fee, -self.sell_fee))

    def cost(self, grid_kw: Array, price: Array, limit_kw: Array, room_c: Array) -> Array:
        """The bill, with prices on peaks and on cold. A limit or a room that is NaN costs nothing."""
        peaks = self.peak_price * np.fmax(grid_kw - self.peak_kw, 0) + OVER_LIMIT_PRICE * np.fmax(grid_kw - limit_kw, 0)
        return self.bill(grid_kw, price) + STEP_H * (peaks + DISCOMFORT_PRICE * np.fmax(self.comfort_low_c - room_c, 0))
