"""Single episodes kept as the pairs that they visit, so that equal pairs can be summed as one."""

from typing import Any

import numpy as np

from ..arrays import Floats, full, integers, zeros
from ..exchange.batch import Batch
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.lanes import full_block
from ..simd.layout import BLOCK, padded, unsigned
from ..simd.memory import load, store
from ..state import Listing, Stored

STEPS_IN_A_WORD = 4
_PAIR_BITS = 16
MOST_PAIRS = 2**_PAIR_BITS
_NOT_SEEN = -1
_TALLIES = BLOCK // 2  # of a node's visits and totals; episodes take turns, and so seldom wait


@kernel
def word_of(episode: int) -> Any:
    """Where an episode's 16-bit numbers of `STEPS_IN_A_WORD` steps begin."""
    return episode * unsigned(STEPS_IN_A_WORD)


class Paths(Part):
    """The distinct pairs (x, a) of a step are its *nodes*. `features` is φ [S · A, d].

    The capacity is below 2¹⁵, so that 16 bits hold an episode's number, or a count of them.
    """

    last_axes = dict.fromkeys(("tallies",), 2 * _TALLIES)

    def __init__(self, capacity: int, horizon: int, actions: int, features: Floats) -> None:
        self.capacity, self.horizon, self.actions = capacity, horizon, actions
        self.features, (pairs, self.width) = features, features.shape
        self.size, room = integers(1), capacity + BLOCK  # a batch's last block overhangs
        by_word = (-(-horizon // STEPS_IN_A_WORD), room * STEPS_IN_A_WORD)
        self.pairs, self.feedback = zeros(*by_word, dtype=np.uint16), zeros(room)
        # The rest is scratch from `find_nodes`, first of every step so far and then of the last.
        self.nodes = zeros(*by_word, dtype=np.uint16)
        self.node_counts, self.most_nodes = integers(horizon), padded(min(pairs, capacity))
        self.node_pairs = integers(self.most_nodes)
        self.node_features = zeros(self.most_nodes, self.width)
        self.node_visits, self.node_totals = zeros(self.most_nodes), zeros(self.most_nodes)
        self.node_of, self.tallies = full(_NOT_SEEN, pairs), zeros(self.most_nodes, 2 * _TALLIES)

    def add(self, batch: Batch) -> None:
        """Each column is one whole episode, with one total."""
        first, columns = self.size[0], range(0, batch.size[0], BLOCK)
        for step in range(self.horizon):
            word, place = divmod(step, STEPS_IN_A_WORD)
            words = self.pairs[word].view(np.int64)
            for column in columns:
                pairs = batch.pairs(step, column, self.actions) << (place * _PAIR_BITS)
                if place > 0:
                    pairs = pairs | load(words, (first + column,))
                store(words, (first + column,), pairs)
        for column in columns:
            store(self.feedback, (first + column,), load(batch.feedback, (0, column)))
        self.size[0] += batch.size[0]

    def find_nodes(self, step: int) -> None:
        (word, place), count = divmod(step, STEPS_IN_A_WORD), 0
        pairs, nodes = self.pairs[word, place:], self.nodes[word, place:]
        for episode in range(unsigned(self.size[0])):
            pair = pairs[word_of(episode)]
            node = self.node_of[pair]
            if node == _NOT_SEEN:
                node = self.node_of[pair] = count
                self.node_pairs[unsigned(node)], count = pair, count + 1
            nodes[word_of(episode)] = node
        # In one loop with the above, each of these stores would hold up the next lookup.
        for episode in range(unsigned(self.size[0])):
            tally, turn = self.tallies[nodes[word_of(episode)]], episode % unsigned(_TALLIES)
            tally[turn] += 1.0
            tally[turn + unsigned(_TALLIES)] += self.feedback[episode]
        self.node_counts[step] = count
        for node in range(unsigned(count)):
            self._complete_node(node)

    def _complete_node(self, node: int) -> None:
        pair, visits, total = unsigned(self.node_pairs[node]), 0.0, 0.0
        for turn in range(_TALLIES):
            visits += self.tallies[node, turn]
            total += self.tallies[node, _TALLIES + turn]
        store(self.tallies, (node, 0), full_block(0.0))
        self.node_visits[node], self.node_totals[node] = visits, total
        self.node_of[pair] = _NOT_SEEN
        for j in range(0, self.width, BLOCK):
            store(self.node_features, (node, j), load(self.features, (pair, j)))

    def stored(self) -> Listing:
        yield "size", Stored(self.size, least=0, most=self.capacity)
        yield "feedback", self.feedback[: self.size[0]]
        steps = np.arange(self.horizon)
        by_step = self.pairs.reshape(len(self.pairs), -1, STEPS_IN_A_WORD)[:, : self.size[0]]
        index = (steps // STEPS_IN_A_WORD, slice(None), steps % STEPS_IN_A_WORD)
        yield "pairs", Stored(by_step, index, least=0, most=len(self.features) - 1)
