"""UCBVI with Thompson sampling, after Efroni, Merlis and Mannor (2021)."""

import math
from dataclasses import dataclass

import numpy as np

from abfsim_kernels.estimators.rewards import RarelySwitching
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner

from ..errors import InputError
from ..learners import estimators, presets
from ..learners.blueprint import Blueprint
from ..learners.settings import Algorithm, Values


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


class _UCBVITS(Blueprint, of=UCBVITS):
    uses_features = False
    tuned = ("beta_p", "beta_r")

    def defaults(self, given: UCBVITS) -> Values:
        if given.hold and given.switch_factor > 1:
            raise InputError(f"{given}: hold and switch_factor both say when to refresh; give one")
        bound = self.known.total_bound
        return presets.floor_factors(given, noise=0.5, spread=0.5 * (not given.known_model)) | {
            "beta_r": math.sqrt(bound) / 2,
            "beta_p": 0.0 if given.known_model else bound / 4,
            "ridge_r": float(self.known.horizon),
            "tied": True,
        }

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        parameters = self.parameters
        dynamics = estimators.count_dynamics(self.known, parameters)
        rewards = (
            RarelySwitching(dynamics, parameters.ridge_r, parameters.switch_factor)
            if parameters.switch_factor > 1
            else estimators.regression(self.known, parameters, dynamics)
        )
        return self.assembly(seed).value_iteration(rewards, dynamics)
