"""The one owner of the blocked layout, in which a vector spans neighbouring items.

A *blocked* array has shape [outer, block, ..., BLOCK]. Item i, such as a state or the row of a
matrix, stands in block `block_of(i)`, at place `place_of(i)` of the last axis.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Floats, Ints, zeros
from ..jit.compiling import kernel

_BLOCK_BITS = 3
BLOCK = 1 << _BLOCK_BITS
"""Numbers in one vector, and in one cache line. It is the same on every machine."""
STACK = 4 * BLOCK
"""Items in the blocks that go through a sum side by side, so that none waits for its last term."""


@kernel
def block_of(item: Any) -> Any:
    return item >> _BLOCK_BITS


@kernel
def place_of(item: Any) -> Any:
    return item & (BLOCK - 1)


@kernel
def block_start(item: int) -> int:
    """The first item of the block that holds this one."""
    return item & -BLOCK


@kernel
def blocked(outer: Any, item: Any, row: Any) -> tuple[Any, Any, Any, Any]:
    """The index of an item's entry in a blocked array [outer, block, row, BLOCK]."""
    return outer, item >> _BLOCK_BITS, row, item & (BLOCK - 1)


@kernel
def unsigned(index: int) -> Any:
    """An index that Numba need not test for counting from the end, in the innermost loops."""
    return np.uint64(index)


@kernel
def blocks(count: int) -> int:
    """How many blocks hold `count` items."""
    return -(-count // BLOCK)


@kernel
def padded(count: int) -> int:
    """`count`, rounded up to whole blocks."""
    return blocks(count) * BLOCK


def by_item(array: NDArray[Any], items: Ints, outer: Any = slice(None)) -> tuple[NDArray[Any], Any]:
    """A view of a blocked array and an index, which together read or write [outer, item, ...]."""
    view = array.transpose(0, 1, -1, *range(2, array.ndim - 1))
    return view, (outer, block_of(items), place_of(items))


def set_items(array: NDArray[Any], items: Ints, values: ArrayLike) -> None:
    """Write values [outer, item, ...] into a blocked array."""
    view, index = by_item(array, items)
    view[index] = values


def pad_last_axis(values: ArrayLike) -> Floats:
    """An aligned copy whose last axis is filled up to whole blocks with zeros."""
    values = np.asarray(values)
    result = zeros(*values.shape[:-1], padded(values.shape[-1]))
    result[..., : values.shape[-1]] = values
    return result
