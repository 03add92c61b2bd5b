"""The randomisation ζ of each member."""

from typing import Protocol

from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..jit.parts import Part
from ..simd.copying import fill_array
from .floors import Floors
from .widths import Widths


class EnsembleNoise(Protocol):
    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """Set every member's ζ."""


class RewardNoise(Part):
    def __init__(self, beta_r: float, floors: Floors) -> None:
        self.beta_r, self.floors = beta_r, floors

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """ζ ~ N(0, β_r² Λ⁻¹)."""
        if self.beta_r > 0.0:
            rewards.draw_noise(ensemble, self.beta_r * self.floors.on_reward())


class RewardAndTransitionNoise(Part):
    def __init__(self, beta_r: float, beta_p: float, widths: Widths, floors: Floors) -> None:
        self.beta_r, self.beta_p, self.widths, self.floors = beta_r, beta_p, widths, floors

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """ζ ~ N(0, β_r² Λ⁻¹ + β_p² diag(Λ_1, …, Λ_H)⁻¹), under the poster's widths."""
        rewards.draw_noise(ensemble, self.beta_r * self.floors.on_reward())
        fill_array(ensemble.pair_noise, 0.0)
        self.widths.add_noise(dynamics, ensemble, self.beta_p, self.floors)
