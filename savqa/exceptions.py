"""The errors that a user is meant to read."""


class InputError(Exception):
    """A mistake in a file or an option. The message names it and the remedy; the command line prints no traceback."""


class Stopped(BaseException):
    """A training was asked to stop, and has written a checkpoint. Like Ctrl-C, it is no failure to recover from."""


FOR_THE_USER = (InputError, OSError)  # Each is passed on from a worker as it is, without a traceback.


def check_count(option: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise InputError(f"--{option} is {value}; it takes a whole number of at least 1.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
