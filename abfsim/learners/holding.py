"""Making a learner hold its plans."""

from typing import Any

from abfsim_kernels.estimators.adaptive import AdaptiveRegression
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.rewards import Means
from abfsim_kernels.held.dynamics import HeldCountDynamics, HeldLinearDynamics
from abfsim_kernels.held.learner import Held
from abfsim_kernels.held.new_data import HeldEstimator, NewData
from abfsim_kernels.held.path_sums import PathSums
from abfsim_kernels.held.rewards import HeldAdaptive, HeldMeans, HeldRegression
from abfsim_kernels.held.rows import DenseRows, OneHotRows

from .parameters import Parameters

_SIZE_OF_A_CHEAP_FIT = 40


def fit_cost(dynamics: Any, parameters: Parameters) -> int:
    """What a held adaptive regression's fit costs, roughly, in episodes.

    It depends on no limit on memory, which must not change a run.
    """
    if not (parameters.measures_noise and parameters.hold):
        return 0
    size = dynamics.pairs if isinstance(dynamics, CountDynamics) else dynamics.dim
    return min((dynamics.groups * size) ** 3 // _SIZE_OF_A_CHEAP_FIT**3, 10**15)


def held(learner: Any, parameters: Parameters, improves_policy: bool) -> Held:
    return Held(
        learner,
        _new_data(learner.rewards, learner.dynamics, parameters.hold),
        hold=parameters.hold,
        improves=improves_policy,
        warmup=parameters.warmup,
        plan_cost=fit_cost(learner.dynamics, parameters),
    )


def _new_data(rewards: Any, dynamics: Any, hold: float) -> HeldEstimator:
    is_counting = isinstance(dynamics, CountDynamics)
    transitions: Any = (HeldCountDynamics if is_counting else HeldLinearDynamics)(dynamics)
    if isinstance(rewards, Means):
        return NewData(HeldMeans(rewards, dynamics), transitions)
    rows = (OneHotRows if is_counting else DenseRows)(rewards, dynamics)
    if isinstance(rewards, AdaptiveRegression):
        return NewData(HeldAdaptive(rewards, rows), transitions)
    if is_counting:
        return NewData(HeldRegression(rows), transitions)
    return PathSums(HeldRegression(rows), transitions, hold)
