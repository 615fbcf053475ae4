"""The figures that devices report: what each is called, what it means, and its plots."""

from typing import NamedTuple

from coordinator.store.database import Scope, Store
from coordinator.web.plots import Plot, plot
from stoker.clock import DAY_S
from stoker.forecasts import FORECASTS

MOST_PLOTTED_COSTS = 8
REPUTATION = "How well its updates agree with the fleet's, from −1 to 1. Higher is better; −0.5 shuts them out."


class Figure(NamedTuple):
    title: str
    about: str
    unit: str = "% of the time"
    scale: float = 100.0


_REWARDS = {
    "hot-water-tank": "Minus a price on time with a hot circuit and on cold water, in each tick.",
    "home-energy": "Minus the bill and the prices on peaks and cold, in each quarter of an hour.",
    **dict.fromkeys(FORECASTS, "0 is a perfect forecast, and −1 is as good as the naive one."),
}
_SHARES = {
    "cold": ("Too cold", "The tank's top was below tap temperature, or the room below its comfort band."),
    "hot_supply": ("Hot circuit", "The circuit was hot, which is when the heat pump is least efficient."),
    "interventions": ("Interventions", "The safety filter or the fallback overruled the policy."),
    "peak": ("Peaks", "The home drew more than its peak limit."),
    "off_target": ("Off target", "The outlet was more than 2 K from its set point."),
    "off_frequency": ("Off frequency", "The frequency was more than 0.2 Hz from nominal."),
    "off_voltage": ("Off voltage", "The voltage was more than 2 % from nominal."),
    "not_in_place": ("Not in place", "The arm was away from its target."),
}


def figure(metric: str, model: str) -> Figure:
    if metric == "reward":
        return Figure(
            "Reward", f"{_REWARDS.get(model, 'Minus the cost that the task defines.')} Higher is better.", "", 1
        )
    title, about = _SHARES.get(metric, (metric.replace("_", " ").capitalize(), "An indicator of this task."))
    return Figure(title, f"{about} Lower is better.")


def day_plots(store: Store, scope: Scope, value: str, model: str, first_day: float) -> list[Plot]:
    """Daily means by channel, over the model's devices whose `scope` has this value."""
    chosen = scope, value, model, first_day
    costs = list(store.daily_figures("costs", *chosen).items())[:MOST_PLOTTED_COSTS]
    drawn = [(figure(name, model), days) for name, days in [*costs, *store.daily_figures("reward", *chosen).items()]]
    meter = Figure("Building meter", "It rises in cold weather, so it does not show a saving.", "kWh a day", 1)
    drawn += [(meter, days) for days in store.daily_figures("meter", *chosen).values()]
    return [
        plot(
            f"{each.title}, {each.unit}" if each.unit else each.title,
            each.about,
            [(channel, day * DAY_S, each.scale * mean) for channel, day, mean in days],
        )
        for each, days in drawn
    ]
