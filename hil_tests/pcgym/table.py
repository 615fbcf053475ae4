"""The benchmark's results as a Markdown table."""

from dataclasses import dataclass
from statistics import mean

HEADER = (
    "| Plant | Controller | Squared error | Against the PI | Against the oracle | Plant samples | CPU s |",
    "|---|---|---|---|---|---|---|",
)


@dataclass(frozen=True)
class Point:
    """A controller's squared error, and what it took to learn."""

    error: float
    samples: int = 0
    cpu_s: float = 0.0


@dataclass(frozen=True)
class Results:
    pi: Point
    oracle: Point
    learned: list[Point]  # from each log
    curves: dict[str, list[Point]]  # of each rival


def markdown(plants: dict[str, Results]) -> str:
    lines = list(HEADER)
    for plant, results in plants.items():
        for name, point in _rows(results).items():
            against = [f"{100 * (point.error / other.error - 1):+.1f} %" for other in (results.pi, results.oracle)]
            effort = [f"{point.samples:,}", f"{point.cpu_s:.0f}"] if point.samples else ["", ""]
            lines.append(f"| {' | '.join([plant, name, f'{point.error:#.4g}', *against, *effort])} |")
    return "\n".join(lines)


def _rows(results: Results) -> dict[str, Point]:
    learned = results.learned
    ours = Point(mean(each.error for each in learned), learned[0].samples, mean(each.cpu_s for each in learned))
    rows = {
        "Tuned PI": results.pi,
        "NMPC oracle": results.oracle,
        f"Stoker, mean of {len(learned)} logs": ours,
        "Stoker, worst log": max(learned, key=lambda point: point.error),
    }
    for rival, curve in results.curves.items():
        if match := next((point for point in curve if point.error <= ours.error), None):
            rows[f"{rival}, when it first matches Stoker's mean"] = match
        best = min(curve, key=lambda point: point.error)
        if best != match:
            rows[f"{rival}, its best in {curve[-1].samples:,} samples and {curve[-1].cpu_s:.0f} s"] = best
    return rows
