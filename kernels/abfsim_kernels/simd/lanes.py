"""Explicit SIMD for Numba: a small matrix of numbers that lives in registers.

A `Lanes` value has one of four shapes:

- a *pack*: `PACK` neighbouring numbers, from `load`;
- a *row*: one number for each of `width(tile)` ensemble members, from `load_row`;
- a *tile*: `height(tile)` such rows, from `load_tile` or `spread`;
- a *stack*: `STACK` neighbouring items of a packed array, from `load_stack`.

Arithmetic operators work on them, and broadcast scalars and rows as NumPy does. They lower to
portable LLVM vectors, so every processor runs the same code at its own width. `memory` reads
and writes them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import lower_builtin, type_callable

from .layout import PACK
from .lowering import (
    STACK_TYPE,
    Definition,
    LanesType,
    broadcast,
    call_llvm,
    pieces_of,
    shape_of,
    vector_intrinsic,
)

Lanes = Any
"""What annotations call a vector. It exists only in compiled code."""


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that broadcasts its operands, and calls `emit` on each LLVM vector."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        shape = broadcast(*signature.args)
        assert shape is not None
        operands = [
            pieces_of(context, builder, kind, value, shape)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        results = [emit(builder, *vectors) for vectors in zip(*operands, strict=True)]
        return cgutils.make_anonymous_struct(builder, results)

    return generate


def _define_operator(python: Any, on_floats: str, on_bits: str) -> None:
    """Make a Python operator work on vectors, by the LLVM instructions of these names."""

    def emit(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        is_float = isinstance(left.type.element, ir.DoubleType)
        return getattr(builder, on_floats if is_float else on_bits)(left, right)

    type_callable(python)(lambda context: lambda left, right: broadcast(left, right))
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(python, *kinds)(_elementwise(emit))


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv", "")
_define_operator(operator.and_, "", "and_")
_define_operator(operator.or_, "", "or_")
_define_operator(operator.xor, "", "xor")
_define_operator(operator.lshift, "", "shl")
_define_operator(operator.rshift, "", "lshr")


def _apply(emit: Callable[..., Any], *kinds: Any) -> Definition:
    result: Any = broadcast(*kinds)
    return result(*kinds), _elementwise(emit)


def _fma(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    return call_llvm(builder, "fmuladd", values[0].type, *values)


def _is_greater(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """Integers count as signed."""
    is_float = isinstance(getattr(left.type, "element", left.type), ir.DoubleType)
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(">", left, right)


def _select(
    builder: ir.IRBuilder, left: ir.Value, right: ir.Value, then: ir.Value, otherwise: ir.Value
) -> ir.Value:
    return builder.select(_is_greater(builder, left, right), then, otherwise)


@vector_intrinsic
def fma(typing: Context, left: types.Type, right: types.Type, addend: types.Type) -> Definition:
    """left · right + addend, fused where the processor can."""
    return _apply(_fma, left, right, addend)


@vector_intrinsic
def sqrt(typing: Context, value: types.Type) -> Definition:
    return _apply(lambda builder, x: call_llvm(builder, "sqrt", x.type, x), value)


@vector_intrinsic
def maximum(typing: Context, left: types.Type, right: types.Type) -> Definition:
    """The larger of the two, and `right` where `left` is NaN."""
    return _apply(lambda builder, x, y: _select(builder, x, y, x, y), left, right)


@vector_intrinsic
def minimum(typing: Context, left: types.Type, right: types.Type) -> Definition:
    return _apply(lambda builder, x, y: _select(builder, y, x, x, y), left, right)


@vector_intrinsic
def where_greater(
    typing: Context, left: types.Type, right: types.Type, then: types.Type, otherwise: types.Type
) -> Definition:
    """`then` where left > right, and `otherwise` elsewhere."""
    return _apply(_select, left, right, then, otherwise)


def _multiply_pairs(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    count, word = left.type.count, ir.IntType(32)
    halves, words = ir.VectorType(ir.IntType(16), 2 * count), ir.VectorType(word, 2 * count)
    products = builder.mul(
        *(builder.sext(builder.bitcast(x, halves), words) for x in (left, right))
    )
    places = (ir.VectorType(word, count)(list(range(first, 2 * count, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, place) for place in places))


@vector_intrinsic
def multiply_pairs(typing: Context, left: types.Type, right: types.Type) -> Definition:
    """The dot product of two pairs of 16-bit numbers, each held in a 32-bit word."""
    return _apply(_multiply_pairs, left, right)


def _convert(value: LanesType, dtype: Any, instruction: str) -> Definition:
    element = ir.DoubleType() if dtype == types.float64 else ir.IntType(dtype.bitwidth)

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(x, ir.VectorType(element, x.type.count))

    result: Any = LanesType(dtype, value.rows, value.pieces)
    return result(value), _elementwise(emit)


@vector_intrinsic
def as_bits(typing: Context, value: LanesType) -> Definition:
    """The same bits, as unsigned integers."""
    return _convert(value, types.uint64, "bitcast")


@vector_intrinsic
def from_bits(typing: Context, value: LanesType) -> Definition:
    """The same bits, as floats."""
    return _convert(value, types.float64, "bitcast")


@vector_intrinsic
def as_integers(typing: Context, value: LanesType) -> Definition:
    return _convert(value, types.int64, "fptosi")


@vector_intrinsic
def as_words(typing: Context, value: LanesType) -> Definition:
    """Floats cut to 32-bit integers."""
    return _convert(value, types.int32, "fptosi")


@vector_intrinsic
def as_floats(typing: Context, value: LanesType) -> Definition:
    return _convert(value, types.float64, "sitofp")


@vector_intrinsic
def total(typing: Context, pack: types.Type) -> Definition:
    """The sum of a pack, pairwise, in the same order on every processor."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        vector, index = builder.extract_value(values[0], 0), ir.IntType(32)
        while (half := vector.type.count // 2) > 0:
            low, high = (
                builder.shuffle_vector(vector, vector, ir.VectorType(index, half)(list(lanes)))
                for lanes in (range(half), range(half, 2 * half))
            )
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, index(0))

    return types.float64(pack), generate


