"""The parts of preset=auto, which takes its constants from the data."""

from typing import Any

import numpy as np

from abfsim_kernels.estimators.adaptive import AdaptiveRegression
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.ensemble import Ensemble
from abfsim_kernels.estimators.rewards import Regression
from abfsim_kernels.estimators.rows import DenseRows, OneHotRows
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.planning.clip import Clip
from abfsim_kernels.planning.greedy import GreedyBackup
from abfsim_kernels.planning.noise import RewardAndWidthNoise, RewardNoise
from abfsim_kernels.planning.schedules import LOG_TWO, RefitEveryEpoch, RefitEveryPlan
from abfsim_kernels.planning.selectors import Argmax
from abfsim_kernels.planning.widths import PooledWidths, TableWidths

from .assembly import ridge_dynamics
from .knowledge import Knowledge
from .parameters import Parameters

_SIZE_OF_A_CHEAP_PLAN = 40


def plan_cost(dynamics: Any, own: Parameters) -> int:
    """Roughly, in episodes. It depends on no limit on memory, which must not change a run."""
    if not (own.is_auto and own.hold):
        return 0
    size = dynamics.pairs if isinstance(dynamics, CountDynamics) else dynamics.dim
    return min((dynamics.groups * size) ** 3 // _SIZE_OF_A_CHEAP_PLAN**3, 10**15)


def _rewards(known: Knowledge, own: Parameters, dynamics: Any, enough: float) -> AdaptiveRegression:
    kind = OneHotRows if known.features is None else DenseRows
    rows = kind(Regression(dynamics, own.tied, own.segments, ridge=1.0), dynamics)
    return AdaptiveRegression(rows, known.total_bound / (4 * own.segments), own.ridge_r, enough)


def _widths(known: Knowledge, own: Parameters, dynamics: Any) -> TableWidths | PooledWidths:
    kind = TableWidths if known.features is None else PooledWidths
    return kind(dynamics, own.beta_p, known.total_bound)


def value_iteration(
    known: Knowledge, own: Parameters, seed: np.random.SeedSequence
) -> EnsembleLearner:
    dynamics = ridge_dynamics(known, own, needs_bonus=True)
    widths = _widths(known, own, dynamics)
    clip = Clip(known.horizon, *known.scale.limits(*own.clip_limits))
    return EnsembleLearner(
        _rewards(known, own, dynamics, own.hold),
        dynamics,
        Ensemble(own.ensemble_size, dynamics.dim, dynamics.store, seed),
        noise=RewardNoise(own.beta_r),
        backup=GreedyBackup(dynamics, widths, clip),
        selector=Argmax(),
        schedule=RefitEveryPlan(),
        ended_reward=known.scale.ended_reward,
        widths=widths,
        watches_clip=known.watches_clip,
    )


def policy_optimisation_parts(known: Knowledge, own: Parameters, dynamics: Any) -> dict[str, Any]:
    """Those that differ from REPO's own."""
    widths = _widths(known, own, dynamics)
    return {
        "rewards": _rewards(known, own, dynamics, LOG_TWO),
        "noise": RewardAndWidthNoise(own.beta_r, widths),
        "schedule": RefitEveryEpoch(dynamics, plan_cost(dynamics, own)),
        "widths": widths,
    }
