"""The rewards and the transitions since a plan, together. Each part here is a `HeldEstimator`."""

from ..exchange.batch import Batch
from ..jit.parts import Part
from ..simd.layout import padded
from ..simd.matrices import REPLACES, TRANSPOSED, Algebra, matrices
from ..state import Listing
from .held_dynamics import HeldLinearDynamics
from .held_rewards import HeldDenseRegression
from .paths import Paths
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
    steps an episode then costs d additions, or one count, in place of d² products.
    """

    def __init__(self, rewards: HeldDenseRegression, transitions: HeldLinearDynamics) -> None:
        own, self.rewards, self.transitions = transitions.dynamics, rewards, transitions
        self.separately = NewData(rewards, transitions)
        has_one_total = len(rewards.regression.segment_starts) == 2
        pays = own.groups > 1 and has_one_total and 2 * own.states <= _MOST_PATHS
        self.paths = Paths(_MOST_PATHS * pays, own.horizon, own.states, own.actions, own.dim)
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
        paths, width = self.paths, range(padded(self.paths.dim))
        if paths.size[0] == 0:
            return
        for later in range(paths.horizon):
            paths.describe_nodes(later, self.rewards.features)
            features, extent = paths.features[later], (width, width, paths.node_counts[later])
            self.rewards.add_totals(paths, later)
            self.transitions.add_nodes(paths, later)
            for earlier in range(later + 1):
                paths.sum_features(earlier, later)
                form = TRANSPOSED + REPLACES
                self.algebra.multiply(self.block, 1.0, paths.sums, features, extent, form)
                self.rewards.add_gram_block(earlier, later, self.block)
                if earlier == later - 1:
                    self.transitions.add_arrivals(paths, later)
        self.rewards.pending.count_raw_rows(0, paths.size[0])
        paths.clear()

    def movement(self) -> float:
        self._sum_paths()
        return self.separately.movement()

    def commit(self) -> None:
        self._sum_paths()
        self.separately.commit()

    def stored(self) -> Listing:
        yield from self.separately.stored()
        yield "paths", self.paths
