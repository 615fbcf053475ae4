"""From readings to regular steps: means, and the growth of a register. A step that was not measured is NaN."""

import numpy as np

from stoker.arrays import Array
from stoker.series.table import Series

LONGEST_DIP = 3  # readings
LONGEST_HOLD_S = 6 * 3600  # how long a value stays valid, if it is logged only when it changes


def usual_step_s(series: Series) -> float:
    steps = np.diff(series.utc_s[:1000])
    return float(np.median(steps[steps > 0])) if steps.any() else np.inf


def growth(series: Series) -> tuple[Array, Array, list[str]]:
    """The times of a register's sound readings, what it grew by between each two, and what was mended.

    A zero or a short dip after which the register goes on from where it was is a glitch, and so is a lone spike.
    Any other fall is a roll-over, a reset to zero, or a new meter, across which the growth is unknown.
    """
    given = series.values[~np.isnan(series.values)]
    rises = np.diff(given[given != 0])
    large = 3 * np.quantile(rises[rises > 0], 0.9, method="lower") if (rises > 0).any() else 0.0
    starts = np.cumsum(np.abs(given)) == 0
    from_zero = given[~starts][:1].sum() <= 10 * large
    sound = (given != 0) | (starts & from_zero)
    times, values = series.utc_s[~np.isnan(series.values)][sound], given[sound]
    keep = np.ones(len(values), bool)
    for fall in np.flatnonzero(np.diff(values) < 0) + 1:
        back = np.flatnonzero(values[fall : fall + LONGEST_DIP + 1] >= values[fall - 1])
        if not keep[fall]:
            continue
        if fall > 1 and keep[fall - 2] and values[fall - 2] <= values[fall] and values[fall - 1] - values[fall] > large:
            keep[fall - 1] = False
        elif len(back) and (values[fall] > large or values[fall - 1] > (LONGEST_DIP + 1) * large):
            keep[fall : fall + back[0]] = False
    times, values = times[keep], values[keep]
    grown = np.diff(values)
    falls = np.flatnonzero(grown < 0)
    for fall in falls:
        to_wrap = 10 ** np.ceil(np.log10(max(values[fall], 1))) - values[fall]
        wrapped = to_wrap if to_wrap <= large < values[fall] / 100 else 0.0
        grown[fall] = values[fall + 1] + wrapped if 0 <= values[fall + 1] <= large else np.nan
    counts = {"glitches are left out": len(given) - len(values), "resets or changes of meter": len(falls)}
    return times, grown, [f"{count:,} {what}" for what, count in counts.items() if count]


def means(series: Series, edges_s: Array) -> Array:
    """Average the readings between each edge and the next. A step that lacks over a third of them is NaN."""
    utc_s, values, step_s = series.utc_s, series.values, edges_s[1] - edges_s[0]
    if series.on_change:
        minutes = np.arange(edges_s[0], edges_s[-1], 60.0)
        last = np.searchsorted(utc_s, minutes, "right") - 1
        held = (last >= 0) & (minutes - utc_s[last] <= LONGEST_HOLD_S)
        return np.where(held, values[last], np.nan).reshape(len(edges_s) - 1, -1).mean(axis=1)
    index = (utc_s - edges_s[0] + 0.02 * min(usual_step_s(series), step_s)) // step_s  # a logger may be early
    inside = (index >= 0) & (index < len(edges_s) - 1)
    sums, counts = (np.bincount(index[inside].astype(int), w, len(edges_s) - 1) for w in (values[inside], None))
    return np.where(counts >= max(step_s / usual_step_s(series) * 0.66, 1), sums / np.maximum(counts, 1), np.nan)


def amounts(series: Series, edges_s: Array) -> Array:
    """What a register grew by in each step. Growth across a gap is not spread over it."""
    times, grown, _ = growth(series)
    if len(times) < 2:
        return np.full(len(edges_s) - 1, np.nan)
    longest_s = LONGEST_HOLD_S if series.on_change else 1.5 * (edges_s[1] - edges_s[0])
    unknown = np.isnan(grown) | (np.diff(times) > longest_s)
    total, doubt = (
        np.interp(edges_s, times, np.append(0, np.cumsum(each)), np.nan, np.nan)
        for each in (np.where(unknown, 0, grown), unknown)
    )
    return np.where(np.diff(doubt) == 0, np.diff(total), np.nan)
