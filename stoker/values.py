"""Arithmetic that works on a batch of agents and on a lone agent alike, so that a task is written once.

A numpy call takes as long as twenty operations on plain numbers, however short its arrays are. So a lone agent does
without the first axis, which counts agents:

|          | In a batch, an array of | For a lone agent     | Example                      |
|----------|-------------------------|----------------------|------------------------------|
| `Value`  | (agents,)               | A number             | A reading, or a condition    |
| `Vector` | (agents, elements)      | A list of numbers    | The commands                 |
| `Curve`  | (agents, slots)         | An array of (slots,) | The prices of the coming day |

Code for both uses operators, `abs` and the functions here. It never uses `~` on a value, which turns True into -2, and
it divides only by what cannot be zero. Type checkers see the batch's form.
"""

# mypy: disable-error-code="return-value, arg-type, assignment"

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from typing import TypeAlias, TypeVar

import numpy as np
from numpy import ndarray

from stoker.arrays import Array

Value: TypeAlias = Array
Vector: TypeAlias = Array
Curve: TypeAlias = Array
Values = dict[str, Value]

_Record = TypeVar("_Record")


def where(condition: Value, then: Value | float, otherwise: Value | float) -> Value:
    if type(condition) is ndarray:
        return np.where(condition, then, otherwise)
    return then if condition else otherwise


def not_(condition: Value) -> Value:
    return ~condition if type(condition) is ndarray else not condition


def missing(value: Value) -> Value:
    """Whether it is NaN, which alone differs from itself."""
    return value != value


def known(value: Value) -> Value:
    return value == value


def known_or(value: Value, other: Value | float) -> Value:
    if type(value) is ndarray:
        return np.where(np.isnan(value), other, value)
    return value if value == value else other


def minimum(first: Value | float, second: Value | float) -> Value:
    """NaN if either is."""
    if type(first) is ndarray or type(second) is ndarray:
        return np.minimum(first, second)
    return first if first <= second or first != first else second


def maximum(first: Value | float, second: Value | float) -> Value:
    """NaN if either is."""
    if type(first) is ndarray or type(second) is ndarray:
        return np.maximum(first, second)
    return first if first >= second or first != first else second


def fmin(first: Value | float, second: Value | float) -> Value:
    """Passes over one that is NaN."""
    if type(first) is ndarray or type(second) is ndarray:
        return np.fmin(first, second)
    return first if first <= second or second != second else second


def fmax(first: Value | float, second: Value | float) -> Value:
    """Passes over one that is NaN."""
    if type(first) is ndarray or type(second) is ndarray:
        return np.fmax(first, second)
    return first if first >= second or second != second else second


def within(value: Value, low: Value | float, high: Value | float) -> Value:
    """Clips, ignoring a bound that is NaN. A value that is NaN gives the lower bound."""
    if type(value) is ndarray or type(low) is ndarray or type(high) is ndarray:
        return np.fmin(np.fmax(value, low), high)
    value = value if value >= low or low != low else low
    return value if value <= high or high != high else high


def sqrt(value: Value) -> Value:
    """Of what is not negative."""
    return np.sqrt(value) if type(value) is ndarray else math.sqrt(value)


def hypot(value: Value, other: float) -> Value:
    return np.hypot(value, other) if type(value) is ndarray else math.hypot(value, other)


def cos(value: Value) -> Value:
    return np.cos(value) if type(value) is ndarray else math.cos(value)


def sign(value: Value) -> Value:
    return np.sign(value) if type(value) is ndarray else value and value / abs(value)


def floor(value: Value) -> Value:
    return np.floor(value) if type(value) is ndarray else value // 1


def rounded(value: Value, digits: int = 0) -> Value:
    return value.round(digits) if type(value) is ndarray else round(float(value), digits)


def filled(like: Value, constant: float) -> Value:
    """The same for every agent."""
    return np.full(like.shape, constant) if type(like) is ndarray else constant


def any_agent(condition: Value | float) -> bool:
    return bool(np.count_nonzero(condition) if type(condition) is ndarray else condition)


def all_agents(condition: Value) -> bool:
    return np.count_nonzero(condition) == condition.size if type(condition) is ndarray else condition


def of_agent(values: Value | Vector, agent: int) -> Value | Vector:
    """One agent's part, as a lone agent has it."""
    return values[agent].tolist() if type(values) is ndarray else values


def any_slot(conditions: Curve) -> Value:
    return conditions.any(axis=-1)


def all_finite(curve: Curve) -> Value:
    return np.isfinite(curve).all(axis=1) if curve.ndim > 1 else math.isfinite(sum(curve.tolist()))


def double(value: Value) -> Value:
    """In double precision, for what comes from a policy or a curve."""
    return value.astype(float) if type(value) is ndarray else float(value)


def number(value: Value) -> Value:
    """For what numpy makes of a lone agent's curve, since Python's own numbers are faster than numpy's."""
    return value if type(value) is ndarray else value.item()


def at_slot(curve: Curve, slot: int) -> Value:
    return curve[:, slot] if curve.ndim > 1 else curve.item(slot)


def vector(values: Sequence[Value]) -> Vector:
    return np.array(values).T if type(values[0]) is ndarray else values


def elements(vector: Vector) -> Array:
    """A value for each element, to unpack or to index. It also gives a curve's slots, which can be assigned to."""
    return vector.T if type(vector) is ndarray else vector


def elementwise(function: Callable[..., Value], *vectors: Vector | Sequence[object]) -> Vector:
    """Applies a function of values to matching elements of vectors. In a batch, all but the first may broadcast."""
    return function(*vectors) if type(vectors[0]) is ndarray else list(map(function, *vectors))


def elementwise_tuple(
    function: Callable[..., Sequence[Value]], *vectors: Vector | Sequence[object]
) -> Iterable[Vector]:
    """The same for a function with several results, each of which gives a vector."""
    if type(vectors[0]) is ndarray:
        return function(*vectors)
    return map(list, zip(*map(function, *vectors), strict=False))


def any_element(conditions: Vector) -> Value:
    return conditions.any(axis=1) if type(conditions) is ndarray else any(conditions)


def element_mean(vector: Vector) -> Value:
    return vector.mean(axis=1) if type(vector) is ndarray else sum(vector) / len(vector)


def first_true(conditions: list[Value]) -> Value:
    """The index of the first condition that holds, or -1."""
    if type(conditions[0]) is not ndarray:
        return conditions.index(True) if True in conditions else -1
    stacked = np.array(conditions)
    return np.where(stacked.any(axis=0), stacked.argmax(axis=0), -1)


def for_elements(value: Value, dtype: type | None = None) -> Value:
    """A value as it broadcasts over the slots of a curve, or as the condition that chooses between two vectors."""
    return np.asarray(value, dtype)[:, None] if type(value) is ndarray else value


def as_batch(record: _Record, **others: object) -> _Record:
    """A lone agent's dataclass, as that of a batch of one. `others` are the fields that have no axis of agents."""

    def with_axis(value: object) -> object:
        if isinstance(value, dict):
            return {name: np.array([each]) for name, each in value.items()}
        return None if value is None else np.array([value])

    names = (field.name for field in fields(record) if field.name not in others)
    return replace(record, **{name: with_axis(getattr(record, name)) for name in names}, **others)  # type: ignore[type-var]
