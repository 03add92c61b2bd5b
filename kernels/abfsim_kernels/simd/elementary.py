"""exp, log, sine, cosine and dot on vectors, which Numba would compute a number at a time.

Each function is a polynomial on a reduced range, whose error there is below rounding.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Floats
from ..jit.compiling import kernel
from .lanes import (
    Lanes,
    as_bits,
    fma,
    from_bits,
    full_pack,
    full_tile,
    maximum,
    total,
    where_greater,
)
from .layout import PACK
from .memory import load

NEGLIGIBLE_EXPONENT = -40.0
"""exp(-40) is 4e-18: added to a softmax's largest weight, 1, it changes no bit."""

ONE_BITS = int(np.float64(1.0).view(np.uint64))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.uint64))
_MANTISSA = 2**52 - 1
# A small integer added to this number stands in the low bits of the sum.
_INTEGER_SHIFT = 1.5 * 2.0**52
_INTEGER_SHIFT_BITS = int(np.float64(_INTEGER_SHIFT).view(np.uint64))
_EXPONENT_SHIFT = _INTEGER_SHIFT + 1023  # with the bias of a float's exponent
_LN2 = math.log(2)
_LARGEST_RATIO = (math.sqrt(2) - 1) / (math.sqrt(2) + 1)


def _economised(
    term: Callable[[int], float], terms: int, low: float, high: float
) -> tuple[float, ...]:
    """A Taylor series, whose next terms are folded into these few by Chebyshev's polynomials."""
    series = np.array([term(n) for n in range(terms + 3)])
    while len(series) > terms:
        degree = len(series) - 1
        roots = low + (high - low) * np.sin((np.arange(degree) + 0.5) * math.pi / 2 / degree) ** 2
        series = (series - series[-1] * np.poly(roots)[::-1])[:-1]
    return tuple(series.tolist())


_EXP2 = _economised(lambda n: _LN2**n / math.factorial(n), 12, -0.5, 0.5)
# These are in the square of their argument.
_ATANH = _economised(lambda n: 2 / (2 * n + 1), 8, 0, _LARGEST_RATIO**2)
_SIN = _economised(lambda n: (-1) ** n / math.factorial(2 * n + 1), 7, 0, (math.pi / 4) ** 2)
_COS = _economised(lambda n: (-1) ** n / math.factorial(2 * n), 8, 0, (math.pi / 4) ** 2)


@kernel
def polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Horner's rule, with the constant term first."""
    value = full_tile(x, coefficients[-1])
    for degree in range(len(coefficients) - 2, -1, -1):
        value = fma(value, x, coefficients[degree])
    return value


@kernel
def softmax_weight(exponent: Lanes) -> Lanes:
    """exp of a number ≤ 0. Negligible results and NaN become 0, so no denormal ever arises."""
    x = maximum(exponent, NEGLIGIBLE_EXPONENT)
    shifted = fma(x, 1 / _LN2, _EXPONENT_SHIFT)
    # Finishing the power of 2 first leaves the polynomial more registers.
    power = where_greater(x, NEGLIGIBLE_EXPONENT, from_bits(as_bits(shifted) << 52), 0.0)
    return power * polynomial(fma(x, 1 / _LN2, _EXPONENT_SHIFT - shifted), _EXP2)


@kernel
def log(x: Lanes) -> Lanes:
    """The logarithm of a positive normal number, as 2 atanh on a mantissa in [√½, √2)."""
    bits = as_bits(x) + (ONE_BITS - _ROOT_HALF_BITS)
    exponent = from_bits((bits >> 52) + _INTEGER_SHIFT_BITS) - _EXPONENT_SHIFT
    mantissa = from_bits((bits & _MANTISSA) + _ROOT_HALF_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(exponent, _LN2, ratio * polynomial(ratio * ratio, _ATANH))


@kernel
def sine_and_cosine(angle: Lanes) -> tuple[Lanes, Lanes]:
    """The sine and the cosine of an angle within ±π/4."""
    square = angle * angle
    return angle * polynomial(square, _SIN), polynomial(square, _COS)


@kernel
def sigmoid(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-logit))


@kernel
def dot(left: Floats, right: Floats) -> float:
    """The dot product of arrays padded to whole packs, over the length of the first."""
    products = full_pack(0.0)
    for j in range(0, len(left), PACK):
        products = fma(load(left, (j,)), load(right, (j,)), products)
    return total(products)


@kernel
def add_compensated(summed: float, rounding: float, term: float) -> tuple[float, float]:
    """Kahan's sum, whose error does not grow with its length. Returns the first two anew."""
    corrected = term - rounding
    added = summed + corrected
    return added, (added - summed) - corrected
