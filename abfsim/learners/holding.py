"""Making a learner hold its plans."""

from typing import Any

from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.held_dynamics import HeldCountDynamics, HeldLinearDynamics
from abfsim_kernels.estimators.held_rewards import (
    HeldDenseRegression,
    HeldMeans,
    HeldOneHotRegression,
)
from abfsim_kernels.estimators.protocols import HeldEstimator
from abfsim_kernels.estimators.rewards import Means
from abfsim_kernels.learners.held import Held, Holdable

from .parameters import Parameters


def held(learner: Holdable, parameters: Parameters, improves_policy: bool) -> Held:
    dynamics, has_counts = learner.dynamics, isinstance(learner.dynamics, CountDynamics)
    return Held(
        learner,
        _held_rewards(learner.rewards, dynamics),
        HeldCountDynamics(dynamics) if has_counts else HeldLinearDynamics(dynamics),
        hold=parameters.hold,
        grows=parameters.growth,
        improves=improves_policy,
        warmup=parameters.warmup,
    )


def _held_rewards(rewards: Any, dynamics: Any) -> HeldEstimator:
    if isinstance(rewards, Means):
        return HeldMeans(rewards, dynamics)
    if isinstance(dynamics, CountDynamics):
        return HeldOneHotRegression(rewards, dynamics)
    return HeldDenseRegression(rewards, dynamics)
