"""Allocating the arrays of a part, and listing those that a checkpoint must hold."""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bits = NDArray[np.unsignedinteger[Any]]
Flags = NDArray[np.bool_]

BLOCK = 8
"""Numbers in one vector, and in one cache line. The same on every machine, as are checkpoints."""

_LINE_BYTES = 64

Part = TypeVar("Part", bound=type)
_stored_fields: dict[type, tuple[str, ...]] = {}


def blocks(count: int) -> int:
    """How many blocks hold `count` numbers."""
    return -(-count // BLOCK)


def padded(count: int) -> int:
    """`count`, rounded up to whole blocks."""
    return blocks(count) * BLOCK


def zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _LINE_BYTES)


def for_kernels(array: NDArray[Any]) -> NDArray[Any]:
    """Contiguous and writable, copied if need be. To Numba, a read-only array is another type."""
    return np.require(array, requirements=["C", "W"])


def pad_last_axis(values: ArrayLike) -> Floats:
    """An aligned copy whose last axis is filled up to whole blocks with zeros."""
    values = np.asarray(values)
    result = zeros(*values.shape[:-1], padded(values.shape[-1]))
    result[..., : values.shape[-1]] = values
    return result


def in_blocks(rows: NDArray[Any]) -> Floats:
    """Rearrange [n, ...] as [n / BLOCK, ..., BLOCK], so that a vector spans neighbouring rows."""
    columns = pad_last_axis(np.moveaxis(rows, 0, -1))
    return np.moveaxis(columns.reshape(*rows.shape[1:], -1, BLOCK), -2, 0)


def stores(*fields: str) -> Callable[[Part], Part]:
    """Name the fields of a part that a checkpoint holds. The rest are constant or scratch.

    These names, and their arrays' layout, are part of the stored formats.
    """

    def register(cls: Part) -> Part:
        _stored_fields[cls] = fields
        return cls

    return register


def stored_arrays(owner: Any, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """By dotted path."""
    for field in _stored_fields[type(owner)]:
        value = getattr(owner, field)
        if isinstance(value, np.ndarray):
            yield f"{prefix}.{field}", value
        else:
            yield from stored_arrays(value, f"{prefix}.{field}")
