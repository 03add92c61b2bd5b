"""Whole-array operations. Slice assignments would compile slowly, and might allocate."""

from ..arrays import Array, Ints
from ..jit.compiling import autovectorised, kernel
from .layout import unsigned


@kernel
def copy_array(source: Array, target: Array) -> None:
    for index in range(source.size):
        target.flat[index] = source.flat[index]


@kernel
@autovectorised
def fill_array(target: Array, value: float) -> None:
    for index in range(target.size):
        target.flat[index] = value


@kernel
@autovectorised
def sum_integers(numbers: Ints) -> int:
    summed = 0
    for index in range(unsigned(len(numbers))):
        summed += int(numbers[index])
    return summed
