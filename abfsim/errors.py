"""What abfsim raises and warns."""

import contextlib
import warnings
from collections.abc import Iterator


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause and its place.

    Examples
    --------
    >>> abfsim.make_env("riverswim", states=2.5)
    Traceback (most recent call last):
    abfsim.errors.InputError: states must be a whole number ...
    """


class NotApplicableError(InputError):
    """An algorithm and a model are each valid, and do not go together."""


class TooLargeError(InputError):
    """An input is valid, and would not fit in memory."""


class OutsideRangeError(InputError):
    """A total lies far outside the range of rewards that an agent was built for."""


class StorageError(OSError):
    """Something could not be stored. What was stored before is unharmed."""


class FileInUseError(StorageError):
    """A file could not be replaced, as on Windows while a reader has it open."""


class InputNote(UserWarning):
    """An input was used after a small repair, or with a caveat."""


@contextlib.contextmanager
def placed(place: object) -> Iterator[None]:
    """Say where an input went wrong, unless its message does."""
    try:
        yield
    except InputError as error:
        is_placed = str(error).startswith(f"{place}") or f" {place}" in str(error)
        raise InputError(str(error) if is_placed else f"{place}: {error}") from None


def note(message: str) -> None:
    warnings.warn(message, InputNote, stacklevel=2)
