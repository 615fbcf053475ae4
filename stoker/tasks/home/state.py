"""What a home remembers from tick to tick."""

import numpy as np

from stoker.arrays import Array
from stoker.control.state import State, nested, stored
from stoker.tasks.home.limits import BOOST_HELD_S, STEP_H, HomeCommands
from stoker.tasks.home.outlook import HomeHabits
from stoker.tasks.home.stuck import StuckEvidence


class HomeState(State):
    habits: HomeHabits = nested(HomeHabits)
    stuck: StuckEvidence = nested(StuckEvidence)
    sent: Array = stored("sent", np.nan, (len(HomeCommands._fields),))  # NaN where they were not Stoker's
    lasts_h: Array = stored("lasts_h", STEP_H)  # the longest that this tick's commands may stand
    boosted: Array = stored("boosted", False)
    boost_held_s: Array = stored("boost_held_s", BOOST_HELD_S)
    appliance_left_s: Array = stored("appliance_left_s")
    price: Array = stored("last_price")  # of the period that has begun
    limit_kw: Array = stored("last_limit_kw", np.nan)  # the grid operator's; NaN unless it is below the fuse
    cost: Array = stored("last_cost")  # of the period that ended
