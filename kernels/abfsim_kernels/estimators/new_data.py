"""The rewards and the transitions since a plan, together. Each part here is a `HeldEstimator`."""

from ..arrays import Floats
from ..exchange.batch import Batch
from ..jit.parts import Part
from ..simd.matrices import REPLACES, TRANSPOSED, Algebra, matrices
from ..state import Listing
from .held_dynamics import HeldLinearDynamics
from .held_rewards import HeldDenseRegression
from .paths import MOST_PAIRS, STEPS_IN_A_WORD, Paths
from .pending_rows import LARGEST_RAW_GRAM
from .protocols import HeldEstimator

_MOST_PATHS = 2**14 + 32
_FEWEST_PATHS = 64


class NewData(Part):
    def __init__(self, rewards: HeldEstimator, transitions: HeldEstimator) -> None:
        self.rewards, self.transitions = rewards, transitions

    def add(self, batch: Batch) -> None:
        self.rewards.add(batch)
        self.transitions.add(batch)

    def movement(self) -> float:
        return max(self.rewards.movement(), self.transitions.movement())

    def commit(self) -> None:
        self.rewards.commit()
        self.transitions.commit()

    def stored(self) -> Listing:
        yield "rewards", self.rewards
        yield "transitions", self.transitions


class NewLinearData(Part):
    """The same for general features, where many episodes pass through few states.

    The block of Σ φ^τφ^τᵀ for steps h ≤ h′ is Σ (Σ φ_h) φ_h′ᵀ, over the nodes of h′. For each two
    steps an episode then costs d additions in place of d² products.
    """

    def __init__(self, rewards: HeldDenseRegression, transitions: HeldLinearDynamics) -> None:
        own, self.rewards, self.transitions = transitions.dynamics, rewards, transitions
        self.separately = NewData(rewards, transitions)
        has_one_total = len(rewards.regression.segment_starts) == 2
        pays = own.groups > 1 and has_one_total and len(rewards.features) <= MOST_PAIRS
        capacity = int(min(_MOST_PATHS * pays, LARGEST_RAW_GRAM / own.covariance.prior_root**2))
        self.paths = Paths(capacity, own.horizon, own.actions, rewards.features)
        self.block, self.algebra = matrices(own.dim, own.dim), Algebra()  # scratch

    def add(self, batch: Batch) -> None:
        paths, size = self.paths, batch.size[0]
        is_worth = _FEWEST_PATHS <= size <= paths.capacity and self.rewards.takes_raw_sums(size)
        if not (is_worth and batch.has_only_whole_singles()):
            self.separately.add(batch)
            return
        if paths.size[0] + size > paths.capacity:
            self._sum_paths()
        paths.add(batch)

    def _sum_paths(self) -> None:
        paths = self.paths
        if paths.size[0] == 0:
            return
        for later in range(paths.horizon):
            paths.sort(later)
            self.rewards.add_totals(paths, later)
            paths.sum_own_features()
            self._add_block(later, later, paths.sums[0])
            self.transitions.add_gram(later, self.block)
            for earlier in range(later):
                word, place = divmod(earlier, STEPS_IN_A_WORD)
                if place == 0:
                    paths.sum_features(word, later - earlier)
                self._add_block(earlier, later, paths.sums[place])
                if earlier == later - 1:
                    self.transitions.add_arrivals(earlier, paths, paths.sums[place])
        self.rewards.pending.count_raw_rows(0, paths.size[0])
        paths.size[0] = 0

    def _add_block(self, earlier: int, later: int, sums: Floats) -> None:
        paths, form = self.paths, TRANSPOSED + REPLACES
        extent = (range(paths.width), range(paths.width), paths.node_count[0])
        self.algebra.multiply(self.block, 1.0, sums, paths.node_features, extent, form)
        self.rewards.add_gram_block(earlier, later, self.block)

    def movement(self) -> float:
        self._sum_paths()
        return self.separately.movement()

    def commit(self) -> None:
        self._sum_paths()
        self.separately.commit()

    def stored(self) -> Listing:
        yield from self.separately.stored()
        yield "paths", self.paths
