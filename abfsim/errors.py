"""What abfsim raises and warns."""

import warnings


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause and its place."""


class NotApplicableError(InputError):
    """An algorithm and a model are each valid, and do not go together."""


class TooLargeError(InputError):
    """An input is valid, and would not fit in memory."""


class StorageError(OSError):
    """Something could not be stored. What was stored before is unharmed."""


class InputNote(UserWarning):
    """An input was used after a small repair, or with a caveat."""


def note(message: str) -> None:
    warnings.warn(message, InputNote, stacklevel=2)
