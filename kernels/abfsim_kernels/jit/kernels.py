"""Compiling each function once for each tuple of argument types, in this process or an earlier one.

A cache entry holds one kernel's bitcode, and lists its callees with the types that they returned.
It serves for as long as they still return those, so an edit compiles only the edited function.
A user's function is compiled in every process, since only its IR shows all that it depends on.
"""

import contextlib
import gc
import io
import operator
import pickle
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from numba import types
from numba.core import compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from . import cache
from .digests import compiler_digest, digest, function_digest, is_users
from .linking import KernelLibrary
from .units import Linkable

Types = tuple[Any, ...]


class Kernel(Linkable):
    """A function compiled for these argument types. Its symbol changes with any code under it."""

    def __init__(
        self,
        function: FunctionType,
        arguments: Types,
        result: types.Type,
        bitcode: bytes,
        callees: "list[Kernel]",
    ) -> None:
        whole = digest(_type_names(arguments), bitcode, [callee.symbol for callee in callees])
        super().__init__(f"{function.__name__}_{whole}", bitcode, list(callees))
        self.function, self.arguments, self.result = function, arguments, result


_kernels: dict[tuple[Any, Types], Kernel] = {}


@global_compiler_lock
def compiled(function: FunctionType, arguments: Types) -> Kernel:
    """The function compiled for these types: from memory, from the cache, or afresh."""
    if (function, arguments) not in _kernels:
        with no_garbage_collection():
            compile_ = _compile if is_users(function) else _load_or_compile
            _kernels[function, arguments] = compile_(function, arguments)
    return _kernels[function, arguments]


@contextlib.contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Numba makes millions of objects, and searching them for cycles slows it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _type_names(kinds: Any) -> Any:
    """The names of types, with a NamedTuple's fields in their order, which Numba's leave out."""
    if isinstance(kinds, Iterable):
        return [_type_names(kind) for kind in kinds], getattr(kinds, "fields", ())
    return kinds.name


def _entry_name(function: FunctionType, arguments: Types) -> str:
    key = digest(compiler_digest(), function_digest(function), _type_names(arguments))
    return f"{function.__qualname__}-{key}"


def _load_or_compile(function: FunctionType, arguments: Types) -> Kernel:
    """Take a kernel from the cache if its callees still return the same types, or compile it."""
    if entry := cache.read(_entry_name(function, arguments)):
        # A callee may be gone, or refuse its old arguments. Compiling reports any real fault.
        with contextlib.suppress(Exception):
            result, bitcode, calls = unpickled(entry, arguments)
            callees = [compiled(_found(place, kinds), kinds) for place, kinds, _ in calls]
            if [callee.result for callee in callees] == [returned for *_, returned in calls]:
                return Kernel(function, arguments, result, bitcode, callees)
    kernel: Any = _compile(function, arguments)
    calls = [(_place(callee), callee.arguments, callee.result) for callee in kernel.callees]
    with contextlib.suppress(pickle.PicklingError):  # a user's method may return a type of theirs
        entry = pickled((kernel.result, kernel.bitcode, calls), arguments)
        cache.write(_entry_name(function, arguments), entry)
    return kernel


def _place(kernel: Kernel) -> tuple[str | None, str]:
    """A function's module and name. A method has no module, since an edit may override it."""
    function, receiver = kernel.function, next(iter(kernel.arguments), None)
    for name, method in getattr(receiver, "methods", {}).items():
        if method is function:
            return None, name
    return function.__module__, function.__qualname__


def _found(place: tuple[str | None, str], arguments: Types) -> Any:
    module, name = place
    return operator.attrgetter(name)(sys.modules[module] if module else arguments[0].python_class)


def _compile(function: FunctionType, arguments: Types) -> Kernel:
    """Compile a kernel. Without Numba's runtime it cannot allocate, and counts no references.

    No fastmath flag is set: infinities mark forbidden actions, and fused operations are explicit.
    """
    flags: Any = compiler.Flags()
    hints = getattr(function, "hints", frozenset[str]())
    flags.nrt, flags.boundscheck = "allocating" in hints, is_users(function)
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = True
    flags.error_model, contexts = "numpy", (cpu_target.typing_context, cpu_target.target_context)
    library = KernelLibrary(contexts[1].codegen(), hints)
    outcome = compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)
    bitcode = library.bitcode(outcome.fndesc.mangled_name)
    return Kernel(function, arguments, outcome.signature.return_type, bitcode, library.callees)


def _part_types(arguments: Types) -> list[Any]:
    return [inner for kind in arguments for inner in getattr(kind, "part_types", ())]


def pickled(content: object, arguments: Types) -> bytes:
    """A part's type is stored by its place within `arguments`, so no user's class is pickled."""
    pickler: Any = serialize.NumbaPickler(file := io.BytesIO())
    places = {id(kind): place for place, kind in enumerate(_part_types(arguments))}
    pickler.persistent_id = lambda value: places.get(id(value))
    pickler.dump(content)
    return file.getvalue()


def unpickled(entry: bytes, arguments: Types) -> Any:
    """The inverse of `pickled`, for the same `arguments`."""

    class Unpickler(pickle.Unpickler):
        """Looks up each part's type by its place."""

        def persistent_load(self, place: int) -> Any:
            return parts[place]

    parts = _part_types(arguments)
    return Unpickler(io.BytesIO(entry)).load()
