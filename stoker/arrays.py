"""Array types. Unless a docstring says otherwise, the first axis counts agents."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
