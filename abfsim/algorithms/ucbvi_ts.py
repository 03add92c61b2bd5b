"""UCBVI with Thompson sampling, after Efroni, Merlis and Mannor (2021)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.count_dynamics import new_known_dynamics
from abfsim_kernels.rewards import new_rarely_switching

from ..problem import Problem
from . import parts
from .base import Algorithm, Parameters


@dataclass(frozen=True, kw_only=True)
class UCBVITS(Algorithm):
    """Thompson sampling on the rewards and a count bonus on the transitions, from totals."""

    name = "ucbvi-ts"
    _uses_features = False
    _tuned = ("beta_p", "beta_r")

    beta_r: float | None = None
    beta_p: float | None = None
    ridge_r: float | None = None
    known_model: bool = False
    switch_factor: float = 1.0

    def _defaults(self, problem: Problem) -> Parameters:
        bound = problem._total_bound
        return {
            "beta_r": math.sqrt(bound) / 2,
            "beta_p": 0.0 if self.known_model else bound / 4,
            "ridge_r": float(problem.horizon),
            "tied": True,
        }

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        ridge = parameters["ridge_r"]
        rewards: Any = (
            new_rarely_switching(problem.horizon, problem.dim, ridge, self.switch_factor)
            if self.switch_factor > 1
            else parts.ridge_rewards(problem, True, 1, ridge)
        )
        dynamics = (
            parts.empirical_dynamics(problem, tied=True)
            if problem._known_transitions is None
            else new_known_dynamics(problem._known_transitions, problem.offered)
        )
        beta_r, beta_p = parameters["beta_r"], parameters["beta_p"]
        return parts.value_iteration(problem, rewards, dynamics, seed, beta_r=beta_r, beta_p=beta_p)
