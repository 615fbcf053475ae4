"""Geometry for the page's small SVG line plots."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from stoker.clock import DAY_S

LEFT, RIGHT, TOP, BOTTOM = 60, 354, 10, 130
FINEST_SPAN = 0.004  # of an axis, so that its labels stay short
LONGEST_JOIN_S = 3.5 * DAY_S  # a canary runs stable on every third day; a longer gap is an outage, and breaks the line

Point = tuple[float, float]  # in the drawing's coordinates


@dataclass(frozen=True)
class Plot:
    title: str
    about: str
    lines: dict[str, list[list[Point]]]  # each has its unbroken stretches
    y_ticks: list[tuple[float, str]]
    first: str
    last: str


def plot(title: str, about: str, points: Iterable[tuple[str, float, float]]) -> Plot:
    """From at least one (line, Unix time, value)."""
    known = sorted(points)
    times, values = [point[1] for point in known], [point[2] for point in known]
    ticks = _round_ticks(min(values), max(values))
    xs = np.interp(times, (min(times), max(times) + 1), (LEFT, RIGHT)).round(1).tolist()
    ys, tick_ys = (np.interp(each, (min(ticks), max(ticks)), (BOTTOM, TOP)).round(1) for each in (values, list(ticks)))
    lines: dict[str, list[list[Point]]] = {}
    for index, (line, time_s, _) in enumerate(known):
        if line not in lines or time_s - times[index - 1] > LONGEST_JOIN_S:
            lines.setdefault(line, []).append([])
        lines[line][-1].append((xs[index], float(ys[index])))
    first, last = (f"{datetime.fromtimestamp(time_s, UTC):%d %b %Y}" for time_s in (min(times), max(times)))
    y_ticks = list(zip(tick_ys.tolist(), ticks.values(), strict=True))
    return Plot(title, about, lines, y_ticks, first, "" if last == first else last)


def _round_ticks(low: float, high: float) -> dict[float, str]:
    """Up to six round values that span the range, with their labels."""
    spare = max(0.01 * abs(high), FINEST_SPAN) - (high - low)
    if spare > 0:  # values that hardly differ go in the middle
        low, high = low - spare / 2 * (low != 0), high + spare / 2
    span = high - low
    power = math.floor(math.log10(span / 4))
    step = next(factor * 10.0**power for factor in (1, 2, 5, 10) if factor * 10.0**power >= span / 4)
    first = math.floor(low / step)
    values = [count * step for count in range(first, max(math.ceil(high / step), first + 1) + 1)]
    decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
    return {value: f"{value:,.{decimals}f}" if abs(value) < 1e5 else _short(value) for value in values}


def _short(value: float) -> str:
    size, letter = next(each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= each[0])
    return f"{value / size:.4g} {letter}"
