"""The one error that users are meant to see."""


class InputError(ValueError):
    """A wrong call or bad input. The message names the file, the row and the remedy.

    Messages and notices name an option as Python spells it, in backticks: `category=NAME`, `detect=True` or
    `Convention(zero=ANGLE)`. The command line rewrites those as its own flags.
    """
