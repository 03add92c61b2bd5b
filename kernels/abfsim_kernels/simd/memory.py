"""Reading vectors from arrays, and writing them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature

from .layout import PACK
from .lowering import (
    STACK_TYPE,
    Definition,
    LanesType,
    require_types,
    shape_of,
    splat,
    vector_intrinsic,
)

_ROW_AXIS, _PACK_AXIS = -2, -3


def _addresses(
    context: BaseContext,
    builder: ir.IRBuilder,
    kinds: Any,
    values: list[ir.Value],
    is_packed: bool,
) -> Callable[..., Any]:
    """A function that gives the address of `size` numbers near an index of an array.

    If it `is_packed`, a row's packs lie along the axis of the packs.
    """
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    ]

    def address(down: int, across: int, size: int) -> ir.Value:
        moved, axis = list(index), _ROW_AXIS
        if is_packed:
            axis, (down, across) = _PACK_AXIS, divmod(across, PACK)
        moved[-1] = builder.add(index[-1], index[-1].type(across))
        if down:
            moved[axis] = builder.add(index[axis], index[axis].type(down))
        checked = context.enable_boundscheck
        if checked:
            last = [*moved[:-1], builder.add(moved[-1], moved[-1].type(size - 1))]
            cgutils.get_item_pointer(context, builder, kinds[0], array, last, boundscheck=True)
        return cgutils.get_item_pointer(
            context, builder, kinds[0], array, moved, boundscheck=checked
        )

    return address


def _read(
    result: Any, read_vector: Callable[..., Any], *kinds: Any, is_packed: bool = False
) -> Definition:
    """The intrinsic that builds a vector from an array and an index, a piece at a time."""
    require_types(kinds[-2].layout == "C", "vectors need contiguous arrays")

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        address = _addresses(context, builder, kinds[-2:], values[-2:], is_packed)
        element = context.get_value_type(result.dtype)
        vectors = [read_vector(builder, address, element, *place) for place in result.layout()]
        return cgutils.make_anonymous_struct(builder, vectors)

    return result(*kinds), generate


def _read_neighbours(
    builder: ir.IRBuilder, address: Callable[..., ir.Value], element: ir.Type, *place: int
) -> ir.Value:
    pointer = ir.VectorType(element, place[-1]).as_pointer()
    return builder.load(builder.bitcast(address(*place), pointer), align=8)


@vector_intrinsic
def load(typing: Context, array: types.Array, index: types.BaseTuple) -> Definition:
    """The pack that starts at `array[index]`."""
    return _read(LanesType(array.dtype, 1, (PACK,)), _read_neighbours, array, index)


@vector_intrinsic
def gather(typing: Context, array: types.Array, places: LanesType) -> Definition:
    """The pack of `array.flat[place]`, for each of a pack of places.

    It loads them one by one, since many processors run their gather instruction slowly.
    """
    require_types(array.layout == "C", "vectors need contiguous arrays")

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        source = context.make_array(array)(context, builder, values[0])
        found = ir.VectorType(context.get_value_type(array.dtype), PACK)(None)
        for lane in map(ir.IntType(32), range(PACK)):
            index = builder.extract_element(builder.extract_value(values[1], 0), lane)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, index, source.nitems)
            entry = builder.load(builder.gep(source.data, [index]))
            found = builder.insert_element(found, entry, lane)
        return cgutils.make_anonymous_struct(builder, [found])

    return LanesType(array.dtype, 1, (PACK,))(array, places), generate


@vector_intrinsic
def load_row(
    typing: Context, like: types.Type, array: types.Array, index: types.BaseTuple
) -> Definition:
    """The row that starts at `array[index]`."""
    return _read(LanesType(array.dtype, 1, shape_of(like)[1]), _read_neighbours, like, array, index)


@vector_intrinsic
def load_tile(
    typing: Context, like: types.Type, array: types.Array, index: types.BaseTuple
) -> Definition:
    """The tile whose corner is `array[index]`."""
    return _read(LanesType(array.dtype, *shape_of(like)), _read_neighbours, like, array, index)


@vector_intrinsic
def load_stack(typing: Context, array: types.Array, index: types.BaseTuple) -> Definition:
    """The stack that starts at `array[index]`, in a packed array."""
    return _read(STACK_TYPE, _read_neighbours, array, index, is_packed=True)


def _spread(
    like: types.Type, array: types.Array, index: types.BaseTuple, down: int, across: int
) -> Definition:
    def read_one(
        builder: ir.IRBuilder,
        address: Callable[..., ir.Value],
        element: ir.Type,
        row: int,
        lane: int,
        size: int,
    ) -> ir.Value:
        return splat(builder, builder.load(address(row * down, row * across, 1)), size)

    return _read(LanesType(array.dtype, *shape_of(like)), read_one, like, array, index)


@vector_intrinsic
def spread(
    typing: Context, like: types.Type, array: types.Array, index: types.BaseTuple
) -> Definition:
    """A tile whose row r repeats the number r places after `array[index]` on the last axis."""
    return _spread(like, array, index, down=0, across=1)


@vector_intrinsic
def spread_column(
    typing: Context, like: types.Type, array: types.Array, index: types.BaseTuple
) -> Definition:
    """A tile as from `spread`, but along the last axis but one."""
    return _spread(like, array, index, down=1, across=0)


def _write(*kinds: Any, is_packed: bool = False) -> Definition:
    """The intrinsic that writes a vector into an array at an index, a piece at a time."""
    array, value = kinds[0], kinds[-1]
    require_types(array.layout == "C", "vectors need contiguous arrays")
    require_types(
        array.dtype == value.dtype, f"an array of {array.dtype} cannot take {value.dtype}"
    )

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        address = _addresses(context, builder, kinds, values, is_packed)
        pointers = [address(*place) for place in value.layout()]
        for piece, pointer in enumerate(pointers):
            vector = builder.extract_value(values[-1], piece)
            builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(*kinds), generate


@vector_intrinsic
def store_stack(
    typing: Context, array: types.Array, index: types.BaseTuple, stack: LanesType
) -> Definition:
    return _write(array, index, stack, is_packed=True)


@vector_intrinsic
def store(
    typing: Context, array: types.Array, index: types.BaseTuple, value: LanesType
) -> Definition:
    """Write a vector of any shape, with its corner at `array[index]`."""
    return _write(array, index, value)
