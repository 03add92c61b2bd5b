"""The one owner of the packed layout, in which a vector spans neighbouring items.

A *packed* array has shape [outer, pack, ..., PACK]. Item i, such as a state or the row of a
matrix, stands in pack `pack_of(i)`, at place `place_of(i)` of the last axis.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Floats, Ints, zeros
from ..jit.compiling import kernel

Items = TypeVar("Items", int, Ints)
"""One index in compiled code, or an array of them in Python."""

_PACK_BITS = 3
PACK = 1 << _PACK_BITS
"""Numbers in one vector, and in one cache line. It is the same on every machine."""
STACK = 4 * PACK
"""Items in the packs that go through a sum side by side, so that none waits for its last term."""


@kernel
def pack_of(item: Items) -> Items:
    return item >> _PACK_BITS


@kernel
def place_of(item: Items) -> Items:
    return item & (PACK - 1)


@kernel
def pack_start(item: int) -> int:
    """The first item of the pack that holds this one."""
    return item & -PACK


@kernel
def packed(outer: Any, item: Any, row: Any) -> tuple[Any, Any, Any, Any]:
    """The index of an item's entry in a packed array [outer, pack, row, PACK]."""
    return outer, item >> _PACK_BITS, row, item & (PACK - 1)


@kernel
def unsigned(index: int) -> int:
    """An index that Numba need not test for counting from the end, in the innermost loops."""
    return np.uint64(index)  # type: ignore[return-value]


@kernel
def packs(count: int) -> int:
    """How many packs hold `count` items."""
    return -(-count // PACK)


@kernel
def padded(count: int) -> int:
    """`count`, rounded up to whole packs."""
    return packs(count) * PACK


def by_item(array: Array, items: Ints, outer: Any = slice(None)) -> tuple[Array, Any]:
    """A view of a packed array and an index, which together read or write [outer, item, ...]."""
    view = array.transpose(0, 1, -1, *range(2, array.ndim - 1))
    return view, (outer, pack_of(items), place_of(items))


def set_items(array: Array, items: Ints, values: ArrayLike) -> None:
    """Write values [outer, item, ...] into a packed array."""
    view, index = by_item(array, items)
    view[index] = values


def pad_last_axis(values: ArrayLike) -> Floats:
    """An aligned copy whose last axis is filled up to whole packs with zeros."""
    values = np.asarray(values)
    result = zeros(*values.shape[:-1], padded(values.shape[-1]))
    result[..., : values.shape[-1]] = values
    return result
