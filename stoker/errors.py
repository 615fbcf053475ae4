"""The exceptions that several parts share. Commands turn `InputError` into exit status 2."""


class InputError(ValueError):
    """Something that the user supplied cannot be used. The message names it and says why."""


class UnfaithfulError(ValueError):
    """A policy's graph does not run, or picks other actions than its weights."""


class CellError(ValueError):
    """A cell of a table cannot be read. The reader of the table says where it is."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row
