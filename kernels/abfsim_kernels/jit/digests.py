"""Digests of all that compiled code depends on: the compiler, and a function as it now stands."""

import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.registry import cpu_target

PACKAGE = Path(__file__).parent.parent
COMPILER_SOURCES = sorted(
    [*PACKAGE.glob("jit/*.py")]
    + [PACKAGE / f"simd/{name}.py" for name in ("lanes", "layout", "lowering", "memory", "tiles")]
)
"""The files that generate LLVM code themselves, and their constants. Every kernel needs them."""

# Numba's settings all count, but for those that are known to change no code.
_SETTINGS = [
    name
    for name in vars(numba.config)  # type: ignore[attr-defined]
    if name.isupper() and not re.search("CACHE|COLOR|CUDA|THREAD|WARN", name)
]


def digest(*things: Any) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:24]


_INSTALLATION = digest(
    sys.version,
    [package.__version__ for package in (numba, llvmlite, np)],
    [hashlib.sha256(source.read_bytes()).digest() for source in COMPILER_SOURCES],
)


@functools.cache
def _processor() -> Any:
    return cpu_target.target_context.codegen().magic_tuple()


def compiler_digest() -> str:
    """The digest of the versions, the processor and Numba's settings, such as NUMBA_OPT."""
    settings = [getattr(numba.config, name) for name in _SETTINGS]  # type: ignore[attr-defined]
    return digest(_INSTALLATION, _processor(), settings)


def is_users(function: FunctionType) -> bool:
    """Whether a function is, or closes over, code from outside this package."""
    return bool(function.__closure__) or not str(function.__module__).startswith("abfsim_kernels.")


def function_digest(function: FunctionType) -> str:
    """The digest of a function's bytecode and of the values that it names.

    A callee counts by its name alone, and line numbers do not count. The live objects are read,
    not their files, which may have been edited since they were imported.
    """
    codes = list(nested_codes(function.__code__))
    names = [name for code in codes for name in code.co_names]
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    values += [constant for code in codes for constant in code.co_consts]
    return digest(
        [(code.co_code, code.co_argcount, code.co_varnames) for code in codes],
        names,
        _described((*values, function.__defaults__), names),
        sorted(getattr(function, "hints", ())),
    )


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """The code of a function, and that of its comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


def _described(value: object, names: list[str]) -> Any:
    """A value in a form whose repr is whole. Of a module, only the members in `names` count."""
    if isinstance(value, tuple):
        return [_described(item, names) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if inspect.ismodule(value):
        members = tuple(vars(value).get(name) for name in names)
        return value.__name__, _described(members, [])
    if inspect.isclass(value):
        return value, getattr(value, "_fields", ())
    home = str(getattr(value, "__module__", ""))
    if callable(value) and home.startswith(("abfsim_kernels.", "numpy")):
        return home, getattr(value, "__qualname__", value)
    return None if isinstance(value, CodeType) else value
