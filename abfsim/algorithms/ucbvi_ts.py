"""UCBVI with Thompson sampling, after Efroni, Merlis and Mannor (2021)."""

from dataclasses import dataclass

import numpy as np

from abfsim_kernels.estimators.rewards import RarelySwitching
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner

from ..errors import InputError
from ..learners import estimators
from ..learners.blueprint import Blueprint
from ..learners.settings import Algorithm, Values, documented


@documented
@dataclass(frozen=True, kw_only=True)
class UCBVITS(Algorithm):
    """Thompson sampling on the rewards and a count bonus on the transitions, from totals."""

    name = "ucbvi-ts"

    beta_r: float | None = None
    beta_p: float | None = None
    noise_factor: float | None = None
    spread_factor: float | None = None
    ridge_r: float | None = None
    known_model: bool = False
    switch_factor: float = 1.0
    hold: float = 0.0
    growth: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hold and self.switch_factor > 1:
            raise InputError(f"{self}: hold and switch_factor both say when to refresh; give one")


class _UCBVITS(Blueprint, of=UCBVITS):
    """Builds one greedy member on tied counts, with noise on the rewards and a count bonus."""

    uses_features = False
    tuned = ("beta_p", "beta_r")

    def fixed_values(self) -> Values:
        return {"tied": True}

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        parameters, width = self.parameters, 1.0
        if parameters.spread_factor and parameters.beta_p:
            # P̂ gives an untried pair no future, so a default bonus must be all that one could pay.
            width = max(width, self.known.total_bound / parameters.beta_p)
        dynamics = estimators.count_dynamics(self.known, parameters, untried_variance=width**2)
        rewards = (
            RarelySwitching(dynamics, parameters.ridge_r, parameters.switch_factor)
            if parameters.switch_factor > 1
            else estimators.regression(self.known, parameters, dynamics)
        )
        return self.assembly(seed).value_iteration(rewards, dynamics)
