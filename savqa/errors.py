"""The one error a user is meant to read."""


class InputError(Exception):
    """A mistake in a file or an option. The message names it and the remedy; the command line prints no traceback."""
