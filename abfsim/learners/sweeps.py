"""Choosing a sweep that skips work, where one applies. None stands for the full sweep."""

from typing import TypeGuard

from abfsim_kernels.estimators.ensemble import Ensemble
from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.planning.clock import Clock
from abfsim_kernels.planning.protocols import Sweep, VectorBonus
from abfsim_kernels.skipping.candidates import Candidates
from abfsim_kernels.skipping.folding import Fold
from abfsim_kernels.skipping.greedy_sweep import GreedySweep
from abfsim_kernels.skipping.late import FIRST_SKIPPING_EPISODE
from abfsim_kernels.skipping.shortlists import ListedDynamics
from abfsim_kernels.skipping.softmax_sweep import SoftmaxSweep
from abfsim_kernels.variants.contracted_skipping import ContractedSoftmaxSweep
from abfsim_kernels.variants.contraction import ContractedFeatures, ContractedSweep

from .knowledge import Knowledge
from .parameters import Parameters

_FEWEST_PAIRS_PER_FEATURE = 4  # with fewer, the checks cost more than the backup
# Of H·S·A·d, to which the lists' memory is proportional. REPO's hold float64, and not 16 bits.
_MOST_GREEDY_ENTRIES, _MOST_SOFTMAX_ENTRIES = 2**27, 2**25


def greedy_sweep(
    known: Knowledge,
    parameters: Parameters,
    dynamics: Dynamics,
    ensemble: Ensemble,
    clock: Clock,
    bonus: VectorBonus,
) -> GreedySweep | None:
    # The proof measures by the noise's spread, and needs a bonus that never grows.
    if parameters.beta_r == 0 or parameters.growth:
        return None
    # V's mean, if that is taken apart, needs every value.
    if _can_skip(dynamics, known, parameters, _MOST_GREEDY_ENTRIES) and not dynamics.centres:
        return GreedySweep(dynamics, ensemble, clock, bonus)
    return None


def softmax_sweep(
    known: Knowledge,
    parameters: Parameters,
    dynamics: Dynamics,
    ensemble: Ensemble,
    clock: Clock,
    contracted: ContractedFeatures | None,
) -> Sweep | None:
    if _can_skip(dynamics, known, parameters, _MOST_SOFTMAX_ENTRIES):
        if contracted is None:
            candidates, listed = Candidates(dynamics, ensemble), ListedDynamics(dynamics)
            return SoftmaxSweep(dynamics, clock, candidates, listed, Fold(dynamics))
        if not dynamics.centres:
            return ContractedSoftmaxSweep(contracted, ensemble, clock)
    return ContractedSweep() if contracted else None


def _can_skip(
    dynamics: Dynamics, known: Knowledge, parameters: Parameters, most_entries: int
) -> TypeGuard[LinearDynamics]:
    """One-hot features have no products to skip, and held plans differ too much from each other."""
    is_whole = isinstance(dynamics, LinearDynamics) and dynamics.store.holds_all
    if not (is_whole and parameters.has_posters_estimates) or parameters.hold:
        return False
    pairs = known.states * known.actions
    fits = (
        _FEWEST_PAIRS_PER_FEATURE * known.dim <= pairs <= most_entries / (known.horizon * known.dim)
    )
    return fits and known.horizon > 1 and known.run_length >= FIRST_SKIPPING_EPISODE
