"""What a task remembers from tick to tick: typed arrays with one row for each agent.

Each array is saved under the name that `stored` gives it. That name is part of the agent's stored format, so an
attribute can be renamed freely, and the stored name never.
"""

from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from stoker.arrays import Array, Arrays

S = TypeVar("S", bound="State")


@dataclass(frozen=True)
class _Stored:
    name: str
    start: float
    shape: tuple[int, ...]
    dtype: DTypeLike | None


@dataclass(frozen=True)
class _Nested:
    kind: type["State"]


def stored(name: str, start: float = 0.0, shape: tuple[int, ...] = (), dtype: DTypeLike | None = None) -> Array:
    """Declares an array of (agents, *shape). By default it has the type of `start`."""
    return cast(Array, _Stored(name, start, shape, dtype))


def nested(kind: type[S]) -> S:
    """Declares a state within a state."""
    return cast(S, _Nested(kind))


class State:
    """A subclass declares its attributes with `stored` and `nested`."""

    def __init__(self, agents: int) -> None:
        self._attributes: dict[str, str] = {}  # by stored name
        self._nested: list[State] = []
        for attribute in dir(type(self)):
            field = getattr(type(self), attribute)
            if isinstance(field, _Stored):
                setattr(self, attribute, np.full((agents, *field.shape), field.start, field.dtype, order="F"))
                self._attributes[field.name] = attribute
            elif isinstance(field, _Nested):
                self._nested.append(field.kind(agents))
                setattr(self, attribute, self._nested[-1])

    def arrays(self) -> Arrays:
        """Every array, by its stored name."""
        arrays = {name: getattr(self, attribute) for name, attribute in self._attributes.items()}
        for state in self._nested:
            arrays |= state.arrays()
        return arrays

    def load(self, arrays: Arrays) -> None:
        """Takes the arrays whose names it knows."""
        for name in self._attributes.keys() & arrays.keys():
            setattr(self, self._attributes[name], arrays[name])
        for state in self._nested:
            state.load(arrays)
