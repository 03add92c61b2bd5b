"""Updating a `Covariance` when ΔΛ lies within a few rows and columns."""

from ..arrays import Floats, Ints
from ..jit.parts import Part
from ..simd.layout import PACK, packed, padded
from ..simd.matrices import (
    LEFT_LOWER,
    REPLACES,
    TRANSPOSED,
    clear,
    factorise,
    matrices,
    multiply,
    set_identity,
    solve,
)
from ..simd.memory import load, store
from .covariance import Covariance

_STRIP = 64  # columns of the root that are updated together


class SparseUpdate(Part):
    """Λ += ΔΛ in about 2sD² operations, where ΔΛ is 0 outside an s × s matrix P.

    With V those s rows of the root R, the new root is RU⁻¹, where UᵀU = I + VᵀPV. U is never
    formed, since all that one strip of R's columns passes on to the later ones has rank s. With
    K = Σ RVᵀ over the earlier strips, each strip does this, on its own part of R and V:

        LLᵀ = I + VᵀPV      Y = L⁻¹VᵀP      R ← RL⁻ᵀ − KYᵀ      P ← P − YᵀY

    `gains` is a matrix that its owner can spare. It holds Kᵀ.
    """

    def __init__(self, covariance: Covariance, most: int, gains: Floats) -> None:
        self.covariance, self.gains = covariance, gains
        self.old, self.new = matrices(_STRIP, covariance.size), matrices(_STRIP, covariance.size)
        self.rows = matrices(most, _STRIP)  # V
        self.weighted, self.whitened = matrices(_STRIP, most), matrices(_STRIP, most)  # VᵀP and Y
        self.factor, self.inverse = matrices(_STRIP, _STRIP), matrices(_STRIP, _STRIP)  # Lᵀ, L⁻¹

    def add(self, group: int, size: int, positions: Ints, change: Floats) -> None:
        """`change` is P, padded with zeros, and is used up. Its `positions` are in rising order."""
        root, rank, reached = self.covariance.root, padded(len(positions)), 0
        clear(self.gains, rank, size)
        clear(self.rows, rank, _STRIP)
        for first in range(0, size, _STRIP):
            width, stop = min(_STRIP, size - first), min(first + _STRIP, size)
            for i in range(0, stop, PACK):
                for j in range(width):
                    store(self.old, (j, i), load(root, packed(group, i, first + j)))
            # R is triangular, so the later rows of V are still 0.
            while reached < len(positions) and positions[reached] < stop:
                reached += 1
            for row in range(reached):
                for j in range(width):
                    self.rows[row, j] = self.old[j, positions[row]]
            self._eliminate(change, width, rank, reached)
            self._turn(width, stop, reached)
            for i in range(0, stop, PACK):
                for j in range(width):
                    store(root, packed(group, i, first + j), load(self.new, (j, i)))

    def _eliminate(self, change: Floats, width: int, rank: int, reached: int) -> None:
        """Find L⁻¹ and Y, and take the strip out of P."""
        strip, wide, rows, whitened = range(width), range(rank), self.rows, self.whitened
        multiply(self.weighted, 1.0, rows, change, (strip, wide, reached), REPLACES + TRANSPOSED)
        multiply(self.factor, 1.0, self.weighted, rows, (strip, strip, reached), REPLACES)
        factorise(self.factor, width, 1.0)
        set_identity(self.inverse, width, 1.0)
        solve(self.factor, width, self.inverse)
        extent = (strip, wide, width)
        multiply(whitened, 1.0, self.inverse, self.weighted, extent, REPLACES + LEFT_LOWER)
        multiply(change, -1.0, whitened, whitened, (wide, wide, width), TRANSPOSED)

    def _turn(self, width: int, stop: int, reached: int) -> None:
        """From the `old` strip to the `new` one, each transposed, and on to the next K."""
        strip, above, old, new = range(width), range(stop), self.old, self.new
        multiply(new, 1.0, self.inverse, old, (strip, above, width), REPLACES + LEFT_LOWER)
        multiply(new, -1.0, self.whitened, self.gains, (strip, range(stop - width), reached), 0)
        multiply(self.gains, 1.0, self.rows, old, (range(reached), above, width), 0)