@vector_intrinsic
def add_squares(typing: Context, tile: LanesType, row: LanesType) -> Definition:
    """row + the square of each row of a tile, in their order."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        sums = pieces_of(context, builder, row, values[1], row)
        for place, vector in enumerate(pieces_of(context, builder, tile, values[0], tile)):
            sums[place % len(sums)] = _fma(builder, vector, vector, sums[place % len(sums)])
        return cgutils.make_anonymous_struct(builder, sums)

    return row(tile, row), generate


@vector_intrinsic
def greater_bits(typing: Context, value: LanesType, threshold: types.Type) -> Definition:
    """A bit for each lane in which some row exceeds a threshold, or a row of them. NaN does not."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        bits = ir.IntType(64)(0)
        limits = pieces_of(context, builder, threshold, values[1], value)
        for piece, (_, lane, size) in enumerate(value.layout()):
            mask = _is_greater(builder, builder.extract_value(values[0], piece), limits[piece])
            lanes = builder.zext(builder.bitcast(mask, ir.IntType(size)), bits.type)
            bits = builder.or_(bits, builder.shl(lanes, bits.type(lane)))
        return bits

    return types.int64(value, threshold), generate


@vector_intrinsic
def lowest_bit(typing: Context, bits: types.Type) -> Definition:
    """The place of the lowest 1."""
    return bits(bits), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


def _constant(like: Any, value: int) -> Definition:
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, value)


@vector_intrinsic
def height(typing: Context, tile: types.Type) -> Definition:
    """The rows of a tile, as a constant."""
    return _constant(tile, shape_of(tile)[0])


@vector_intrinsic
def width(typing: Context, tile: types.Type) -> Definition:
    """The lanes in each row of a tile, as a constant."""
    return _constant(tile, sum(shape_of(tile)[1]))


def _fill(result: Any, *kinds: Any) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        vectors = pieces_of(context, builder, kinds[-1], values[-1], result)
        return cgutils.make_anonymous_struct(builder, vectors)

    return result(*kinds), generate


@vector_intrinsic
def full_pack(typing: Context, value: types.Type) -> Definition:
    return _fill(LanesType(types.float64, 1, (PACK,)), value)


@vector_intrinsic
def full_stack(typing: Context, value: types.Type) -> Definition:
    return _fill(STACK_TYPE, value)


@vector_intrinsic
def full_row(typing: Context, like: types.Type, value: types.Type) -> Definition:
    return _fill(LanesType(types.float64, 1, shape_of(like)[1]), like, value)


@vector_intrinsic
def full_tile(typing: Context, like: types.Type, value: types.Type) -> Definition:
    return _fill(LanesType(types.float64, *shape_of(like)), like, value)
