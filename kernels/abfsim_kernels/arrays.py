"""Allocating the arrays of a part, or only adding up their sizes."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numba.mviewbuf import memoryview_get_buffer
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bits = NDArray[np.unsignedinteger[Any]]
Flags = NDArray[np.bool_]

_LINE_BYTES = 64

_measured_sizes: ContextVar[list[int] | None] = ContextVar("measured_sizes", default=None)


def zeros(*shape: int, dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if (sizes := _measured_sizes.get()) is not None:
        sizes.append(size)
        return np.empty((0,) * len(shape), dtype)
    if size < _LINE_BYTES:  # too small for a vector
        return np.zeros(shape, dtype)
    memory = np.zeros(size + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memoryview_get_buffer(memory) % _LINE_BYTES)


def integers(*shape: int) -> Ints:
    """Aligned zeros of 64-bit integers."""
    return zeros(*shape, dtype=np.int64)


def flags(*shape: int) -> Flags:
    return zeros(*shape, dtype=np.bool_)


def full(value: float, *shape: int) -> Array:
    """An aligned array of one value: of integers if that is an int, and otherwise of floats."""
    array = zeros(*shape, dtype=np.int64 if isinstance(value, int) else np.float64)
    array.fill(value)
    return array


def measure_bytes(build: Callable[[], object]) -> int:
    """The memory that `build` would take, found by running it with every array left empty.

    The constructor of a part is thus the one place that states its sizes.
    """
    sizes: list[int] = []
    token = _measured_sizes.set(sizes)
    try:
        build()
    finally:
        _measured_sizes.reset(token)
    return sum(sizes)


def is_measuring() -> bool:
    """Whether `measure_bytes` is at work. A constructor must then leave its arrays unwritten."""
    return _measured_sizes.get() is not None
