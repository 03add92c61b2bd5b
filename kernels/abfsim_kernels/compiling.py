"""The decorators that mark code for Numba."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit, types
from numba.extending import overload, overload_method

from .arrays import Part
from .cache import SourceKeyedCache
from .linking import LinkOnlyCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime an allocation is a compile error, and no reference is ever counted.
# No fastmath flag is set: infinities mark forbidden actions, and fused operations are explicit.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": LinkOnlyCompiler}

_methods: dict[str, dict[type, Callable[..., Any]]] = {}


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, and run without the GIL."""
    dispatcher: Any = njit(nogil=True, **_OPTIONS)(function)  # type: ignore[call-overload]
    dispatcher._cache = SourceKeyedCache(function.__name__)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    overload(function, jit_options=_INNER_OPTIONS, strict=False)(lambda *arguments: function)
    return function


def part(cls: Part) -> Part:
    """Compile the public methods of a NamedTuple of arrays.

    A call is resolved by the tuple's class at compile time, so only the parts in use are
    compiled. Methods that share a name must take the same number of arguments.
    """
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            if name not in _methods:
                _declare_method(name, inspect.signature(method))
            _methods[name][cls] = method
    return cls


def _declare_method(name: str, signature: inspect.Signature) -> None:
    by_class = _methods[name] = {}

    def choose(owner: Any, *arguments: Any) -> Any:
        return by_class.get(owner.instance_class)

    choose.__signature__ = signature  # type: ignore[attr-defined]
    options: Any = {"jit_options": _INNER_OPTIONS, "strict": False}
    overload_method(types.BaseNamedTuple, name, **options)(choose)
