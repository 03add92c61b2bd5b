"""Choosing and sizing the shared parts of a learner."""

import math
from typing import Any

import numpy as np

from abfsim_kernels.arrays import for_kernels, padded, zeros
from abfsim_kernels.count_dynamics import count_weight_rows, new_count_dynamics
from abfsim_kernels.dynamics import Dynamics
from abfsim_kernels.ensemble import Ensemble, new_ensemble, new_forecast
from abfsim_kernels.linear_dynamics import new_linear_dynamics
from abfsim_kernels.logistic import LogisticRewards, new_logistic_rewards
from abfsim_kernels.policies import new_deterministic
from abfsim_kernels.relsvi import ValueIteration
from abfsim_kernels.rewards import Means, Regression, new_means, new_regression

from ..problem import Problem
from .parameters import clip_limits


def groups(problem: Problem, tied: bool) -> int:
    return 1 if tied else problem.horizon


def ridge_dynamics(problem: Problem, tied: bool, ridge: float, needs_bonus: bool) -> Dynamics:
    """ψ̂ by ridge regression; on counts if the features are one-hot."""
    if problem._features is None:
        return new_count_dynamics(groups(problem, tied), problem.offered, ridge, ridge, 1 / ridge)
    features, offered = for_kernels(problem._features), for_kernels(problem.offered)
    return new_linear_dynamics(
        problem.horizon,
        groups(problem, tied),
        features,
        offered,
        ridge,
        needs_bonus,
        problem._capacity,
    )


def empirical_dynamics(problem: Problem, tied: bool, untried_variance: float = 1.0) -> Any:
    """P̂ = counts / max(n, 1), with a bonus that falls as 1 / √n."""
    return new_count_dynamics(groups(problem, tied), problem.offered, 0.0, 0.0, untried_variance)


def ridge_rewards(problem: Problem, tied: bool, segments: int, ridge: float) -> Regression | Means:
    if problem._features is None and segments == problem.horizon:
        return new_means(problem.horizon, problem.dim, tied, ridge)
    return new_regression(problem.horizon, problem.dim, tied, segments, ridge)


def logistic_rewards(
    problem: Problem, tied: bool, ridge: float, sides: int, has_intercept: bool
) -> LogisticRewards:
    assert problem.planned_episodes is not None
    return new_logistic_rewards(
        problem.horizon, problem.dim, tied, ridge, sides, problem.planned_episodes, has_intercept
    )


def weight_rows(problem: Problem) -> int:
    if problem._features is None:
        return count_weight_rows(problem.states, problem.actions)
    return padded(problem.dim)


def ensemble(
    problem: Problem, dynamics: Dynamics, members: int, seed: np.random.SeedSequence
) -> Ensemble:
    group_count, slots = dynamics.table.known.shape
    coordinates = group_count * problem.dim
    return new_ensemble(members, coordinates, problem.horizon, weight_rows(problem), slots, seed)


def value_iteration(
    problem: Problem,
    rewards: Any,
    dynamics: Dynamics,
    seed: np.random.SeedSequence,
    *,
    members: int = 1,
    beta_r: float = 0.0,
    beta_p: float = 0.0,
    clip: str = "none",
    beta_clip: float = math.inf,
) -> ValueIteration:
    clip_low, clip_high = clip_limits(clip, beta_clip)
    return ValueIteration(
        rewards,
        dynamics,
        ensemble(problem, dynamics, members, seed),
        new_forecast(members, problem._watches_clip),
        new_deterministic(problem.horizon, problem.states),
        zeros(problem.horizon, weight_rows(problem)),
        beta_r,
        beta_p,
        clip_low,
        clip_high,
        ended_reward=problem._scale.ended_reward,
    )
