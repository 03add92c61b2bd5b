"""For each node of a step, Σ φ of earlier steps over the episodes that pass through that node."""

import numpy as np

from ..arrays import flags, integers, zeros
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.lanes import as_floats, full_row
from ..simd.layout import PACK, unsigned
from ..simd.matrices import REPLACES, matrices, multiply
from ..simd.memory import load, load_row, store
from ..simd.tiles import DOUBLE_PACK_TILE, PACK_TILE, Tile
from .nodes import Nodes
from .paths import STEPS_IN_A_WORD, word_of

_MOST_COUNTED_NODES = 64  # whose counts still fit the first cache
_ROW = STEPS_IN_A_WORD * _MOST_COUNTED_NODES + 32  # an odd number of cache lines


class NodeSums(Part):
    """Works out an earlier step's Σ φ, over the episodes through each node of a later step.

    Where both steps have few nodes, it counts the episodes for each two nodes, and multiplies the
    counts by the features. Otherwise it sorts the episodes by node, and adds their features. It
    serves four earlier steps at once, in `sums` [4, nodes, d].
    """

    def __init__(self, nodes: Nodes) -> None:
        self.nodes, self.paths, most = nodes, nodes.paths, nodes.most
        self.sums = zeros(STEPS_IN_A_WORD, most + 1, nodes.width)  # odd, against cache conflicts
        self.is_counting = flags(1)
        self.counts = zeros(_MOST_COUNTED_NODES, _ROW, dtype=np.int16)
        self.count_matrix = matrices(_MOST_COUNTED_NODES, _MOST_COUNTED_NODES)
        self.step_features = zeros(self.paths.horizon, min(most, _MOST_COUNTED_NODES), nodes.width)
        self.order, self.stops = zeros(self.paths.capacity, dtype=np.uint16), integers(most)

    def begin(self, step: int) -> None:
        """Begin the next step, whose nodes were just taken, and put its Σ φ in `sums[0]`."""
        nodes, count = self.nodes, self.nodes.counts[step]
        pays = count <= _MOST_COUNTED_NODES and count * count <= 2 * self.paths.size[0]
        self.is_counting[0] = pays and (step == 0 or self.is_counting[0])
        if self.is_counting[0]:
            for node in range(unsigned(count)):
                for j in range(0, nodes.width, PACK):
                    store(self.step_features, (step, node, j), load(nodes.features, (node, j)))
        elif step > 0:
            self._sort(step)
        for node in range(unsigned(count)):
            visits = nodes.visits[node]
            for j in range(0, nodes.width, PACK):
                store(self.sums, (0, node, j), load(nodes.features, (node, j)) * visits)

    def sum_word(self, first: int, later: int) -> None:
        """`sums` ← those of the word of steps from `first` on, as far as they precede `later`."""
        if self.is_counting[0]:
            self._count(first, later)
            for earlier in range(first, min(first + STEPS_IN_A_WORD, later)):
                self._sum_counts(earlier, later)
            return
        for j in range(0, self.nodes.width, 2 * PACK):
            if self.nodes.width - j > PACK:
                _sum_sorted(DOUBLE_PACK_TILE, self, first, later, j)
            else:
                _sum_sorted(PACK_TILE, self, first, later, j)

    def _count(self, first: int, later: int) -> None:
        """Count the episodes by their nodes at `later` and at each step of the word."""
        is_sure = self.nodes.counts[first] == 1  # as the first step mostly is
        if is_sure:
            for node in range(self.nodes.counts[later]):
                self.counts[node, 0] = self.nodes.visits[node]
        places = min(later - first, STEPS_IN_A_WORD) - is_sure
        # As a constant, their number leaves no branch in the loop.
        if places == 4:
            self._count_places(first, later, 4)
        elif places == 3:
            self._count_places(first + is_sure, later, 3)
        elif places == 2:
            self._count_places(first + is_sure, later, 2)
        elif places == 1:
            self._count_places(first + is_sure, later, 1)

    def _count_places(self, first: int, later: int, places: int) -> None:
        """Count the episodes by their nodes at `later` and at so many steps from `first`."""
        by_episode, skipped = self.nodes.by_episode, unsigned(first % STEPS_IN_A_WORD)
        later_nodes = by_episode[later // STEPS_IN_A_WORD, later % STEPS_IN_A_WORD :]
        earlier_nodes = by_episode[first // STEPS_IN_A_WORD, skipped:]
        for episode in range(unsigned(self.paths.size[0])):
            at = word_of(episode)
            counts = self.counts[later_nodes[at], skipped * unsigned(_MOST_COUNTED_NODES) :]
            for place in range(unsigned(places)):
                counts[place * unsigned(_MOST_COUNTED_NODES) + earlier_nodes[at + place]] += 1

    def _sum_counts(self, earlier: int, later: int) -> None:
        """Multiply the counts of two steps by the earlier's features, and set them back to 0."""
        nodes, others = self.nodes.counts[later], self.nodes.counts[earlier]
        place = earlier % STEPS_IN_A_WORD
        for node in range(nodes):
            for other in range(0, others, PACK):
                cells = (node, place * _MOST_COUNTED_NODES + other)
                store(self.count_matrix, (node, other), as_floats(load(self.counts, cells)))
                store(self.counts, cells, load(self.counts, cells) & 0)
        extent, features = (range(nodes), range(self.nodes.width), others), self.step_features
        multiply(self.sums[place], 1.0, self.count_matrix, features[earlier], extent, REPLACES)

    def _sort(self, step: int) -> None:
        """Put the episodes in the `order` of their nodes."""
        paths, stops, start = self.paths, self.stops, 0
        for node in range(unsigned(self.nodes.counts[step])):
            stops[node], start = start, start + int(self.nodes.visits[node])
        nodes = self.nodes.by_episode[step // STEPS_IN_A_WORD, step % STEPS_IN_A_WORD :]
        for episode in range(unsigned(paths.size[0])):
            node = nodes[word_of(episode)]
            position = stops[node]
            self.order[unsigned(position)], stops[node] = episode, position + 1


@kernel
def _sum_sorted(tile: Tile, source: NodeSums, first_step: int, later: int, j: int) -> None:
    """Add up, node by node, a tile of the features from `j` on, for up to four earlier steps."""
    pairs = source.paths.pairs[first_step // STEPS_IN_A_WORD]
    features, sums = source.nodes.pair_features, source.sums
    steps, stop = later - first_step, 0
    for node in range(source.nodes.counts[later]):
        first = second = third = fourth = full_row(tile, 0.0)
        start, stop = stop, source.stops[unsigned(node)]
        for position in range(unsigned(start), unsigned(stop)):
            at = word_of(source.order[position])
            first = first + load_row(tile, features, (pairs[at], j))
            if steps > 1:
                second = second + load_row(tile, features, (pairs[at + unsigned(1)], j))
            if steps > 2:
                third = third + load_row(tile, features, (pairs[at + unsigned(2)], j))
            if steps > 3:
                fourth = fourth + load_row(tile, features, (pairs[at + unsigned(3)], j))
        store(sums, (0, node, j), first)
        store(sums, (1, node, j), second)
        store(sums, (2, node, j), third)
        store(sums, (3, node, j), fourth)
