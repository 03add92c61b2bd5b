"""Choosing a sweep that skips work, where one applies. None stands for the full sweep."""

from typing import TypeGuard

from abfsim_kernels.estimators.ensemble import Ensemble
from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.planning.protocols import RisingBonus
from abfsim_kernels.skipping.candidates import Candidates
from abfsim_kernels.skipping.folding import Fold
from abfsim_kernels.skipping.greedy_sweep import GreedySweep
from abfsim_kernels.skipping.late import FIRST_SKIPPING_EPISODE
from abfsim_kernels.skipping.shortlists import ListedDynamics
from abfsim_kernels.skipping.softmax_sweep import SoftmaxSweep

from .knowledge import Knowledge
from .parameters import Parameters

_FEWEST_PAIRS_PER_FEATURE = 4  # with fewer, the checks cost more than the backup
# Of H·S·A·d, to which the lists' memory is proportional. REPO's hold float64, and not 16 bits.
_MOST_GREEDY_ENTRIES, _MOST_SOFTMAX_ENTRIES = 2**27, 2**25


def greedy_sweep(
    known: Knowledge, own: Parameters, dynamics: Dynamics, ensemble: Ensemble, bonus: RisingBonus
) -> GreedySweep | None:
    # Without noise there is no spread to measure by, and V's mean needs every value.
    if (
        _can_skip(dynamics, known, own, _MOST_GREEDY_ENTRIES)
        and own.beta_r > 0
        and not dynamics.centres
    ):
        return GreedySweep(dynamics, ensemble, bonus)
    return None


def softmax_sweep(
    known: Knowledge, own: Parameters, dynamics: Dynamics, ensemble: Ensemble
) -> SoftmaxSweep | None:
    if _can_skip(dynamics, known, own, _MOST_SOFTMAX_ENTRIES):
        return SoftmaxSweep(
            dynamics, Candidates(dynamics, ensemble), ListedDynamics(dynamics), Fold(dynamics)
        )
    return None


def _can_skip(
    dynamics: Dynamics, known: Knowledge, own: Parameters, most_entries: int
) -> TypeGuard[LinearDynamics]:
    """One-hot features have no products to skip, and held plans differ too much from each other."""
    if not (isinstance(dynamics, LinearDynamics) and dynamics.store.holds_all) or own.plays_blocks:
        return False
    pairs = known.states * known.actions
    fits = (
        _FEWEST_PAIRS_PER_FEATURE * known.dim <= pairs <= most_entries / (known.horizon * known.dim)
    )
    return fits and known.horizon > 1 and known.run_length >= FIRST_SKIPPING_EPISODE
