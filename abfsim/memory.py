"""Refusing work that cannot fit in memory, before it allocates."""

from collections.abc import Callable

import psutil

from . import limits
from .errors import TooLargeError

ALWAYS_FITS = 2**24


def available_bytes() -> int:
    """Free memory, within every limit that is set for this process."""
    return max(int(min(psutil.virtual_memory().available, limits.memory_left())), 0)


def require(size: float, what: str, remedy: str | Callable[[], str]) -> None:
    if size > ALWAYS_FITS and size > (available := available_bytes()):
        raise TooLargeError(
            f"{what} needs about {size_text(size)} of memory, and {size_text(available)} is "
            f"available. {remedy() if callable(remedy) else remedy}"
        )


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"
