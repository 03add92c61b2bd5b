"""Choosing a sweep that skips work, where one applies."""

from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.planning.betas import Betas
from abfsim_kernels.planning.sweep import Sweep
from abfsim_kernels.skipping.candidates import Candidates
from abfsim_kernels.skipping.folding import Fold
from abfsim_kernels.skipping.greedy_sweep import GreedySweep
from abfsim_kernels.skipping.late import FIRST_SKIPPING_EPISODE
from abfsim_kernels.skipping.shortlists import ListedDynamics
from abfsim_kernels.skipping.softmax_sweep import SoftmaxSweep
from abfsim_kernels.variants.contracted_skipping import contracted_sweep

from .knowledge import Knowledge
from .parameters import Parameters

_FEWEST_PAIRS_PER_FEATURE = 4  # with fewer, the checks cost more than the backup
# Of H·S·A·d, to which the lists' memory is proportional. REPO's hold float64, and not 16 bits.
_MOST_GREEDY_ENTRIES, _MOST_SOFTMAX_ENTRIES = 2**27, 2**25


def greedy_sweep(full: Sweep, known: Knowledge, parameters: Parameters, betas: Betas) -> Sweep:
    # The proof measures by the noise's spread, and needs a bonus that never grows.
    if parameters.beta_r == 0 or parameters.growth:
        return full
    # V's mean, if that is taken apart, needs every value.
    if _can_skip(full, known, parameters, _MOST_GREEDY_ENTRIES) and not full.dynamics.centres:
        return GreedySweep(full, betas)
    return full


def softmax_sweep(full: Sweep, known: Knowledge, parameters: Parameters, betas: Betas) -> Sweep:
    # The proof takes each epoch from the uniform policy, and V for linear in Q.
    if parameters.warm_start or parameters.clipped_values:
        return full
    if not _can_skip(full, known, parameters, _MOST_SOFTMAX_ENTRIES):
        return full
    if full.features is full.dynamics:
        lists, fold = ListedDynamics(full.dynamics), Fold(full.dynamics)
        return SoftmaxSweep(full, betas, Candidates(full), lists, fold)
    return full if full.dynamics.centres else contracted_sweep(full, betas)


def _can_skip(full: Sweep, known: Knowledge, parameters: Parameters, most_entries: int) -> bool:
    """Whether skipping applies. One-hot features have no products, and held plans jump."""
    is_whole = isinstance(full.dynamics, LinearDynamics) and full.dynamics.store.holds_all
    if not (is_whole and parameters.has_posters_estimates) or parameters.hold:
        return False
    pairs, most_pairs = known.states * known.actions, most_entries / (known.horizon * known.dim)
    fits = _FEWEST_PAIRS_PER_FEATURE * known.dim <= pairs <= most_pairs
    return fits and known.horizon > 1 and known.run_length >= FIRST_SKIPPING_EPISODE
