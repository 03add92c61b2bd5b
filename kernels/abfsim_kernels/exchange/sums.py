"""Many rows of a regression as their sums."""

from ..arrays import integers, zeros
from ..jit.parts import Part
from ..simd.layout import PACK, padded
from ..simd.matrices import matrices


class RewardSums(Part):
    """Sums over the rows (φ, v) of each group of a regression, by coordinate within the group.

    They are raw, so whoever makes them must keep their rounding far below the ridge.
    """

    def __init__(self, groups: int, size: int) -> None:
        self.rows, self.squares = integers(groups), zeros(1)  # their number, and Σ v²
        self.moments = zeros(groups, padded(size) + PACK)  # Σ φv
        self.grams = matrices(groups, size, size + PACK - 1)  # Σ φφᵀ, in the upper triangle
