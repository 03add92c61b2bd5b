"""Whether a covariance has grown by some share in any direction.

Λ + ΔΛ ⪯ (1 + ε)Λ exactly if ε bounds the largest eigenvalue of Λ⁻¹ΔΛ, which we call the *growth*.
"""

import math

from ..arrays import Floats, zeros
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.elementary import dot
from ..simd.layout import PACK, pack_start
from ..simd.matrices import factorise, symmetric_product, trace
from ..simd.memory import load, store

TOLERANCE = 1e-9
"""Counts reach a threshold exactly, and rounding must not decide whether they have."""

_POWER_STEPS = 3


@kernel
def has_grown(growth: float, threshold: float) -> bool:
    """Whether a growth has reached its threshold, up to rounding."""
    return growth > threshold - TOLERANCE


class LargestEigenvalue(Part):
    """Compares the largest eigenvalue of a matrix M ⪰ 0 with a threshold, without computing it.

    The trace bounds it from above, and the power method from below. Between the two bounds,
    threshold · I − M has a Cholesky factor exactly if the eigenvalue is below the threshold.
    `scratch` is a matrix of M's size, which its owner may use between calls.
    """

    def __init__(self, scratch: Floats) -> None:
        self.scratch = scratch
        self.vector, self.product = zeros(len(scratch)), zeros(len(scratch))

    def compare(self, upper: Floats, size: int, threshold: float) -> float:
        """A number on the eigenvalue's side of the threshold. For the threshold 0 it is a close
        estimate. `upper` holds M's upper triangle, and `size` is a whole number of packs.
        """
        bound = trace(upper, size)
        if bound <= 0.0 or not has_grown(bound, threshold):
            return bound
        estimate = self._estimate(upper, size)
        if has_grown(estimate, threshold):
            return estimate
        for i in range(size):
            for j in range(pack_start(i), size, PACK):
                store(self.scratch, (i, j), 0.0 - load(upper, (i, j)))
            self.scratch[i, i] += threshold - TOLERANCE
        return estimate if factorise(self.scratch, size, 0.0) > 0.0 else threshold

    def _estimate(self, upper: Floats, size: int) -> float:
        """‖Mx‖ for a unit vector x, after some steps from the column of the largest diagonal."""
        vector, product, largest = self.vector[:size], self.product[:size], 0
        for i in range(size):
            if upper[i, i] > upper[largest, largest]:
                largest = i
        for i in range(size):
            product[i] = upper[min(i, largest), max(i, largest)]
        for _ in range(_POWER_STEPS):
            scale = 1.0 / math.sqrt(dot(product, product))
            for j in range(0, size, PACK):
                store(vector, (j,), load(product, (j,)) * scale)
            symmetric_product(product, upper, vector, size)
        return math.sqrt(dot(product, product))
