"""From what the actuators have back to commands: through `map` and `part`, and through outputs that are shared."""

import math
from collections.abc import Iterable

import numpy as np

from edge_agent.points.actuator import Actuator, Source
from stoker.arrays import Array, Arrays
from stoker.tasks.task import Task


def commands_held(task: Task, actuators: Iterable[Actuator], readings: Arrays, decided: Array | None = None) -> Array:
    """(dwellings, commands), with NaN where an actuator's value is not known.

    Several commands may give the same outputs. Then the one that was `decided` counts, or else the one nearest
    the middle of the range, which for a tank is asking or accepting heat.
    """
    outputs: dict[tuple[int, int], list[tuple[Actuator, Source]]] = {}
    for actuator in actuators:
        for source in actuator.sources if actuator.output.shows_command else ():
            outputs.setdefault((source.dwelling, source.command), []).append((actuator, source))
    held = np.full((task.agents, len(task.commands)), np.nan)
    parts: dict[int, Arrays] = {}
    for (dwelling, command), own in outputs.items():
        direct = [actuator.actual for actuator, source in own if not (source.output.part or source.output.map)]
        if direct:
            held[dwelling, command] = next((value for value in direct if not math.isnan(value)), math.nan)
        elif not any(math.isnan(actuator.actual) for actuator, _ in own):
            choices = range(round(task.commands[command].high) + 1)
            for choice in set(choices) - parts.keys():
                parts[choice] = task.split(readings, np.full(held.shape, float(choice)))
            preferred = math.nan if decided is None else decided[dwelling, command]
            ranked = [(_distance(own, c, parts[c]), c != preferred, abs(c - choices[-1] / 2), c) for c in choices]
            held[dwelling, command] = min(ranked)[-1]
    return held


def _distance(own: list[tuple[Actuator, Source]], choice: int, parts: Arrays) -> float:
    """How far the actuators are from what a choice would give. One that a limit held back counts double."""
    total = 0.0
    for actuator, source in own:
        excess = source.value(choice, parts) - actuator.actual
        if len(actuator.sources) > 1:  # a neighbour may be the one that holds it higher
            excess = max(excess, 0.0)
        total += abs(excess) / (actuator.high - actuator.low or 1) * (2 if actuator.held_back else 1)
    return total
