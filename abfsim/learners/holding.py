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
from abfsim_kernels.planning.schedules import FitPace

from .parameters import Parameters

_SIZE_OF_A_CHEAP_FIT = 40  # which costs about as much as an episode
_FREE_FITS_PER_PAIR, _COST_OF_FREE_FITS = 4, 10**6


def fit_pace(dynamics: Any, parameters: Parameters) -> FitPace:
    """How a held adaptive regression's fits are spaced.

    The first are not, since a model without chance shows only one new pair to each plan. No limit
    on memory counts, which must not change a run.
    """
    if not (parameters.measures_noise and parameters.hold):
        return FitPace()
    size = dynamics.pairs if isinstance(dynamics, CountDynamics) else dynamics.dim
    size *= dynamics.groups
    cost = min(size**3 // _SIZE_OF_A_CHEAP_FIT**3, 10**15)
    return FitPace(cost, min(_FREE_FITS_PER_PAIR * size, _COST_OF_FREE_FITS // max(cost, 1)))


def held(learner: Any, parameters: Parameters, improves_policy: bool) -> Held:
    return Held(
        learner,
        _new_data(learner.rewards, learner.dynamics, parameters.hold),
        hold=parameters.hold,
        improves=improves_policy,
        warmup=parameters.warmup,
        pace=fit_pace(learner.dynamics, parameters),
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
