"""Learning from preferences between episodes, after Wu and Sun (2023)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abfsim_kernels.arrays import BLOCK, zeros
from abfsim_kernels.ensemble import new_forecast
from abfsim_kernels.policies import new_deterministic
from abfsim_kernels.prlsvi import PreferenceLearner

from ..problem import Problem
from . import parts, presets
from .base import Algorithm, Parameters


@dataclass(frozen=True, kw_only=True)
class PRLSVI(Algorithm):
    """Randomised value iteration that asks which of two episodes was better."""

    name = "pr-lsvi"
    _feedback = "preferences"
    _tuned = ("beta_p", "beta_r", "truncation")

    beta_r: float = 2.0
    beta_p: float = 0.5
    ridge_r: float = 1.0
    ridge_p: float = presets.PRACTICAL_RIDGE_P
    truncation: float = 0.5
    query_threshold: float = 0.0
    tied: bool = False

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        problem = replace(problem, _capacity=None)  # it plans at every state
        rewards = parts.logistic_rewards(problem, self.tied, self.ridge_r, 2, has_intercept=False)
        dynamics = parts.ridge_dynamics(problem, self.tied, self.ridge_p, needs_bonus=True)
        immediate, future = (parts.ensemble(problem, dynamics, 1, own) for own in seed.spawn(2))
        return PreferenceLearner(
            rewards,
            dynamics,
            immediate,
            future,
            new_forecast(),
            new_deterministic(problem.horizon, problem.states),
            no_rewards=zeros(len(rewards.estimate)),
            step_weights=zeros(2, parts.weight_rows(problem)),
            block_values=zeros(BLOCK),
            beta_r=self.beta_r,
            beta_p=self.beta_p,
            truncation=self.truncation,
            query_threshold=self.query_threshold,
        )
