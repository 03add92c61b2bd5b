"""Making a learner hold its plans."""

from typing import Any

from abfsim_kernels.estimators.adaptive import AdaptiveRegression
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.estimators.rewards import Means, Rewards
from abfsim_kernels.exchange.policies import Deterministic
from abfsim_kernels.held.dynamics import HeldCountDynamics, HeldLinearDynamics
from abfsim_kernels.held.learner import FlowingHeld, Held
from abfsim_kernels.held.new_data import NewData
from abfsim_kernels.held.path_sums import PathSums
from abfsim_kernels.held.rewards import HeldAdaptive, HeldMeans, HeldRegression
from abfsim_kernels.held.rows import DenseRows, OneHotRows
from abfsim_kernels.learners.estimating import EstimatingLearner
from abfsim_kernels.planning.doubling import CountMark, DoublingEpochs, FitMark, Mark, RootMark
from abfsim_kernels.planning.schedules import DeterminantDoubling, Epochs, FitPace

from .flows import flow_data
from .knowledge import FlowShape
from .parameters import Parameters

_SIZE_OF_A_CHEAP_FIT = 40  # which costs about as much as an episode
_FREE_FITS_PER_PAIR, _COST_OF_FREE_FITS = 4, 10**6
_FEWEST_FITS = 20


def fit_pace(dynamics: Dynamics, parameters: Parameters, improves_policy: bool) -> FitPace:
    """How a held adaptive regression's fits are spaced.

    The first are not, since a model without chance shows only one new pair to each plan. Later a
    plan still tries only one action in each state of a table, so more actions need more plans.
    REPO needs more again, since its noise may miss an action that a bonus would try.
    No limit on memory counts, which must not change a run.
    """
    if not (parameters.measures_noise and parameters.hold):
        return FitPace()
    is_table = isinstance(dynamics, CountDynamics)
    size = dynamics.groups * (dynamics.states * dynamics.actions if is_table else dynamics.dim)
    cost = min(size**3 // _SIZE_OF_A_CHEAP_FIT**3, 10**15)
    free = min(_FREE_FITS_PER_PAIR * size, _COST_OF_FREE_FITS // max(cost, 1))
    fits_per_action = 3 if improves_policy else 2
    return FitPace(cost, free, max(_FEWEST_FITS, fits_per_action * dynamics.actions * is_table))


def doubling_epochs(rewards: Rewards, dynamics: Dynamics, parameters: Parameters) -> Epochs:
    """REPO's epochs. Each ends when a determinant has doubled or, with `hold`, a direction."""
    rule = DeterminantDoubling(fit_pace(dynamics, parameters, improves_policy=True))
    if not parameters.hold:
        return Epochs(dynamics, rule)
    return DoublingEpochs(dynamics, rule, _mark(rewards), _mark(dynamics))


def _mark(estimator: Any) -> Mark:
    if isinstance(estimator, CountDynamics):
        return CountMark(estimator.visits, estimator.ridge)
    if isinstance(estimator, Means):
        return CountMark(estimator.precision, 0.0)
    if isinstance(estimator, AdaptiveRegression):
        return FitMark(estimator)
    covariance = estimator.covariance
    return RootMark(covariance, getattr(estimator, "active", covariance.sizes))


def held(
    learner: EstimatingLearner,
    parameters: Parameters,
    improves_policy: bool,
    flows: FlowShape | None,
) -> Held:
    hold, (rewards, transitions) = parameters.hold, _estimators(learner.rewards, learner.dynamics)
    sums_paths = isinstance(rewards, HeldRegression) and isinstance(transitions, HeldLinearDynamics)
    new_data = (PathSums if sums_paths else NewData)(rewards, transitions)
    rules: Any = {"hold": hold, "improves": improves_policy, "warmup": parameters.warmup}
    rules["pace"] = fit_pace(learner.dynamics, parameters, improves_policy)
    if flows is None:
        return Held(learner, new_data, **rules)
    assert improves_policy or isinstance(learner.policy, Deterministic), "the flow has no room"
    return FlowingHeld(learner, new_data, flow_data(rewards, transitions, flows, hold), **rules)


def _estimators(rewards: Any, dynamics: Any) -> tuple[Any, Any]:
    is_counting = isinstance(dynamics, CountDynamics)
    transitions = (HeldCountDynamics if is_counting else HeldLinearDynamics)(dynamics)
    if isinstance(rewards, Means):
        return HeldMeans(rewards, dynamics), transitions
    rows = (OneHotRows if is_counting else DenseRows)(rewards, dynamics)
    if isinstance(rewards, AdaptiveRegression):
        return HeldAdaptive(rewards, rows), transitions
    return HeldRegression(rows), transitions
