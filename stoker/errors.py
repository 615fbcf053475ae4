"""The one exception that commands turn into exit status 2."""


class InputError(ValueError):
    """Something that the user supplied cannot be used. The message names it and says why."""
