"""Compiling one method on its own, so that an error speaks of that method alone."""

import contextlib
import re
from typing import Any

from numba import typeof, types

from .kernels import compiled
from .parts import Part

# Numba's colours, its own stages, and the digest in the name of a part's type.
_CLUTTER = re.compile(
    r"\x1b\[\d+m|Failed in nopython mode pipeline.*\n|\n.*During: Pass .*|_[0-9a-f]{16}\b"
)
_PLAIN_TYPES = {types.Boolean: bool, types.Integer: int, types.Float: float}


class CompilingError(Exception):
    """A method does not compile. Numba's message names the file and the line."""


def type_of(part: Part) -> types.Type | None:
    """A part's class with its attributes' types, or None if some attribute has none."""
    with contextlib.suppress(Exception):  # which `result_type` reports
        return part._numba_type_
    return None


def result_type(part: Part, name: str, *arguments: Any) -> type | None:
    """bool, int or float, if that is what the method returns for such arguments."""
    try:
        kinds = tuple(typeof(value) for value in (part, *arguments))
        result = compiled(getattr(type(part), name), kinds).result
    except Exception as error:  # Numba raises many kinds
        raise CompilingError(_CLUTTER.sub("", str(error)).strip()) from None
    return next((plain for kind, plain in _PLAIN_TYPES.items() if isinstance(result, kind)), None)
