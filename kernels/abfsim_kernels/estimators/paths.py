"""Single episodes kept as the pairs that they visit, so that equal pairs can be summed as one."""

import numpy as np

from ..arrays import Floats, integers, zeros
from ..exchange.batch import Batch
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.lanes import full_row
from ..simd.layout import BLOCK, padded, unsigned
from ..simd.memory import load, load_row, store
from ..simd.tiles import BlockTile, DoubleBlockTile
from ..state import Listing, Stored

STEPS_IN_A_WORD = 4
_PAIR_BITS = 16
MOST_PAIRS = 2**_PAIR_BITS


class Paths(Part):
    """The distinct pairs (x, a) of a step are its *nodes*. `features` is φ [S · A, d].

    The capacity is below 2¹⁶.
    """

    def __init__(self, capacity: int, horizon: int, actions: int, features: Floats) -> None:
        self.capacity, self.horizon, self.actions = capacity, horizon, actions
        self.features, (pairs, self.width) = features, features.shape
        self.size = integers(1)
        room = capacity + BLOCK  # a batch's last block overhangs
        self.words = integers(-(-horizon // STEPS_IN_A_WORD), room)  # each episode's pairs
        self.feedback = zeros(room)  # each episode's total
        # The rest is scratch, of the step last sorted.
        nodes = padded(min(pairs, capacity))
        self.node_count, self.node_pairs = integers(1), integers(nodes)
        self.order, self.starts = zeros(capacity, dtype=np.uint16), integers(nodes + 1)
        self.ranks = zeros(capacity, dtype=np.uint16)  # of each episode within its node
        self.node_features, self.node_totals = zeros(nodes, self.width), zeros(nodes)
        self.sums = zeros(STEPS_IN_A_WORD, nodes + 1, self.width)  # odd, against cache conflicts
        self.whitened = zeros(nodes, self.width)
        self.visits, self.totals = integers(pairs), zeros(pairs)  # by pair; 0 between uses
        self.wide, self.narrow = DoubleBlockTile(), BlockTile()

    def add(self, batch: Batch) -> None:
        """Each column is one whole episode, with one total."""
        first, columns = self.size[0], range(0, batch.size[0], BLOCK)
        for step in range(self.horizon):
            word, place = divmod(step, STEPS_IN_A_WORD)
            for column in columns:
                pairs = batch.pairs(step, column, self.actions) << (place * _PAIR_BITS)
                if place > 0:
                    pairs = pairs | load(self.words, (word, first + column))
                store(self.words, (word, first + column), pairs)
        for column in columns:
            store(self.feedback, (first + column,), load(batch.feedback, (0, column)))
        self.size[0] += batch.size[0]

    def sort(self, step: int) -> None:
        """Find a step's nodes, and put the episodes in their `order`."""
        word, place = divmod(step, STEPS_IN_A_WORD)
        pairs, visits, totals = self.words[word].view(np.uint16)[place:], self.visits, self.totals
        episodes, nodes = range(unsigned(self.size[0])), 0
        for episode in episodes:
            pair = pairs[episode * unsigned(STEPS_IN_A_WORD)]
            if visits[pair] == 0:
                self.node_pairs[unsigned(nodes)], nodes = pair, nodes + 1
            self.ranks[episode], visits[pair] = visits[pair], visits[pair] + 1
            totals[pair] += self.feedback[episode]
        self.node_count[0], start = nodes, 0
        for node in range(unsigned(nodes)):
            pair = unsigned(self.node_pairs[node])
            self.node_totals[node], totals[pair] = totals[pair], 0.0
            self.starts[node], visits[pair], start = start, start, start + visits[pair]
            for j in range(0, self.width, BLOCK):
                store(self.node_features, (node, j), load(self.features, (pair, j)))
        self.starts[nodes] = start
        for episode in episodes:
            pair = pairs[episode * unsigned(STEPS_IN_A_WORD)]
            self.order[unsigned(visits[pair] + self.ranks[episode])] = episode
        for pair in self.node_pairs[:nodes]:
            visits[unsigned(pair)] = 0

    def node_visits(self, node: int) -> float:
        return float(self.starts[unsigned(node + 1)] - self.starts[unsigned(node)])

    def sum_own_features(self) -> None:
        """`sums[0]` ← for each node, Σ φ of its own step."""
        for node in range(self.node_count[0]):
            for j in range(0, self.width, BLOCK):
                own = load(self.node_features, (node, j))
                store(self.sums, (0, node, j), own * self.node_visits(node))

    def sum_features(self, word: int, steps: int) -> None:
        """`sums` ← for each node, Σ φ over its episodes, of the first steps of that word."""
        for j in range(0, self.width, 2 * BLOCK):
            if self.width - j > BLOCK:
                _sum_columns(self.wide, self, word, steps, j)
            else:
                _sum_columns(self.narrow, self, word, steps, j)

    def stored(self) -> Listing:
        yield "size", Stored(self.size, least=0, most=self.capacity)
        yield "feedback", self.feedback[: self.size[0]]
        steps, pairs = np.arange(self.horizon), self.words.view(np.uint16)
        by_step = pairs.reshape(len(pairs), -1, STEPS_IN_A_WORD)[:, : self.size[0]]
        index = (steps // STEPS_IN_A_WORD, slice(None), steps % STEPS_IN_A_WORD)
        yield "pairs", Stored(by_step, index, least=0, most=len(self.features) - 1)


@kernel
def _sum_columns(
    tile: BlockTile | DoubleBlockTile, paths: Paths, word: int, steps: int, j: int
) -> None:
    pairs, features, sums = paths.words[word].view(np.uint16), paths.features, paths.sums
    for node in range(paths.node_count[0]):
        first = second = third = fourth = full_row(tile, 0.0)
        start, stop = paths.starts[unsigned(node)], paths.starts[unsigned(node + 1)]
        for position in range(unsigned(start), unsigned(stop)):
            at = paths.order[position] * STEPS_IN_A_WORD
            first = first + load_row(tile, features, (pairs[at], j))
            if steps > 1:
                second = second + load_row(tile, features, (pairs[at + 1], j))
            if steps > 2:
                third = third + load_row(tile, features, (pairs[at + 2], j))
            if steps > 3:
                fourth = fourth + load_row(tile, features, (pairs[at + 3], j))
        store(sums, (0, node, j), first)
        store(sums, (1, node, j), second)
        store(sums, (2, node, j), third)
        store(sums, (3, node, j), fourth)
