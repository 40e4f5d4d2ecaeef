"""The one error that users are meant to see."""


class InputError(ValueError):
    """A wrong call or bad input. The message names the file, the row and the remedy."""
