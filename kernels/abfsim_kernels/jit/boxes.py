"""Keeping any value that Numba takes as an argument, such as a user's NamedTuple, in a part."""

import weakref
from typing import Any

from llvmlite import ir
from numba import njit, typeof, types
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from ..arrays import integers
from .compiling import allocating
from .parts import Part


class Box(Part):
    """Holds a value in Numba's own form, with a reference that ends when the box does."""

    def __init__(self, value: object) -> None:
        self.kind, context = typeof(value), cpu_target.target_context
        self.words = integers(1 + context.get_abi_sizeof(context.get_value_type(self.kind)) // 8)
        _exchange(self.words, value, True)
        weakref.finalize(self, _exchange, self.words, value, False).atexit = False

    @allocating
    def value(self) -> Any:
        return _read(self.words, self.kind)  # type: ignore[call-arg]


def _pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    words: types.Array,
    array: ir.Value,
    kind: types.Type,
) -> ir.Value:
    data = context.make_array(words)(context, builder, array).data
    return builder.bitcast(data, context.get_value_type(kind).as_pointer())


@intrinsic
def _read(typing: Context, words: Any, reference: Any) -> Any:
    """The value that a box's words hold, with a new reference."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        value = builder.load(_pointer(context, builder, words, values[0], signature.return_type))
        return impl_ret_borrowed(context, builder, signature.return_type, value)

    return reference.instance_type(words, reference), generate


@intrinsic
def _put_or_release(typing: Context, words: Any, kind: types.Type, puts: Any) -> Any:
    """Write a value into a box's words with a reference, or give that reference up."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        pointer = _pointer(context, builder, words, values[0], kind)
        with builder.if_else(values[2]) as (putting, releasing):
            with putting:
                builder.store(impl_ret_borrowed(context, builder, kind, values[1]), pointer)
            with releasing:
                context.nrt.decref(builder, kind, builder.load(pointer))
        return context.get_dummy_value()

    return types.none(words, kind, puts), generate


# One function does both, so that the garbage collector never has to compile.
_exchange = njit(lambda words, value, puts: _put_or_release(words, value, puts))  # type: ignore[call-arg]
