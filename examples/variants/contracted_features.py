"""REPO with contracted features in place of its warm-up.

The idea is from Cassel and Rosenberg (2024), who have losses and per-step feedback. This form for
REPO is ours.
"""

import math

from abfsim import parts


class Sigmoid(parts.Contraction):
    """ρ = σ(c (1 − ‖φ‖ / threshold)): near 1 for a pair that is known, and near 0 for the rest."""

    def __init__(self, sharpness, threshold):
        self.sharpness, self.threshold = sharpness, threshold

    def of(self, step, width):
        return 1 / (1 + math.exp(-self.sharpness * (1 - width / self.threshold)))


@parts.algorithm("contracted-repo")
class ContractedREPO(parts.VariantOfREPO):
    sharpness: float = parts.parameter(10.0, least=0, search=(3, 30))
    threshold: float = parts.parameter(0.5, least=1e-6, search=(0.05, 2))

    def new_contraction(self, problem):
        return Sigmoid(self.sharpness, self.threshold)
