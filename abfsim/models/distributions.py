"""Checking that probabilities form distributions."""

from collections.abc import Callable

import numpy as np

from abfsim_kernels.arrays import Floats

from .. import checks
from ..errors import InputError, note

ROUNDING_MISS = 1e-3 + 1e-12
"""A sum this close to 1 is taken for rounding, and normalised."""
SILENT_MISS = 1e-6
"""A sum this close to 1 needs no note: single precision gets no closer."""
_EXACT = 1e-13
_NEGATIVE_ROUNDING = -1e-12


def check_nonnegative(probabilities: Floats, describe: Callable[[tuple[int, ...]], str]) -> None:
    if (negative := probabilities < _NEGATIVE_ROUNDING).any():
        place = checks.first_place(negative)
        raise InputError(
            f"{describe(place)} is {probabilities[place]:.6g}; a probability cannot be negative"
        )


def row_divisors(
    sums: Floats, describe: Callable[[tuple[int, ...]], str], remedy: str = ""
) -> Floats:
    """What to divide each row by. Rows that are right already keep every bit.

    The `remedy` is for a row that falls short.
    """
    misses = np.abs(sums - 1)
    if (misses > ROUNDING_MISS).any():
        place = checks.first_place(misses > ROUNDING_MISS)
        cause = f"{describe(place)} sums to {sums[place]:.6g}, so it is no distribution"
        raise InputError(cause + remedy * bool(sums[place] < 1))
    if (rounded := misses > SILENT_MISS).any():
        place = checks.first_place(rounded)
        others = f", as were {rounded.sum() - 1} more" if rounded.sum() > 1 else ""
        note(f"{describe(place)} sums to {sums[place]:.7g} and was normalised{others}")
    return np.where(misses > _EXACT, sums, 1.0)


def normalised(name: str, probabilities: Floats) -> Floats:
    """Distributions along the last axis."""

    def describe(place: tuple[int, ...]) -> str:
        return name + checks.index_text(place)

    check_nonnegative(probabilities, describe)
    probabilities = np.maximum(probabilities, 0.0)
    return probabilities / row_divisors(np.asarray(probabilities.sum(axis=-1)), describe)[..., None]
