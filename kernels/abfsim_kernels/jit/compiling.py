"""The decorators that mark functions for Numba."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit
from numba.extending import overload

from .cache import SourceKeyedCache
from .linking import LinkOnlyCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime an allocation is a compile error, and no reference is ever counted.
# No fastmath flag is set: infinities mark forbidden actions, and fused operations are explicit.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
KERNEL_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": LinkOnlyCompiler}
CHECKED_OPTIONS = KERNEL_OPTIONS | {"boundscheck": True}


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, and run without the GIL."""
    dispatcher: Any = njit(nogil=True, **_OPTIONS)(function)  # type: ignore[call-overload]
    dispatcher._cache = SourceKeyedCache(function.__name__)
    return dispatcher


def kernel(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it stays plain Python."""
    overload(function, jit_options=KERNEL_OPTIONS, strict=False)(lambda *arguments: function)
    return function


def autovectorised(function: Function) -> Function:
    """Let LLVM turn the long scalar loops of a kernel or a method into vectors."""
    return _hinted(function, "autovectorised")


def inlined(function: Function) -> Function:
    """Make a kernel part of its callers, where passing its arrays would cost too much."""
    return _hinted(function, "inlined")


def _hinted(function: Function, hint: str) -> Function:
    vars(function)["hints"] = getattr(function, "hints", frozenset()) | {hint}
    return function
