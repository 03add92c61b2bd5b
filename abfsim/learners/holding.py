"""Making a learner hold its plans."""

from typing import Any

from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.held_dynamics import HeldCountDynamics, HeldLinearDynamics
from abfsim_kernels.estimators.held_rewards import (
    HeldDenseRegression,
    HeldMeans,
    HeldOneHotRegression,
)
from abfsim_kernels.estimators.new_data import NewData, NewLinearData
from abfsim_kernels.estimators.protocols import HeldEstimator
from abfsim_kernels.estimators.rewards import Means
from abfsim_kernels.learners.held import Held, Holdable

from .parameters import Parameters


def held(learner: Holdable, parameters: Parameters, improves_policy: bool) -> Held:
    return Held(
        learner,
        _new_data(learner.rewards, learner.dynamics),
        hold=parameters.hold,
        grows=parameters.growth,
        improves=improves_policy,
        warmup=parameters.warmup,
    )


def _new_data(rewards: Any, dynamics: Any) -> HeldEstimator:
    if not isinstance(dynamics, CountDynamics):
        return NewLinearData(HeldDenseRegression(rewards, dynamics), HeldLinearDynamics(dynamics))
    kind = HeldMeans if isinstance(rewards, Means) else HeldOneHotRegression
    return NewData(kind(rewards, dynamics), HeldCountDynamics(dynamics))
