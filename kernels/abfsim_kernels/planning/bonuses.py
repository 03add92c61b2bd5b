"""What a greedy backup adds for uncertain transitions."""

from typing import Protocol

from ..jit.parts import Part
from ..simd.lanes import Lanes
from .betas import Betas


class VectorBonus(Protocol):
    def of(self, step: int, widths: Lanes) -> Lanes:
        """b_h at the pairs that have these widths."""


class ProportionalBonus(Part):
    def __init__(self, betas: Betas) -> None:
        self.beta_p = betas.steps

    def of(self, step: int, widths: Lanes) -> Lanes:
        """b_h(x, a) = β_p · width, where the poster's width is ‖φ(x, a)‖ in the norm of Λ_h⁻¹."""
        return self.beta_p[step] * widths
