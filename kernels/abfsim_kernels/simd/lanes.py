"""Explicit SIMD for Numba: a small matrix of numbers that lives in registers.

A `Lanes` value has one of three shapes:

- a *block*: `BLOCK` neighbouring numbers, from `load`;
- a *row*: one number for each of `width(tile)` ensemble members, from `load_row`;
- a *tile*: `height(tile)` such rows, from `load_tile` or `spread`.

Arithmetic operators work on them, and broadcast scalars and rows as NumPy does. They lower to
portable LLVM vectors, so every processor runs the same code at its own width.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ..jit.parts import Part
from .layout import BLOCK

Lanes = Any
"""What annotations call a vector. It exists only in compiled code."""


class WideTile(Part):
    """Holds the default ensemble of 27 with one lane to spare."""


class NarrowTile(Part):
    """For small ensembles: few members, many states."""


class BlockTile(Part):
    """For matrix products: its rows are one block wide."""


class DoubleBlockTile(Part):
    """The same with two blocks, which loads less for each product."""


Tile = WideTile | NarrowTile


def _has_32_registers() -> bool:
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# The rows of a tile, and the LLVM vectors of one row. The height never changes a result.
_TILE_SHAPES = {
    WideTile: (2 if _has_32_registers() else 1, (8, 8, 8, 4)),
    NarrowTile: (8, (4,)),
    BlockTile: (8 if _has_32_registers() else 4, (BLOCK,)),
    DoubleBlockTile: (8 if _has_32_registers() else 2, (BLOCK, BLOCK)),
}


def choose_tile(members: int) -> tuple[Tile, int]:
    """The tile that serves an ensemble fastest, and the lanes that whole tiles then cover."""
    widths = (sum(_TILE_SHAPES[kind][1]) for kind in (WideTile, NarrowTile))
    wide, narrow = (-(-members // lanes) * lanes for lanes in widths)
    # A narrow tile loads more for each product, so it must save a quarter of the lanes.
    return (WideTile(), wide) if 3 * wide <= 4 * narrow else (NarrowTile(), narrow)


_ELEMENTS = (types.float64, types.int64, types.uint64)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise TypingError(problem)


class _LanesType(types.Type):
    def __init__(self, dtype: Any, rows: int, pieces: tuple[int, ...]) -> None:
        _require(dtype in _ELEMENTS, f"a vector cannot hold {dtype}")
        self.dtype, self.rows, self.pieces = dtype, rows, pieces
        super().__init__(f"Lanes({dtype}, {rows}, {pieces})")

    def layout(self) -> list[tuple[int, int, int]]:
        """The row, first lane and size of each LLVM vector."""
        return [
            (row, sum(self.pieces[:piece]), size)
            for row in range(self.rows)
            for piece, size in enumerate(self.pieces)
        ]


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        vectors = [ir.VectorType(element, size) for _, _, size in lanes.layout()]
        super().__init__(manager, lanes, ir.LiteralStructType(vectors))


def _shape(like: Any) -> tuple[int, tuple[int, ...]]:
    if isinstance(like, _LanesType):
        return like.rows, like.pieces
    return _TILE_SHAPES[like.python_class]


def _splat(builder: Any, scalar: Any, size: int) -> Any:
    index = ir.IntType(32)
    vector = builder.insert_element(ir.VectorType(scalar.type, size)(None), scalar, index(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(index, size)(None))


def _vectors(context: Any, builder: Any, kind: Any, value: Any, result: _LanesType) -> list[Any]:
    """The LLVM vectors of a scalar, row or tile, broadcast to the shape of `result`."""
    if isinstance(kind, _LanesType):
        own = [builder.extract_value(value, piece) for piece in range(len(kind.layout()))]
        return own * (result.rows // kind.rows)
    scalar = context.cast(builder, value, kind, result.dtype)
    by_size = {size: _splat(builder, scalar, size) for size in dict.fromkeys(result.pieces)}
    return [by_size[size] for _, _, size in result.layout()]


def _broadcast(*kinds: Any) -> _LanesType | None:
    vectors = [kind for kind in kinds if isinstance(kind, _LanesType)]
    _require(len({kind.dtype for kind in vectors}) < 2, "the vectors hold different types")
    _require(len({kind.pieces for kind in vectors}) < 2, "the vectors have different widths")
    return max(vectors, key=lambda kind: kind.rows, default=None)


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = _broadcast(*signature.args)
        assert shape is not None
        operands = [
            _vectors(context, builder, kind, value, shape)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        results = [emit(builder, *vectors) for vectors in zip(*operands, strict=True)]
        return cgutils.make_anonymous_struct(builder, results)

    return generate


def _call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    vector = values[-1].type
    element = "f64" if isinstance(vector.element, ir.DoubleType) else "i1"
    signature = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{vector.count}{element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _define_operator(python: Any, on_floats: str, on_bits: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_float = isinstance(left.type.element, ir.DoubleType)
        return getattr(builder, on_floats if is_float else on_bits)(left, right)

    type_callable(python)(lambda context: lambda left, right: _broadcast(left, right))
    for kinds in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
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


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, whose first argument callers do not pass."""
    return intrinsic(definition)


