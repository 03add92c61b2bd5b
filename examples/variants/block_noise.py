"""RE-LSVI whose noise is independent from step to step."""

import numpy as np

from abfsim import parts


class BlockNoise(parts.Noise):
    """ζ_h ~ N(0, β² C_h), where C_h is Λ_h⁻¹ or, if `is_marginal`, step h's block of Λ⁻¹."""

    def __init__(self, dim, beta, is_marginal):
        self.beta, self.is_marginal = beta, is_marginal
        self.covariance = np.zeros((dim, dim))

    def draw(self, zeta):
        for step in range(zeta.steps):
            if self.is_marginal:
                zeta.write_reward_covariance(step, self.covariance)
            else:
                zeta.write_transition_covariance(step, self.covariance)
            zeta.add_normal(step, self.covariance, self.beta)


@parts.algorithm("block-noise")
class BlockNoiseRELSVI(parts.VariantOfRELSVI):
    marginal: bool = False

    def new_noise(self, problem):
        return BlockNoise(problem.dim, self.beta_r, self.marginal)
