"""Geometry for the page's small SVG line plots."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 52, 410, 10, 130


@dataclass(frozen=True)
class Plot:
    title: str
    lines: dict[str, list[tuple[float, float]]]  # in the drawing's coordinates
    y_ticks: list[tuple[float, str]]
    first: str
    last: str


def plot(title: str, points: Iterable[tuple[str, float, float]]) -> Plot:
    """From at least one (line, Unix time, value)."""
    known = sorted(points)
    times, values = [point[1] for point in known], [point[2] for point in known]
    pad = (max(values) - min(values)) * 0.1 or abs(values[0]) * 0.1 or 1.0
    low, high = min(values) - pad, max(values) + pad
    low = max(low, 0.0) if min(values) >= 0 else low
    xs = np.interp(times, (min(times), max(times) + 1), (LEFT, RIGHT))
    ys = np.interp(values, (low, high), (BOTTOM, TOP))
    lines: dict[str, list[tuple[float, float]]] = {}
    for (line, _, _), x, y in zip(known, xs.round(1).tolist(), ys.round(1).tolist(), strict=True):
        lines.setdefault(line, []).append((x, y))
    ticks = [(y, f"{value:.3g}") for y, value in ((BOTTOM, low), ((TOP + BOTTOM) / 2, (low + high) / 2), (TOP, high))]
    first, last = (f"{datetime.fromtimestamp(time_s, UTC):%d %b %Y}" for time_s in (min(times), max(times)))
    return Plot(title, lines, ticks, first, last)
