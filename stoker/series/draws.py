"""Files of hot-water draws, as whole days of flow by the minute: (days, 1440), in any unit; callers scale them."""

import csv
import re
from pathlib import Path

import numpy as np

from stoker.arrays import Array
from stoker.errors import InputError
from stoker.series.text import read_text

_DAY_MIN = 1440
_LITRES_PER_KWH = 3600 / 4.186 / 30  # at 40 °C, from 10 °C


def read_draws(path: Path) -> Array:
    """A DHWcalc profile, a table of seconds and flow such as StROBe's, or a table of tapping cycles."""
    lines = [
        (number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip(" \t,;")
    ]
    header = next((index for index, (_, line) in enumerate(lines[:10]) if "energy_kwh" in line.lower()), None)
    days = _profile(path, lines) if header is None else _cycles(path, lines[header:])
    if not days.any():
        raise InputError(f"{path}: no water is drawn in it")
    return days


def _profile(path: Path, lines: list[tuple[int, str]]) -> Array:
    start = next((index for index, (_, line) in enumerate(lines) if re.match(r'"?\d', line)), len(lines))
    lines = lines[start:]
    sample = "\n".join(line for _, line in lines[:50])
    # With a comma on every line it separates time from flow; otherwise it is a decimal mark.
    commas = all("," in line for _, line in lines[:50]) and len({line.split(",")[0] for _, line in lines[:50]}) > 40
    separator = next((mark for mark in ";\t" if mark in sample), "," if commas else None)
    rows: list[list[float]] = []
    for number, line in lines:
        try:
            row = [float(cell.strip('" ').replace(",", ".")) for cell in line.rstrip(";,").split(separator)]
        except ValueError:
            row = []
        if not 1 <= len(row) <= 2 or len(row) != len(rows[0] if rows else row) or not 0 <= row[-1] < np.inf:
            raise InputError(f"{path}: line {number}: expected a flow, or seconds and a flow, not {line[:40]!r}")
        rows.append(row)
    if len(rows) < 24:
        raise InputError(f"{path}: it holds less than a day of draws")
    table = np.array(rows)
    if table.shape[1] == 1:
        steps = [days * _DAY_MIN // len(table) for days in (365, 366) if days * _DAY_MIN % len(table) == 0]
        if not steps:
            raise InputError(
                f"{path}: {len(table)} values are not a year in whole minutes, so their step is unknown; "
                "add a first column with the time in seconds"
            )
        flow = table[:, 0].repeat(steps[0])
    else:
        seconds, values = table[np.argsort(table[:, 0])].T
        edges = np.append(seconds, 2 * seconds[-1] - seconds[-2])
        if not np.isfinite(edges).all() or np.diff(edges).min() <= 0 or edges[-1] - edges[0] > 10 * 366 * 86_400:
            raise InputError(f"{path}: the first column must be seconds, each once, over ten years at most")
        total = np.append(0, np.cumsum(values * np.diff(edges)))
        flow = np.diff(np.interp(np.arange(edges[0] // 86_400 * 86_400, edges[-1] + 1, 60), edges, total)) / 60
    if len(flow) < _DAY_MIN:
        raise InputError(f"{path}: it holds less than a day of draws")
    return np.where(flow > 1e-9, flow, 0)[: len(flow) // _DAY_MIN * _DAY_MIN].reshape(-1, _DAY_MIN)


def _cycles(path: Path, lines: list[tuple[int, str]]) -> Array:
    """Read a table of tapping cycles. Each profile in it becomes one day."""
    separator = next((mark for mark in ";\t" if mark in lines[0][1]), ",")
    try:
        header, *rows = csv.reader((line for _, line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise InputError(f"{path}: {error}; is a quotation mark left open?") from error
    days: dict[str, Array] = {}
    for (number, line), cells in zip(lines[1:], rows, strict=False):
        row = {name.strip().lower(): cell.strip() for name, cell in zip(header, cells, strict=False)}
        try:
            hour, minute = map(int, row["start"].split(":")[:2])
            energy_kwh, flow = (float(row[name].replace(",", ".")) for name in ("energy_kwh", "flow_l_min"))
            if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= energy_kwh < 1e3 and 0 < flow < 1e3):
                raise ValueError
        except (KeyError, ValueError):
            raise InputError(
                f"{path}: line {number}: expected start, energy_kwh and flow_l_min, not {line[:40]!r}"
            ) from None
        left = energy_kwh * _LITRES_PER_KWH - flow * (np.arange(_DAY_MIN) - 60 * hour - minute)
        day = days.setdefault(row.get("profile", ""), np.zeros(_DAY_MIN))
        day[60 * hour + minute :] += np.clip(left, 0, flow)[60 * hour + minute :]
    return np.array(list(days.values()))
