"""The randomisation ζ of each member."""

from typing import Protocol

from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..jit.parts import Part
from ..simd.copying import fill_array
from .betas import Betas
from .widths import Widths


class EnsembleNoise(Protocol):
    """What a learner asks of a noise, which may be ours or a user's."""

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """Set every member's ζ."""


class RewardNoise(Part):
    """RE-LSVI's noise, which follows the uncertainty of the rewards alone."""

    def __init__(self, betas: Betas) -> None:
        self.beta_r = betas.reward

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """ζ ~ N(0, β_r² Λ⁻¹)."""
        if self.beta_r[0] > 0.0:
            rewards.draw_noise(ensemble, self.beta_r[0])


class RewardAndTransitionNoise(Part):
    """REPO's noise. REPO has no bonus, so its noise also covers the uncertain transitions."""

    def __init__(self, betas: Betas, widths: Widths) -> None:
        self.betas, self.widths = betas, widths

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """ζ ~ N(0, β_r² Λ⁻¹ + β_p² diag(Λ_1, …, Λ_H)⁻¹), under the poster's widths."""
        rewards.draw_noise(ensemble, self.betas.reward[0])
        fill_array(ensemble.pair_noise, 0.0)
        for group in range(dynamics.groups):
            beta_p = self.betas.of_group(group, dynamics.groups)
            self.widths.add_group_noise(dynamics, ensemble, group, beta_p)
