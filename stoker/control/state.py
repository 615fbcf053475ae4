"""What a task remembers from tick to tick: typed values, vectors and curves.

Each is saved as an array with a row for each agent, under the name that `stored` gives it. That name is part of the
agent's stored format, so an attribute can be renamed freely, and the stored name never.
"""

from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.values import Curve, Value, Vector

S = TypeVar("S", bound="State")


@dataclass(frozen=True)
class _Stored:
    name: str
    start: float
    shape: tuple[int, ...]
    dtype: type
    is_curve: bool = False


@dataclass(frozen=True)
class _Nested:
    kind: type["State"]


def stored(name: str, start: float = 0.0, length: int = 0) -> Value | Vector:
    """Declares a value, or a vector of that length. It has the type of `start`."""
    return cast(Array, _Stored(name, start, (length,) if length else (), type(start)))


def stored_curve(name: str, start: float, slots: int, dtype: type = np.float32) -> Curve:
    return cast(Array, _Stored(name, start, (slots,), dtype, is_curve=True))


def nested(kind: type[S]) -> S:
    """Declares a state within a state."""
    return cast(S, _Nested(kind))


class State:
    """A subclass declares its attributes with `stored`, `stored_curve` and `nested`."""

    def __init__(self, agents: int) -> None:
        self._stored: dict[str, _Stored] = {}  # by attribute
        self._nested: list[State] = []
        self._lone = False
        for attribute in dir(type(self)):
            field = getattr(type(self), attribute)
            if isinstance(field, _Stored):
                setattr(self, attribute, np.full((agents, *field.shape), field.start, field.dtype, order="F"))
                self._stored[attribute] = field
            elif isinstance(field, _Nested):
                self._nested.append(field.kind(agents))
                setattr(self, attribute, self._nested[-1])

    def make_lone(self) -> None:
        """From a batch of one to a lone agent; see `stoker.values`."""
        for state in self._nested:
            state.make_lone()
        arrays, self._lone = self.arrays(), True
        self.load(arrays)

    def arrays(self) -> Arrays:
        """Every array, by its stored name."""
        arrays = {}
        for attribute, field in self._stored.items():
            value = getattr(self, attribute)
            arrays[field.name] = np.array([value], field.dtype) if self._lone else value
        for state in self._nested:
            arrays |= state.arrays()
        return arrays

    def load(self, arrays: Arrays) -> None:
        """Takes the arrays whose names it knows."""
        for attribute, field in self._stored.items():
            if (value := arrays.get(field.name)) is not None:
                if self._lone:
                    value = value[0] if field.is_curve else value[0].tolist()
                setattr(self, attribute, value)
        for state in self._nested:
            state.load(arrays)