def _apply(emit: Callable[..., Any], *kinds: Any) -> Any:
    result: Any = _broadcast(*kinds)
    return result(*kinds), _elementwise(emit)


def _fma(builder: Any, *values: Any) -> Any:
    return _call_llvm(builder, "fmuladd", values[0].type, *values)


def _is_greater(builder: Any, left: Any, right: Any) -> Any:
    """Integers count as signed."""
    is_float = isinstance(left.type.element, ir.DoubleType)
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(">", left, right)


def _select(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(_is_greater(builder, left, right), then, otherwise)


@_intrinsic
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left · right + addend, fused where the processor can."""
    return _apply(_fma, left, right, addend)


@_intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    return _apply(lambda builder, x: _call_llvm(builder, "sqrt", x.type, x), value)


@_intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """The larger of the two, and `right` where `left` is NaN."""
    return _apply(lambda builder, x, y: _select(builder, x, y, x, y), left, right)


@_intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    return _apply(lambda builder, x, y: _select(builder, y, x, x, y), left, right)


@_intrinsic
def where_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return _apply(_select, left, right, then, otherwise)


@_intrinsic
def polynomial(typing: Any, value: Any, coefficients: Any) -> Any:
    """Horner's rule on a tuple of coefficients, the constant term first."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *lower, highest = cgutils.unpack_tuple(builder, values[1])
        xs = _vectors(context, builder, value, values[0], value)
        results = [_splat(builder, highest, x.type.count) for x in xs]
        # All vectors advance together, which hides the latency of each one's chain.
        for coefficient in reversed(lower):
            results = [
                _fma(builder, result, x, _splat(builder, coefficient, x.type.count))
                for result, x in zip(results, xs, strict=True)
            ]
        return cgutils.make_anonymous_struct(builder, results)

    return value(value, coefficients), generate


def _convert(value: _LanesType, dtype: Any, instruction: str) -> Any:
    element = ir.DoubleType() if dtype == types.float64 else ir.IntType(64)

    def emit(builder: Any, x: Any) -> Any:
        return getattr(builder, instruction)(x, ir.VectorType(element, x.type.count))

    result: Any = _LanesType(dtype, value.rows, value.pieces)
    return result(value), _elementwise(emit)


@_intrinsic
def as_bits(typing: Any, value: Any) -> Any:
    return _convert(value, types.uint64, "bitcast")


@_intrinsic
def from_bits(typing: Any, value: Any) -> Any:
    return _convert(value, types.float64, "bitcast")


@_intrinsic
def as_integers(typing: Any, value: Any) -> Any:
    return _convert(value, types.int64, "fptosi")


@_intrinsic
def as_floats(typing: Any, value: Any) -> Any:
    return _convert(value, types.float64, "sitofp")


@_intrinsic
def total(typing: Any, block: Any) -> Any:
    """The sum of a block, pairwise, in the same order on every processor."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, index = builder.extract_value(values[0], 0), ir.IntType(32)
        while (half := vector.type.count // 2) > 0:
            low, high = (
                builder.shuffle_vector(vector, vector, ir.VectorType(index, half)(list(lanes)))
                for lanes in (range(half), range(half, 2 * half))
            )
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, index(0))

    return types.float64(block), generate


@_intrinsic
def add_squares(typing: Any, tile: Any, block: Any) -> Any:
    """block + the square of each row of a `BlockTile`, in their order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        summed = builder.extract_value(values[1], 0)
        for row in _vectors(context, builder, tile, values[0], tile):
            summed = _fma(builder, row, row, summed)
        return cgutils.make_anonymous_struct(builder, [summed])

    return block(tile, block), generate


@_intrinsic
def any_greater(typing: Any, value: Any, threshold: Any) -> Any:
    """Whether any lane exceeds a scalar. NaN does not."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = cgutils.false_bit
        limits = _vectors(context, builder, threshold, values[1], value)
        for piece, limit in enumerate(limits):
            mask = _is_greater(builder, builder.extract_value(values[0], piece), limit)
            found = builder.or_(found, _call_llvm(builder, "vector.reduce.or", found.type, mask))
        return found

    return types.boolean(value, threshold), generate


def _constant(like: Any, value: int) -> Any:
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, value)


@_intrinsic
def height(typing: Any, tile: Any) -> Any:
    return _constant(tile, _shape(tile)[0])


@_intrinsic
def width(typing: Any, tile: Any) -> Any:
    return _constant(tile, sum(_shape(tile)[1]))


def _fill(result: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _vectors(context, builder, kinds[-1], values[-1], result)
        return cgutils.make_anonymous_struct(builder, vectors)

    return result(*kinds), generate


@_intrinsic
def full_block(typing: Any, value: Any) -> Any:
    return _fill(_LanesType(types.float64, 1, (BLOCK,)), value)


@_intrinsic
def full_row(typing: Any, like: Any, value: Any) -> Any:
    return _fill(_LanesType(types.float64, 1, _shape(like)[1]), like, value)


@_intrinsic
def full_tile(typing: Any, like: Any, value: Any) -> Any:
    return _fill(_LanesType(types.float64, *_shape(like)), like, value)


def _addresses(context: Any, builder: Any, kinds: Any, values: Any) -> Callable[..., Any]:
    """From an array and an index, a function to the address of `size` numbers near that index."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    ]

    def address(down: int, across: int, size: int) -> Any:
        moved = list(index)
        moved[-1] = builder.add(index[-1], index[-1].type(across))
        if down:
            moved[-2] = builder.add(index[-2], index[-2].type(down))
        checked = context.enable_boundscheck
        if checked:
            last = [*moved[:-1], builder.add(moved[-1], moved[-1].type(size - 1))]
            cgutils.get_item_pointer(context, builder, kinds[0], array, last, boundscheck=True)
        return cgutils.get_item_pointer(
            context, builder, kinds[0], array, moved, boundscheck=checked
        )

    return address


def _read(result: Any, read_vector: Callable[..., Any], *kinds: Any) -> Any:
    _require(kinds[-2].layout == "C", "vectors need contiguous arrays")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _addresses(context, builder, kinds[-2:], values[-2:])
        element = context.get_value_type(result.dtype)
        vectors = [read_vector(builder, address, element, *place) for place in result.layout()]
        return cgutils.make_anonymous_struct(builder, vectors)

    return result(*kinds), generate


def _read_neighbours(builder: Any, address: Any, element: Any, *place: int) -> Any:
    pointer = ir.VectorType(element, place[-1]).as_pointer()
    return builder.load(builder.bitcast(address(*place), pointer), align=8)


@_intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The block that starts at `array[index]`."""
    return _read(_LanesType(array.dtype, 1, (BLOCK,)), _read_neighbours, array, index)


@_intrinsic
def gather(typing: Any, array: Any, places: Any) -> Any:
    """The block of `array.flat[place]`, for each of a block of places.

    It loads them one by one, since many processors run their gather instruction slowly.
    """
    _require(array.layout == "C", "vectors need contiguous arrays")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own = context.make_array(array)(context, builder, values[0])
        found = ir.VectorType(context.get_value_type(array.dtype), BLOCK)(None)
        for lane in map(ir.IntType(32), range(BLOCK)):
            index = builder.extract_element(builder.extract_value(values[1], 0), lane)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, index, own.nitems)
            entry = builder.load(builder.gep(own.data, [index]))
            found = builder.insert_element(found, entry, lane)
        return cgutils.make_anonymous_struct(builder, [found])

    return _LanesType(array.dtype, 1, (BLOCK,))(array, places), generate


@_intrinsic
def load_row(typing: Any, like: Any, array: Any, index: Any) -> Any:
    """The row that starts at `array[index]`."""
    return _read(_LanesType(array.dtype, 1, _shape(like)[1]), _read_neighbours, like, array, index)


@_intrinsic
def load_tile(typing: Any, like: Any, array: Any, index: Any) -> Any:
    """The tile whose corner is `array[index]`."""
    return _read(_LanesType(array.dtype, *_shape(like)), _read_neighbours, like, array, index)


def _spread(like: Any, array: Any, index: Any, down: int, across: int) -> Any:
    def read_one(builder: Any, address: Any, element: Any, row: int, lane: int, size: int) -> Any:
        return _splat(builder, builder.load(address(row * down, row * across, 1)), size)

    return _read(_LanesType(array.dtype, *_shape(like)), read_one, like, array, index)


@_intrinsic
def spread(typing: Any, like: Any, array: Any, index: Any) -> Any:
    """A tile whose row r repeats the number r places after `array[index]` on the last axis."""
    return _spread(like, array, index, down=0, across=1)


@_intrinsic
def spread_column(typing: Any, like: Any, array: Any, index: Any) -> Any:
    """As `spread`, along the last axis but one."""
    return _spread(like, array, index, down=1, across=0)


@_intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a block, row or tile with its corner at `array[index]`."""
    _require(array.layout == "C", "vectors need contiguous arrays")
    _require(array.dtype == value.dtype, f"an array of {array.dtype} cannot take {value.dtype}")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _addresses(context, builder, (array, index), values)
        for piece, place in enumerate(value.layout()):
            vector = builder.extract_value(values[2], piece)
            pointer = builder.bitcast(address(*place), vector.type.as_pointer())
            builder.store(vector, pointer, align=8)
        return context.get_dummy_value()

    return types.none(array, index, value), generate
