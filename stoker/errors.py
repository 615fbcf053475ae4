"""The exceptions that several parts share. Commands turn `InputError` into exit status 2."""

from collections.abc import Iterable
from pathlib import Path
from traceback import FrameSummary


class InputError(ValueError):
    """Something that the user supplied cannot be used. The message names it and says why."""


class UnfaithfulError(ValueError):
    """A policy's graph does not run, or picks other actions than its weights."""


class CellError(ValueError):
    """A cell of a table cannot be read. The reader of the table says where it is."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def place_of(frames: Iterable[FrameSummary]) -> str:
    """The file and line of the first frame, for the end of a message. It is empty if there is none."""
    return next((f" ({Path(each.filename).name}, line {each.lineno})" for each in frames), "")
