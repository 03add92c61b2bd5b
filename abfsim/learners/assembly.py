"""Choosing the parts that several learners share."""

from typing import Any

import numpy as np

from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.ensemble import Ensemble
from abfsim_kernels.estimators.feature_store import FeatureStore
from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.estimators.outcome_dynamics import OutcomeDynamics
from abfsim_kernels.estimators.protocols import Dynamics, Rewards
from abfsim_kernels.estimators.rewards import Means, Regression
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.planning.bonuses import EllipticalBonus
from abfsim_kernels.planning.clip import Clip
from abfsim_kernels.planning.greedy import GreedyBackup
from abfsim_kernels.planning.noise import RewardNoise
from abfsim_kernels.planning.schedules import EveryEpisode
from abfsim_kernels.planning.selectors import Argmax

from .knowledge import Knowledge
from .parameters import Parameters
from .sweeps import greedy_sweep


def count_dynamics(
    known: Knowledge, own: Parameters, has_noise: bool = False, **prior: Any
) -> CountDynamics:
    """By default P̂ = counts / max(n, 1), with an uncertainty of 1 / √max(n, 1)."""
    sizes = (known.horizon, own.tied, known.offered, known.room(own.sees_outcomes))
    if not (own.sees_outcomes or own.is_auto):
        return CountDynamics(*sizes, known.transitions, **prior)
    return OutcomeDynamics(
        *sizes,
        form=own.reward_features,
        columns=known.reward_columns(own.reward_features, own.tied),
        members=own.ensemble_size,
        has_noise=has_noise,
        top_reward=known.scale.limits(0.0, 1.0)[1] if own.is_auto else None,
        **prior,
    )


def ridge_dynamics(
    known: Knowledge, parameters: Parameters, needs_bonus: bool, has_noise: bool = False
) -> Dynamics:
    """ψ̂ by ridge regression; on counts if the features are one-hot."""
    ridge, groups = parameters.ridge_p, 1 if parameters.tied else known.horizon
    if known.features is None:
        shrinkage = 0.0 if parameters.is_auto else ridge
        prior = {"ridge": ridge, "shrinkage": shrinkage, "untried_variance": 1 / ridge}
        return count_dynamics(known, parameters, has_noise, **prior)
    centres = parameters.is_auto or not known.scale.is_shifted
    store = FeatureStore(
        groups, known.features, known.offered, known.capacity, known.numbers_states, centres
    )
    return LinearDynamics(known.horizon, store, ridge, needs_bonus)


def ridge_rewards(dynamics: Dynamics, own: Parameters) -> Rewards:
    if type(dynamics) is CountDynamics and own.segments == dynamics.horizon:
        return Means(dynamics, own.tied, own.ridge_r)
    return Regression(dynamics, own.tied, own.segments, own.ridge_r)


def ridge_value_iteration(
    known: Knowledge, own: Parameters, seed: np.random.SeedSequence
) -> EnsembleLearner:
    dynamics = ridge_dynamics(known, own, needs_bonus=own.beta_p > 0)
    return value_iteration(known, own, ridge_rewards(dynamics, own), dynamics, seed)


def value_iteration(
    known: Knowledge,
    parameters: Parameters,
    rewards: Rewards,
    dynamics: Dynamics,
    seed: np.random.SeedSequence,
) -> EnsembleLearner:
    """RE-LSVI's composition, on any two estimators."""
    clip = Clip(known.horizon, *known.scale.limits(*parameters.clip_limits))
    ensemble = Ensemble(
        parameters.ensemble_size, dynamics.dim, dynamics.store, seed, is_greedy=True
    )
    bonus = EllipticalBonus(parameters.beta_p)
    return EnsembleLearner(
        rewards,
        dynamics,
        ensemble,
        noise=RewardNoise(parameters.beta_r),
        backup=GreedyBackup(dynamics, bonus, clip),
        selector=Argmax(),
        schedule=EveryEpisode(),
        ended_reward=known.scale.ended_reward,
        sweep=greedy_sweep(known, parameters, dynamics, ensemble, bonus),
        watches_clip=known.watches_clip,
    )
