"""Choosing a learner's two estimators."""

from typing import Any

from abfsim_kernels.estimators.adaptive import AdaptiveRegression
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.feature_store import FeatureStore
from abfsim_kernels.estimators.large_adaptive import LargeAdaptiveRegression
from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.estimators.outcome_dynamics import OutcomeDynamics
from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.estimators.rewards import UNSEEN_VARIANCE, Means, Regression, Rewards

from .betas import has_table_widths
from .knowledge import Knowledge
from .parameters import Parameters

_LARGE_TABLE = 512  # pairs


def count_dynamics(known: Knowledge, parameters: Parameters, **prior: Any) -> CountDynamics:
    """Dynamics on counts. By default P̂ = counts / max(n, 1), with a width of 1 / √max(n, 1)."""
    sizes = (known.horizon, parameters.tied, known.offered, known.room(parameters.sees_outcomes))
    if not (parameters.sees_outcomes or parameters.measures_widths):
        return CountDynamics(*sizes, known.true_model[1][0] if known.true_model else None, **prior)
    return OutcomeDynamics(
        *sizes,
        form=parameters.reward_features,
        columns=known.reward_columns(parameters.reward_features, parameters.tied),
        members=parameters.ensemble_size,
        # An untried pair has no variance, and so no width to make it worth trying.
        top_reward=known.scale.limits(0.0, 1.0)[1] if parameters.measures_widths else None,
        **prior,
    )


def ridge_dynamics(known: Knowledge, parameters: Parameters, needs_bonus: bool) -> Dynamics:
    """ψ̂ by ridge regression; on counts if the features are one-hot."""
    ridge, groups = parameters.ridge_p, 1 if parameters.tied else known.horizon
    if known.features is None:
        shrinkage = 0.0 if parameters.measures_widths else ridge
        prior = {"ridge": ridge, "shrinkage": shrinkage, "untried_variance": 1 / ridge}
        return count_dynamics(known, parameters, **prior)
    centres = parameters.measures_widths or not known.scale.is_shifted
    store = FeatureStore(
        groups, known.features, known.offered, known.capacity, known.numbers_states, centres
    )
    return LinearDynamics(known.horizon, store, ridge, needs_bonus)


def regression(
    known: Knowledge, parameters: Parameters, dynamics: Dynamics, movement_needed: float = 0.0
) -> Rewards:
    """θ̂. An adaptive regression measures its movement only as far as that is needed."""
    tied, segments, ridge = parameters.tied, parameters.segments, parameters.ridge_r
    if parameters.measures_noise:
        # A table's own widths allow for that variance at just the neglected pairs.
        is_by_pair = has_table_widths(parameters, known)
        is_large = known.features is None and dynamics.groups * known.dim >= _LARGE_TABLE
        return (LargeAdaptiveRegression if is_large else AdaptiveRegression)(
            dynamics,
            tied,
            segments,
            prior_squares=known.total_bound / (4 * segments),
            unseen_variance=UNSEEN_VARIANCE if parameters.noise_factor and not is_by_pair else 0.0,
            precision=ridge,
            enough=max(movement_needed, parameters.hold),
            remembers=parameters.hold > 0,
        )
    if type(dynamics) is CountDynamics and segments == dynamics.horizon:
        return Means(dynamics, tied, ridge)
    return Regression(dynamics, tied, segments, ridge)
