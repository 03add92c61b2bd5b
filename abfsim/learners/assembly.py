"""Choosing the parts that several learners share."""

import numpy as np

from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.ensemble import Ensemble
from abfsim_kernels.estimators.feature_store import FeatureStore
from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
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


def count_dynamics(known: Knowledge, parameters: Parameters, **prior: float) -> CountDynamics:
    """By default P̂ = counts / max(n, 1), with an uncertainty of 1 / √max(n, 1)."""
    return CountDynamics(known.horizon, parameters.tied, known.offered, known.transitions, **prior)


def ridge_dynamics(known: Knowledge, parameters: Parameters, needs_bonus: bool) -> Dynamics:
    """ψ̂ by ridge regression; on counts if the features are one-hot."""
    ridge, groups = parameters.ridge_p, 1 if parameters.tied else known.horizon
    if known.features is None:
        prior = {"ridge": ridge, "shrinkage": ridge, "untried_variance": 1 / ridge}
        return count_dynamics(known, parameters, **prior)
    lacks_constant = not known.scale.is_shifted
    store = FeatureStore(
        groups, known.features, known.offered, known.capacity, known.numbers_states, lacks_constant
    )
    return LinearDynamics(known.horizon, store, ridge, needs_bonus)


def ridge_rewards(dynamics: Dynamics, own: Parameters) -> Rewards:
    if isinstance(dynamics, CountDynamics) and own.segments == dynamics.horizon:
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
    return EnsembleLearner(
        rewards,
        dynamics,
        Ensemble(parameters.ensemble_size, dynamics.dim, dynamics.store, seed),
        noise=RewardNoise(parameters.beta_r),
        backup=GreedyBackup(dynamics, EllipticalBonus(parameters.beta_p), clip),
        selector=Argmax(),
        schedule=EveryEpisode(),
        ended_reward=known.scale.ended_reward,
        watches_clip=known.watches_clip,
    )
