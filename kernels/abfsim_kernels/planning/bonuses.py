"""What a greedy backup adds for uncertain transitions. Each part here is a `Bonus`."""

from ..arrays import full
from ..estimators.protocols import Dynamics
from ..jit.parts import Part
from ..simd.lanes import Lanes


class EllipticalBonus(Part):
    def __init__(self, beta_p: float) -> None:
        self.beta_p, self.growth = beta_p, full(1.0, 1)

    def of(self, dynamics: Dynamics, step: int, slot: int, action: int) -> Lanes:
        return self.of_norms(step, dynamics.store.norms(step, slot, action))

    def of_norms(self, step: int, norms: Lanes) -> Lanes:
        """b_h(x, a) = β_p ‖φ(x, a)‖ in the norm of Λ_h⁻¹."""
        return self.beta_p * self.growth[0] * norms
