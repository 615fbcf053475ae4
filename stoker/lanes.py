"""Arithmetic that reads the same on an array with a lane for each agent, and on one agent's plain numbers.

A numpy call takes as long as twenty operations on floats, however short its arrays. So the tank's logic is written
once in these terms: a fleet runs it on arrays, and a lone controller on floats.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray


def where(condition: Any, yes: Any, otherwise: Any) -> Any:
    return np.where(condition, yes, otherwise) if type(condition) is ndarray else yes if condition else otherwise


def no(condition: Any) -> Any:
    return ~condition if type(condition) is ndarray else not condition


def missing(value: Any) -> Any:
    return value != value


def some(condition: Any) -> bool:
    return bool(np.count_nonzero(condition) if type(condition) is ndarray else condition)


def larger(first: Any, second: Any) -> Any:
    """A missing value is passed over. `first` is an array if either is."""
    return np.fmax(first, second) if type(first) is ndarray else second if first != first or second > first else first


def columns(values: Sequence[Any]) -> Any:
    """Side by side: (agents, values), or a plain sequence."""
    return np.array(values).T if type(values[0]) is ndarray else values


def column(table: Any, index: int) -> Any:
    return table[:, index] if type(table) is ndarray else table[index]
