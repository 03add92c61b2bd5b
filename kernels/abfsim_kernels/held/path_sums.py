"""Summing many single episodes of a linear learner by the pairs that they share."""

from ..arrays import Floats, zeros
from ..exchange.batch import Batch
from ..simd.lanes import fma, full_pack
from ..simd.layout import PACK, padded, unsigned
from ..simd.matrices import REPLACES, TRANSPOSED, matrices, multiply
from ..simd.memory import load, store
from ..state import Listing
from .dynamics import HeldLinearDynamics
from .new_data import HeldEstimator, NewData
from .node_sums import NodeSums
from .nodes import Nodes
from .paths import MOST_PAIRS, STEPS_IN_A_WORD, Paths
from .pending_rows import LARGEST_RAW_GRAM
from .rewards import HeldRegression
from .rows import DenseRows

_MOST_PATHS = 2**14 + 32
_FEWEST_PATHS = 64


class PathSums(HeldEstimator):
    """A faster `NewData` for general features, where many episodes pass through few states.

    For two steps h ≤ h′, the block Σ φ_h φ_h′ᵀ of Λ equals Σ (Σ φ_h) φ_h′ᵀ. There the outer sum is
    over the distinct pairs at h′, and the inner one over the episodes through such a pair. For each
    two steps, an episode then costs d additions in place of d² products.

    A batch that does not suit this goes to the two estimators `separately`.
    """

    def __init__(self, rewards: HeldRegression, transitions: HeldLinearDynamics) -> None:
        dynamics, self.rewards, self.transitions = transitions.dynamics, rewards, transitions
        self.separately, self.dim = NewData(rewards, transitions), dynamics.dim
        has_one_total = len(rewards.regression.segment_starts) == 2
        pairs = dynamics.states * dynamics.actions
        pays = dynamics.groups > 1 and has_one_total and pairs <= MOST_PAIRS
        capacity = min(_MOST_PATHS * pays, LARGEST_RAW_GRAM / dynamics.covariance.prior_root**2)
        self.paths = Paths(int(capacity), dynamics.horizon, dynamics.states, dynamics.actions)
        assert isinstance(rewards.rows, DenseRows)
        self.nodes = Nodes(self.paths, rewards.rows.features)
        self.node_sums = NodeSums(self.nodes)
        size = rewards.regression.coordinates * pays
        self.gram, self.moment = matrices(size, size + PACK - 1), zeros(padded(size) + PACK)
        self.product = matrices(self.dim, self.dim)  # scratch: Σ φ_h φ_h′ᵀ

    def add(self, batch: Batch) -> None:
        """List a batch of many whole, single episodes as paths. Pass any other batch on."""
        paths, size, active = self.paths, batch.size[0], self.rewards.regression.active[0]
        fits = _FEWEST_PATHS <= size <= paths.capacity and batch.has_only_whole_singles()
        if not (fits and self.rewards.pending.is_raw_best(0, active, paths.size[0] + size)):
            self.separately.add(batch)
            return
        if paths.size[0] + size > paths.capacity:
            self._sum_paths()
        paths.add(batch)

    def _sum_paths(self) -> None:
        """Turn the listed paths into sums, hand those to both estimators, and empty the list."""
        paths, nodes, sums = self.paths, self.nodes, self.node_sums.sums
        if paths.size[0] == 0:
            return
        nodes.find()
        for later in range(paths.horizon):
            nodes.take(later)
            self._write_moment(later)
            self.node_sums.begin(later)
            self._write_gram(later, later, sums[0])
            self.transitions.add_gram(later, self.product)
            for earlier in range(later):
                place = earlier % STEPS_IN_A_WORD
                if place == 0:
                    self.node_sums.sum_word(earlier, later)
                self._write_gram(earlier, later, sums[place])
                if earlier == later - 1:
                    self.transitions.add_arrivals(earlier, nodes, sums[place])
        rewards, rows = self.rewards, paths.size[0]
        rewards.squares[0] += paths.squared_totals()
        rewards.row_count[0] += rows
        rewards.add_residuals(0, self.gram, self.moment)
        rewards.pending.add_gram(0, self.gram, len(self.gram), rows)
        paths.size[0] = 0

    def _write_moment(self, step: int) -> None:
        """This step's part of Σ φv. The next step overwrites the zeros that pad it."""
        nodes = self.nodes
        for j in range(0, nodes.width, PACK):
            summed = full_pack(0.0)
            for node in range(unsigned(nodes.counts[step])):
                summed = fma(load(nodes.features, (node, j)), nodes.totals[node], summed)
            store(self.moment, (step * self.dim + j,), summed)

    def _write_gram(self, earlier: int, later: int, sums: Floats) -> None:
        """These two steps' part of Σ φφᵀ, from Σ φ_earlier at each node of the later."""
        side, form = range(self.nodes.width), TRANSPOSED + REPLACES
        extent = (side, side, self.nodes.counts[later])
        multiply(self.product, 1.0, sums, self.nodes.features, extent, form)
        for i in range(self.dim):
            for j in range(0, self.dim, PACK):
                place = (earlier * self.dim + i, later * self.dim + j)
                store(self.gram, place, load(self.product, (i, j)))

    def has_grown(self, share: float) -> bool:
        self._sum_paths()
        return self.separately.has_grown(share)

    def settle(self) -> None:
        self._sum_paths()
        self.separately.settle()

    def commit(self) -> None:
        self._sum_paths()
        self.separately.commit()

    def stored(self) -> Listing:
        return self.separately.stored()

    def shortcuts(self) -> Listing:
        yield "paths", self.paths
