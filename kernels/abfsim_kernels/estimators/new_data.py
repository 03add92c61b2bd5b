"""The rewards and the transitions since a plan, together. Each part here is a `HeldEstimator`."""

from ..arrays import Floats
from ..exchange.batch import Batch
from ..jit.parts import Part
from ..simd.matrices import REPLACES, TRANSPOSED, Algebra, matrices
from ..state import Listing
from .held_dynamics import HeldLinearDynamics
from .held_rewards import HeldDenseRegression
from .movement_bound import MovementBound
from .node_sums import NodeSums
from .nodes import Nodes
from .paths import MOST_PAIRS, STEPS_IN_A_WORD, Paths
from .pending_rows import LARGEST_RAW_GRAM
from .protocols import HeldEstimator

_MOST_PATHS = 2**14 + 32
_FEWEST_PATHS = 64
_NODES_IN_CACHE = 96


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

    def __init__(
        self, rewards: HeldDenseRegression, transitions: HeldLinearDynamics, hold: float
    ) -> None:
        own, self.rewards, self.transitions = transitions.dynamics, rewards, transitions
        self.separately = NewData(rewards, transitions)
        has_one_total = len(rewards.regression.segment_starts) == 2
        pays = own.groups > 1 and has_one_total and len(rewards.features) <= MOST_PAIRS
        capacity = int(min(_MOST_PATHS * pays, LARGEST_RAW_GRAM / own.covariance.prior_root**2))
        self.paths = Paths(capacity, own.horizon, own.states, own.actions)
        self.nodes = Nodes(self.paths, rewards.features)
        self.node_sums, self.algebra = NodeSums(self.nodes), Algebra()
        self.bound = MovementBound(rewards.pending, transitions, self.nodes, hold)
        self.block = matrices(own.dim, own.dim)  # scratch

    def add(self, batch: Batch) -> None:
        paths, size = self.paths, batch.size[0]
        fits = size <= paths.capacity and self.rewards.takes_raw_sums(paths.size[0] + size)
        fits = fits and batch.has_only_whole_singles()
        if not (fits and (self.bound.is_below_hold() or size >= _FEWEST_PATHS)):
            self.separately.add(batch)
            return
        if paths.size[0] + size > paths.capacity:
            self._sum_paths()
        paths.add(batch)

    def _sum_paths(self) -> None:
        paths, nodes, sums = self.paths, self.nodes, self.node_sums.sums
        if paths.size[0] == 0:
            return
        nodes.update()
        for later in range(paths.horizon):
            nodes.take(later)
            self.rewards.add_totals(nodes, later)
            self.node_sums.begin(later)
            self._add_block(later, later, sums[0])
            self.transitions.add_gram(later, self.block)
            for earlier in range(later):
                place = earlier % STEPS_IN_A_WORD
                if place == 0:
                    self.node_sums.sum_word(earlier, later)
                self._add_block(earlier, later, sums[place])
                if earlier == later - 1:
                    self.transitions.add_arrivals(earlier, nodes, sums[place])
        self.rewards.pending.count_raw_rows(0, paths.size[0])
        paths.size[0] = 0
        nodes.restart()
        self.bound.forget_nodes()

    def _add_block(self, earlier: int, later: int, sums: Floats) -> None:
        nodes, side = self.nodes.counts[later], range(self.nodes.width)
        for first in range(0, nodes, _NODES_IN_CACHE):
            left, right = sums[first:], self.nodes.features[first:]
            extent = (side, side, min(nodes - first, _NODES_IN_CACHE))
            form = TRANSPOSED + REPLACES * (first == 0)
            self.algebra.multiply(self.block, 1.0, left, right, extent, form)
        self.rewards.add_gram_block(earlier, later, self.block)

    def movement(self) -> float:
        """Or a bound on it that is below `hold`, with which the paths need not be summed yet."""
        if self.paths.size[0] > 0 and self.bound.is_below_hold():
            self.bound.measure(self.separately.movement())
            if self.bound.is_below_hold():
                return self.bound.value[0]
        self._sum_paths()
        return self.separately.movement()

    def commit(self) -> None:
        self._sum_paths()
        self.separately.commit()
        self.bound.restart()

    def stored(self) -> Listing:
        yield from self.separately.stored()
        yield "paths", self.paths
        yield "bound", self.bound
