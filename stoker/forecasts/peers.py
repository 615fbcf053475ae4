"""P3 (Boubouh et al., 2023): each home merges its model with its neighbours', weighed by how alike they are."""

from collections.abc import Sequence

import numpy as np

from stoker.arrays import Array, Arrays

NEIGHBOURS = 10
FARTHEST = 3.0  # a model is refused beyond this many times the neighbours' median distance
LARGEST_RMS = 0.5  # a fixed limit on that distance, in case one neighbour sets the median
CONSTANTS = 3


def neighbours(names: Sequence[str], name: str) -> list[str]:
    """The names nearest to `name` on a ring. A ring makes the choice mutual, and connects the whole fleet."""
    at = names.index(name)
    near = (names[(at + step) % len(names)] for step in range(-NEIGHBOURS // 2, NEIGHBOURS // 2 + 1))
    return [other for other in dict.fromkeys(near) if other != name]


def thermal_constants(history: Arrays) -> Array:
    """How far a room moves in a step, how long a change lasts, and how fast it loses heat.

    They replace the paper's floor area and age. A difference of 1 is large. Neighbours see them, so they are rounded.
    """
    change = np.diff(history["room_c"])
    gap = np.nan_to_num(history["outdoor_c"] - history["room_c"])[1:-1]
    known = np.isfinite(change[1:] + change[:-1])
    if known.sum() < 50:
        return np.zeros(CONSTANTS)
    design = np.column_stack([change[:-1], gap, np.ones(len(gap))])[known]
    lasting, loss, _ = np.linalg.lstsq(design, change[1:][known])[0]
    size = np.log(np.abs(change[1:][known]).mean() / 0.05 + 0.05)
    return np.array([size / 0.7, lasting / 0.25, loss / 0.005]).clip(-5, 5).round(1)


def merge(own: Array, constants: Array, others: Array, their_constants: Array) -> Array:
    """Average a model with its neighbours', weighed by likeness (the paper's Wᵢⱼ/Dᵢᵢ), leaving out distant ones.

    The paper's rule also divides by the number of updates. That would shrink the model, so it is not done here.
    """
    if not len(others):
        return own
    distance = np.sqrt(np.square(others - own).mean(axis=1))
    accepted = distance <= min(FARTHEST * np.median(np.nan_to_num(distance, nan=np.inf)), LARGEST_RMS)
    alike = 1 / (1 + np.square(their_constants - constants).sum(axis=1))[accepted]
    return ((own + alike @ others[accepted]) / (1 + alike.sum())).astype(np.float32)
