"""The two ways to pick a member of an ensemble from the members' values."""

import math

from .arrays import Bits, Floats
from .compiling import kernel
from .elementary import NEGLIGIBLE_EXPONENT
from .streams import search, uniform


@kernel
def best_member(values: Floats) -> int:
    """The argmax. Ties go to the lowest index."""
    best = 0
    for member in range(1, len(values)):
        if values[member] > values[best]:
            best = member
    return best


@kernel
def hedge_member(summed_values: Floats, eta: float, stream: Bits, cumulative: Floats) -> int:
    """A draw from p(i) ∝ exp(η Σ V̂ⁱ). The running sums of p, unnormalised, stay in `cumulative`."""
    top, mass = summed_values[best_member(summed_values)], 0.0
    for member in range(len(summed_values)):
        exponent = eta * (summed_values[member] - top)
        if exponent > NEGLIGIBLE_EXPONENT:
            mass += math.exp(exponent)
        cumulative[member] = mass
    return search(cumulative, 0, len(cumulative), uniform(stream) * mass)
