"""Single episodes kept as the pairs that they visit, so that they can be summed by counting."""

import numpy as np

from ..arrays import Floats, full, integers, zeros
from ..exchange.batch import Batch
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..simd.lanes import as_bits, from_bits, full_block, load, store
from ..simd.layout import BLOCK, padded, unsigned
from ..simd.matrices import REPLACES, Algebra, clear
from ..state import Listing, Stored, require

_NO_NODE = -1
_NODES_IN_A_WORD, _ONE = 4, np.uint64(1)
_TABLE_SIDE = 9 * BLOCK  # a table of counts must fit the fastest cache


class Paths(Part):
    """At each step, the pairs (x, a) seen so far are numbered as its *nodes*.

    The capacity is a multiple of 32, and below 2¹⁶.
    """

    last_axes = dict.fromkeys(("table",), _TABLE_SIDE)

    def __init__(self, capacity: int, horizon: int, states: int, actions: int, dim: int) -> None:
        self.capacity, self.horizon, self.actions, self.dim = capacity, horizon, actions, dim
        self.most_nodes = most_nodes = padded(min(states * actions, capacity))
        self.size, self.node_counts = integers(1), integers(horizon)
        self.nodes = zeros(horizon, capacity, dtype=np.uint16)  # of each episode
        self.node_of = full(_NO_NODE, horizon, states * actions * (capacity > 0))
        self.feedback = zeros(capacity)  # each episode's total
        self.pairs = integers(horizon, most_nodes)  # of each node
        # Scratch: the episodes through each node of a step, the sum of their totals, and more.
        self.visits, self.totals = zeros(most_nodes), zeros(most_nodes)
        self.features = zeros(horizon, most_nodes, padded(dim))  # scratch
        self.sums, self.whitened = (zeros(most_nodes, padded(dim)) for _ in range(2))  # scratch
        self.table, self.algebra = zeros(_TABLE_SIDE, _TABLE_SIDE), Algebra()  # scratch
        self.counts = zeros(_TABLE_SIDE**2, dtype=np.uint64)  # 0 between uses
        self.cells = zeros(capacity, dtype=np.uint16)  # scratch

    def add(self, batch: Batch) -> None:
        """Each column is one whole episode, with one total."""
        size, first = unsigned(batch.size[0]), self.size[0]
        for step in range(self.horizon):
            states, actions, node_of = batch.states[step], batch.actions[step], self.node_of[step]
            nodes = self.nodes[step, first:]
            for column in range(size):
                pair = unsigned(states[column] * self.actions + actions[column])
                if node_of[pair] == _NO_NODE:
                    node_of[pair] = self.node_counts[step]
                    self.pairs[step, self.node_counts[step]] = pair
                    self.node_counts[step] += 1
                nodes[column] = node_of[pair]
        copy_array(batch.feedback[0, :size], self.feedback[first:])
        self.size[0] += batch.size[0]

    def describe_nodes(self, step: int, features: Floats) -> None:
        """Write a step's `visits`, `totals` and `features`, from φ [S · A, d]."""
        nodes, visits, totals = self.nodes[step], self.visits, self.totals
        for node in range(self.node_counts[step]):
            visits[node] = totals[node] = 0.0
            for j in range(0, self.dim, BLOCK):
                store(self.features, (step, node, j), load(features, (self.pairs[step, node], j)))
        for episode in range(unsigned(self.size[0])):
            node = nodes[episode]
            visits[node] += 1.0
            totals[node] += self.feedback[episode]

    def sum_features(self, earlier: int, later: int) -> None:
        """`sums` ← for each node of the later step, Σ φ_earlier over the episodes through it."""
        rows, columns = self.node_counts[later], self.node_counts[earlier]
        features, sums = self.features[earlier], self.sums
        if earlier == later or columns == 1:
            for node in range(rows):
                for j in range(0, self.dim, BLOCK):
                    own = load(features, (min(node, columns - 1), j))
                    store(sums, (node, j), own * self.visits[node])
            return
        sources, targets = self.nodes[earlier, : self.size[0]], self.nodes[later]
        if max(rows, columns) <= _TABLE_SIDE and rows * columns < 2 * self.size[0]:
            self._count(earlier, later)
            extent = (range(rows), range(padded(self.dim)), columns)
            self.algebra.multiply(sums, 1.0, self.table, features, extent, REPLACES)
            return
        clear(sums, rows, self.dim)
        for episode in range(unsigned(len(sources))):
            source, target = sources[episode], targets[episode]
            for j in range(0, self.dim, BLOCK):
                store(sums, (target, j), load(sums, (target, j)) + load(features, (source, j)))

    def _count(self, earlier: int, later: int) -> None:
        """`table` ← the episodes through each node of the later step and each of the earlier."""
        # A cell's number fits 16 bits too, so one word computes four of them.
        words, cells = self.nodes.view(np.uint64), self.cells.view(np.uint64)
        for first in range(0, -(-self.size[0] // _NODES_IN_A_WORD), BLOCK):
            rows = load(words, (later, first)) * _TABLE_SIDE
            store(cells, (first,), rows + load(words, (earlier, first)))
        counts = self.counts
        for cell in self.cells[: self.size[0]]:
            counts[cell] += _ONE
        # In the bits of 2⁵², adding 1 to the integer adds 1 to the float.
        for row in range(self.node_counts[later]):
            for column in range(0, self.node_counts[earlier], BLOCK):
                place = (row * _TABLE_SIDE + column,)
                counted = from_bits(load(counts, place) | as_bits(full_block(2.0**52)))
                store(self.table, (row, column), counted - 2.0**52)
                store(counts, place, as_bits(full_block(0.0)))

    def clear(self) -> None:
        for step in range(self.horizon):
            for node in range(self.node_counts[step]):
                self.node_of[step, self.pairs[step, node]] = _NO_NODE
            self.node_counts[step] = 0
        self.size[0] = 0

    def stored(self) -> Listing:
        yield "size", Stored(self.size, least=0, most=self.capacity)
        most_nodes = min(self.most_nodes, self.size[0])
        yield "node_counts", Stored(self.node_counts, least=0, most=most_nodes)
        is_node = np.arange(self.most_nodes) < self.node_counts[:, None]
        yield "pairs", Stored(self.pairs, is_node, least=0, most=self.node_of.shape[1] - 1)
        yield "feedback", self.feedback[: self.size[0]]
        yield "nodes", self.nodes[:, : self.size[0]]

    def restored(self) -> None:
        for step, count in enumerate(self.node_counts):
            pairs, nodes = self.pairs[step, :count], self.nodes[step, : self.size[0]]
            is_listed = len(np.unique(pairs)) == count and (nodes < count).all()
            require(is_listed, "its waiting episodes do not match their pairs")
            self.node_of[step, pairs] = np.arange(count)
