"""What a greedy backup adds for uncertain transitions."""

from typing import Protocol

from ..jit.parts import Part
from ..simd.lanes import Lanes
from .betas import Betas


class VectorBonus(Protocol):
    """What a greedy backup asks of a bonus, which may be ours or a user's."""

    def of(self, step: int, widths: Lanes) -> Lanes:
        """b_h at the pairs that have these widths."""


class ProportionalBonus(Part):
    """The poster's bonus, which is proportional to a pair's width."""

    def __init__(self, betas: Betas) -> None:
        self.beta_p = betas.steps

    def of(self, step: int, widths: Lanes) -> Lanes:
        """b_h(x, a) = β_p · width, where the poster's width is ‖φ(x, a)‖ in the norm of Λ_h⁻¹."""
        return self.beta_p[step] * widths
