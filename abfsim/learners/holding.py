"""Making a learner hold its plans."""

from typing import Any

from abfsim_kernels.estimators.adaptive import AdaptiveRegression
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.held_dynamics import HeldCountDynamics, HeldLinearDynamics
from abfsim_kernels.estimators.held_rewards import (
    HeldAdaptive,
    HeldDenseRegression,
    HeldMeans,
    HeldRegression,
)
from abfsim_kernels.estimators.new_data import NewData, NewLinearData
from abfsim_kernels.estimators.protocols import HeldEstimator
from abfsim_kernels.estimators.rewards import Means
from abfsim_kernels.estimators.rows import DenseRows, OneHotRows
from abfsim_kernels.learners.held import Held, Holdable

from .auto import plan_cost
from .parameters import Parameters


def held(learner: Holdable, parameters: Parameters, improves_policy: bool) -> Held:
    return Held(
        learner,
        _new_data(learner.rewards, learner.dynamics, parameters.hold),
        hold=parameters.hold,
        grows=parameters.growth,
        improves=improves_policy,
        warmup=parameters.warmup,
        plan_cost=plan_cost(learner.dynamics, parameters),
    )


def _new_data(rewards: Any, dynamics: Any, hold: float) -> HeldEstimator:
    is_counting = isinstance(dynamics, CountDynamics)
    transitions: Any = (HeldCountDynamics if is_counting else HeldLinearDynamics)(dynamics)
    if isinstance(rewards, AdaptiveRegression):
        return NewData(HeldAdaptive(rewards), transitions)
    if isinstance(rewards, Means):
        return NewData(HeldMeans(rewards, dynamics), transitions)
    if is_counting:
        return NewData(HeldRegression(OneHotRows(rewards, dynamics)), transitions)
    return NewLinearData(HeldDenseRegression(DenseRows(rewards, dynamics)), transitions, hold)
