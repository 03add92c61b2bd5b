"""The state of compiled parts as named arrays, and back."""

from collections.abc import Mapping
from typing import Any

from abfsim_kernels.arrays import stored_arrays

from .archives import Arrays
from .errors import InputError


def snapshot(**parts: Any) -> Arrays:
    """The parts' own arrays, not copies."""
    return {name: a for prefix, part in parts.items() for name, a in stored_arrays(part, prefix)}


def restore(arrays: Mapping[str, Any], **parts: Any) -> None:
    """Write a snapshot into fresh parts, which may have room for more states or episodes."""
    for name, target in snapshot(**parts).items():
        source = arrays.get(name)
        if source is None or source.ndim != target.ndim or source.dtype != target.dtype:
            raise InputError(f"the stored state is damaged: {name} is missing or malformed")
        common = tuple(map(slice, map(min, source.shape, target.shape)))
        target[common] = source[common]
