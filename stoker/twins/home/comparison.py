"""What the latest days of some homes would have cost under different policies."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.control.tick import Actor
from stoker.policy.network import forward
from stoker.tasks.home.task import HomeEnergy
from stoker.twins.home.trials import SETTLING_DAYS, TrialHomes
from stoker.twins.home.twin import HomeTwin, side_by_side


def daily_costs(twins: list[HomeTwin], sides: list[Arrays | None], days: int) -> Array:
    """As (days, sides, homes). Weights may have a row for each home, and None stands for the rules.

    The last side runs before those days, and on one more, in which what a side has left in store pays off.
    """
    days = min(days, *(len(twin.whole_days) for twin in twins))
    homes, first_day = side_by_side(twins, SETTLING_DAYS + days + 2, latest=SETTLING_DAYS + days)
    trials, usual = TrialHomes(homes, twins[0].limits, len(sides), first_day), _actor([sides[-1]] * len(sides))
    trials.live(usual, SETTLING_DAYS)
    costs = trials.live(_actor(sides), days)
    after = trials.live(usual, 1)[0]
    costs[-1] += after - after[-1]
    return costs


def share_saved(costs: Array) -> tuple[float, float]:
    """Of the second side's money, what the first saves, and its standard error. `costs` are (days, 2).

    A day on which the home earns counts by its size too, since a whole bill may be near zero.
    """
    gains, turnover = costs[:, 1] - costs[:, 0], max(float(np.abs(costs[:, 1]).mean()), 1e-6)
    return float(gains.mean()) / turnover, float(gains.std() / max(len(gains) - 1, 1) ** 0.5) / turnover


def _actor(sides: list[Arrays | None]) -> Actor:
    def act(features: Array) -> Array:
        outputs = np.full((len(sides), len(features) // len(sides), HomeEnergy.outputs()), np.nan)
        for side, own, given in zip(sides, np.split(features, len(sides)), outputs, strict=True):
            if side:
                given[:] = forward(side, own[:, None])[:, 0]
        return outputs.reshape(len(features), -1)

    return act
