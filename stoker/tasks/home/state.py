"""What a home remembers from tick to tick."""

from math import nan

from stoker.control.state import State, nested, stored
from stoker.tasks.home.battery import BatteryLosses
from stoker.tasks.home.car import CarSession
from stoker.tasks.home.limits import ACTIONS, BOOST_HELD_S, STEP_H
from stoker.tasks.home.outlook import HomeHabits
from stoker.tasks.home.stuck import StuckEvidence
from stoker.tasks.tank.base import TankState
from stoker.values import (
    Value,
    Vector,
)


class HomeState(State):
    habits: HomeHabits = nested(HomeHabits)
    stuck: StuckEvidence = nested(StuckEvidence)
    losses: BatteryLosses = nested(BatteryLosses)
    car: CarSession = nested(CarSession)
    tank: TankState = nested(TankState)
    has_tank: Value = stored("has_tank", False)
    sold_kw: Value = stored("battery_sold_kw")
    export_stopped: Value = stored("export_stopped", False)
    scale: Value = stored("euro_scale", 1.0)
    sent: Vector = stored("sent", nan, ACTIONS)  # NaN where they were not Stoker's
    lasts_h: Value = stored("lasts_h", STEP_H)  # the longest that this tick's commands may stand
    boosted: Value = stored("boosted", False)
    boost_held_s: Value = stored("boost_held_s", BOOST_HELD_S)
    appliance_left_s: Value = stored("appliance_left_s")
    price: Value = stored("last_price")  # of the period that has begun
    limit_kw: Value = stored("last_limit_kw", nan)  # the grid operator's; NaN unless it is below the fuse
    cost: Value = stored("last_cost")  # of the period that ended
