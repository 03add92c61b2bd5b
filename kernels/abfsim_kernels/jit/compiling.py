"""The decorators that mark functions for Numba."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeVar

from llvmlite import ir
from numba import TypingError, njit, typeof, types
from numba.core import caching, cgutils, compiler, imputils
from numba.core.base import BaseContext
from numba.core.typing import Signature, fold_arguments, templates
from numba.extending import is_jitted, lower_builtin

from . import cache
from .digests import compiler_digest, digest, function_digest
from .kernels import compiled, no_garbage_collection, pickled, unpickled

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it stays plain Python."""
    templates.infer_global(function, types.Function(call_template(function)))
    return function


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and that runs without the GIL."""
    options: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = njit(nogil=True, pipeline_class=_EntryCompiler, **options)(function)  # type: ignore[call-overload]
    dispatcher._cache = _MachineCodeCache(function)
    return dispatcher


def as_compiled(function: FunctionType) -> Any:
    """A user's function under `njit`: as they decorated it, or else as it now stands."""
    return function if is_jitted(function) else _jitted(function, function_digest(function))


@functools.cache
def _jitted(function: FunctionType, edition: str) -> Any:
    return njit(function)


def autovectorised(function: Function) -> Function:
    """Let LLVM turn the long scalar loops of a kernel or a method into vectors."""
    return _hinted(function, "autovectorised")


def inlined(function: Function) -> Function:
    """Make a kernel part of its callers, where passing its arrays would cost too much."""
    return _hinted(function, "inlined")


def allocating(function: Function) -> Function:
    """Give a method Numba's runtime, so that it can call code that makes arrays."""
    return _hinted(function, "allocating")


def _hinted(function: Function, hint: str) -> Function:
    vars(function)["hints"] = getattr(function, "hints", frozenset()) | {hint}
    return function


@functools.cache
def call_template(function: FunctionType) -> type:
    """Teach Numba to type and lower a call of a function, or of a method once it is bound."""
    parameters = inspect.signature(function)

    class Template(templates.AbstractTemplate):
        """Types a call by compiling the function for the types of its arguments."""

        key, this = function, None

        def generic(self, arguments: Any, named: Any) -> Any:
            given = arguments if self.this is None else (self.this, *arguments)
            kinds = _folded(parameters, given, named)
            signature = compiled(function, kinds).result(*kinds).replace(pysig=parameters)
            return signature if self.this is None else signature.as_method()

    @lower_builtin(function, types.VarArg(types.Any))
    def call(
        context: Any, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
    ) -> Any:
        callee, convention = compiled(function, signature.args), context.call_conv
        context.add_linking_libs([callee])
        kind = convention.get_function_type(callee.result, callee.arguments)
        declared = cgutils.get_or_insert_function(builder.module, kind, callee.symbol)
        status, result = convention.call_function(
            builder, declared, callee.result, callee.arguments, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return imputils.fix_returning_optional(context, builder, signature, status, result)

    return Template


def _folded(parameters: inspect.Signature, given: Any, named: Any) -> tuple[Any, ...]:
    """The type of each parameter. A constant has its plain type, to save compiling."""
    try:
        return fold_arguments(
            parameters,
            given,
            named,
            lambda index, parameter, kind: types.unliteral(kind),
            lambda index, parameter, default: typeof(default),
            lambda index, parameter, rest: types.StarArgTuple(rest),
        )
    except TypeError as error:
        raise TypingError(str(error)) from None


def _symbol(function: Callable[..., object], arguments: Any) -> str:
    """A name that changes with any code under an entry point, a user's too."""
    symbol = compiled(function, tuple(arguments)).symbol
    return f"{function.__name__}_{digest(compiler_digest(), symbol)}"


class _EntryCompiler(compiler.Compiler):
    """Numba's own pipeline, with a symbol that names all the code beneath an entry point."""

    def compile_extra(self, func: Any) -> Any:
        """Compile under that name, since a process holds only one machine code for each symbol."""
        twin = FunctionType(func.__code__, func.__globals__)
        twin.__qualname__ = _symbol(func, self.state.args)
        with no_garbage_collection():
            return super().compile_extra(twin)


class _MachineCodeCache(caching.NullCache):
    """Takes the place of a dispatcher's cache, and keeps its machine code in ours."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: BaseContext) -> Any:
        if entry := cache.read(_symbol(self._function, sig)):
            for callee in compiled(self._function, tuple(sig)).callees:
                callee.load_units()
            # An entry point from a script names its module, which a later process may not have.
            with contextlib.suppress(ImportError):
                return compiler.CompileResult._rebuild(target_context, *unpickled(entry, sig))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        cache.write(_symbol(self._function, sig), pickled(cres._reduce(), sig))
        cache.remove_unused()
