"""Telling users' learners apart, so that a results folder never mixes two of them."""

import functools
import hashlib
import inspect
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

_LIBRARIES = ("builtins", "abc", "typing", "abfsim", "numpy", "scipy", "numba")


def code_name(code: Any) -> str:
    return getattr(getattr(code, "func", code), "__name__", type(code).__name__)


def code_fingerprint(*codes: Any) -> str:
    """Of the code, the plain values that it holds or names, and its module's helpers."""
    pieces = (piece for code in codes for piece in _pieces(code, set()))
    return hashlib.sha256("\n".join(pieces).encode()).hexdigest()[:12]


def _pieces(value: Any, seen: set[int]) -> Iterator[str]:
    value = getattr(value, "py_func", value)  # of a function that Numba compiled
    if value is None or isinstance(value, numbers.Number | str | bytes):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield hashlib.sha256(value.tobytes()).hexdigest() if not value.dtype.hasobject else ""
    elif isinstance(value, tuple):
        for item in value:
            yield from _pieces(item, seen)
    elif callable(value) and id(value) not in seen:
        seen.add(id(value))
        yield from _pieces(_contents(value), seen)


def _contents(code: Any) -> tuple[Any, ...]:
    """What decides how something callable behaves. Lists and dicts are state, and left out."""
    if isinstance(code, functools.partial):
        return code.func, code.args, tuple(code.keywords.items())
    if inspect.ismethod(code):
        return code.__func__, _attributes(code.__self__)
    if inspect.isfunction(code):
        named = (code.__globals__.get(name) for name in code.__code__.co_names)
        own = tuple(
            v for v in named if not callable(v) or getattr(v, "__module__", 0) == code.__module__
        )
        cells = tuple(inspect.getclosurevars(code).nonlocals.items())
        return (
            _source(code),
            code.__defaults__,
            tuple((code.__kwdefaults__ or {}).items()),
            cells,
            own,
        )
    if inspect.isclass(code):
        own_classes = [c for c in code.__mro__ if c.__module__.split(".")[0] not in _LIBRARIES]
        return code.__name__, *map(_attributes, own_classes)
    return code_name(code), type(code), _attributes(code)


def _attributes(owner: Any) -> tuple[Any, ...]:
    own = getattr(owner, "__dict__", {}).items()
    return tuple((k, v) for k, v in own if not k.startswith("__") or inspect.isfunction(v))


def _source(function: Any) -> Any:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt
        return function.__code__.co_code, function.__code__.co_consts, function.__code__.co_names
