"""The uniform policy, and the textbook learners that see every step's reward."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.arrays import padded, zeros
from abfsim_kernels.ensemble import new_forecast
from abfsim_kernels.fixed import FixedPolicy
from abfsim_kernels.policies import as_stochastic, new_deterministic
from abfsim_kernels.psrl import PosteriorSampling
from abfsim_kernels.rewards import new_means
from abfsim_kernels.streams import new_stream

from ..models.mdp import uniform_policy
from ..problem import Problem
from . import parts, presets
from .base import Algorithm, Parameters

_ALL_BUT_INFINITE = 1e200


@dataclass(frozen=True, kw_only=True)
class Uniform(Algorithm):
    """Every offered action with equal probability. It learns nothing."""

    name = "uniform"

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        policy = as_stochastic(uniform_policy(problem.horizon, problem.offered))
        return FixedPolicy(policy, new_forecast())


def _per_step_ridge(
    problem: Problem, tied: bool, ridge: float, needs_bonus: bool
) -> tuple[Any, Any]:
    """With one Λ_h for both, θ̂_h + ψ̂_h V is the usual regression of r + V."""
    rewards = parts.ridge_rewards(problem, tied, problem.horizon, ridge)
    return rewards, parts.ridge_dynamics(problem, tied, ridge, needs_bonus)


@dataclass(frozen=True, kw_only=True)
class LSVIUCB(Algorithm):
    """Optimistic least-squares value iteration (Jin et al. 2020), from per-step rewards."""

    name = "lsvi-ucb"
    _feedback = "steps"
    _tuned = ("beta_p", "ridge_p")

    beta_p: float | None = None
    ridge_p: float | None = None
    tied: bool = False

    def _defaults(self, problem: Problem) -> Parameters:
        return {"beta_p": problem._total_bound / 4, "ridge_p": presets.optimistic_ridge(problem)}

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        estimators = _per_step_ridge(problem, self.tied, parameters["ridge_p"], needs_bonus=True)
        beta_p = parameters["beta_p"]
        return parts.value_iteration(problem, *estimators, seed, beta_p=beta_p, clip="tight")


@dataclass(frozen=True, kw_only=True)
class RLSVI(Algorithm):
    """Randomised least-squares value iteration (Osband et al. 2016), from per-step rewards."""

    name = "rlsvi"
    _feedback = "steps"
    _tuned = ("beta_r", "ridge_p")

    beta_r: float | None = None
    ridge_p: float = presets.PRACTICAL_RIDGE_P
    tied: bool = False

    def _defaults(self, problem: Problem) -> Parameters:
        return {"beta_r": problem._total_bound / 4}

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        estimators = _per_step_ridge(problem, self.tied, self.ridge_p, needs_bonus=False)
        return parts.value_iteration(problem, *estimators, seed, beta_r=parameters["beta_r"])


@dataclass(frozen=True, kw_only=True)
class UCBVI(Algorithm):
    """Value iteration with a count bonus (Azar et al. 2017), from per-step rewards."""

    name = "ucbvi"
    _feedback = "steps"
    _uses_features = False
    _tuned = ("beta_p",)

    beta_p: float | None = None
    tied: bool = False

    def _defaults(self, problem: Problem) -> Parameters:
        return {"beta_p": problem._total_bound / 4}

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        rewards = new_means(problem.horizon, problem.dim, self.tied, ridge=0.0)
        dynamics = parts.empirical_dynamics(problem, self.tied, _ALL_BUT_INFINITE)
        beta_p = parameters["beta_p"]
        return parts.value_iteration(problem, rewards, dynamics, seed, beta_p=beta_p, clip="tight")


@dataclass(frozen=True, kw_only=True)
class PSRL(Algorithm):
    """Posterior sampling of a whole model (Osband et al. 2013), from per-step rewards."""

    name = "psrl"
    _feedback = "steps"
    _uses_features = False
    _tuned = ("beta_r", "prior")

    beta_r: float = 0.5
    prior: float = 1.0
    tied: bool = False

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        groups, outcomes = parts.groups(problem, self.tied), padded(problem.states + 1)
        rewards = new_means(problem.horizon, problem.dim, self.tied, ridge=1.0)
        rewards.estimate[:] = 0.5
        return PosteriorSampling(
            rewards,
            parts.empirical_dynamics(problem, self.tied),
            new_forecast(),
            new_deterministic(problem.horizon, problem.states),
            new_stream(seed),
            drawn_transitions=zeros(groups, problem.dim, outcomes),
            drawn_rewards=zeros(groups, problem.dim),
            values=zeros(2, outcomes),
            beta_r=self.beta_r,
            prior=self.prior,
            can_end=problem._can_end,
            ended_reward=problem._scale.ended_reward,
        )
