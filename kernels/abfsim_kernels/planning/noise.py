"""The randomisation ζ of each member. Each part here is a `Noise`."""

from typing import Any

from ..arrays import full
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics, Rewards
from ..jit.parts import Part
from .widths import PooledWidths, TableWidths


class RewardNoise(Part):
    def __init__(self, beta_r: float) -> None:
        self.beta_r, self.growth = beta_r, full(1.0, 1)

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """ζ ~ N(0, β_r² Λ⁻¹)."""
        if self.beta_r > 0.0:
            rewards.draw_noise(ensemble, self.beta_r * self.growth[0])


class RewardAndTransitionNoise(Part):
    def __init__(self, beta_r: float, beta_p: float) -> None:
        self.beta_r, self.beta_p, self.growth = beta_r, beta_p, full(1.0, 1)

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """ζ ~ N(0, β_r² Λ⁻¹ + β_p² diag(Λ_1, …, Λ_H)⁻¹)."""
        rewards.draw_noise(ensemble, self.beta_r * self.growth[0])
        dynamics.add_noise(ensemble, 1.0, self.beta_p * self.growth[0])


class RewardAndWidthNoise(Part):
    def __init__(self, beta_r: float, widths: TableWidths | PooledWidths) -> None:
        self.beta_r, self.widths, self.growth = beta_r, widths, widths.growth

    def draw(self, rewards: Rewards, dynamics: Any, ensemble: Ensemble) -> None:
        """As `RewardAndTransitionNoise`, with Bernstein's widths in place of β_p ‖φ‖."""
        rewards.draw_noise(ensemble, self.beta_r * self.growth[0])
        self.widths.draw_noise(dynamics, ensemble)
