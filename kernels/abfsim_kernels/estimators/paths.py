"""Single episodes kept as the pairs that they visit, so that equal pairs can be summed as one."""

from typing import Any

import numpy as np

from ..arrays import Floats, full, integers, zeros
from ..exchange.batch import Batch
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.layout import BLOCK, padded, unsigned
from ..simd.memory import load, load_row, store
from ..simd.tiles import TwinTile
from ..state import Listing, Stored

STEPS_IN_A_WORD = 4
_PAIR_BITS = 16
MOST_PAIRS = 2**_PAIR_BITS
_VISITS, _TOTAL = range(2)


@kernel
def word_of(episode: int) -> Any:
    """Where an episode's 16-bit numbers of `STEPS_IN_A_WORD` steps begin."""
    return episode * unsigned(STEPS_IN_A_WORD)


@kernel
def number_in(word: Any, place: int) -> Any:
    return word >> unsigned(place * _PAIR_BITS) & unsigned(MOST_PAIRS - 1)


class Paths(Part):
    """The distinct pairs (x, a) of a step are its *nodes*. `features` is φ [S · A, d].

    The capacity is below 2¹⁵, so that 16 bits hold an episode's number, or a count of them.
    """

    last_axes = dict.fromkeys(("tallies", "feedback"), 2)

    def __init__(self, capacity: int, horizon: int, actions: int, features: Floats) -> None:
        self.capacity, self.horizon, self.actions = capacity, horizon, actions
        self.features, (pairs, self.width) = features, features.shape
        self.size, room = integers(1), capacity + BLOCK  # a batch's last block overhangs
        by_word = (-(-horizon // STEPS_IN_A_WORD), room * STEPS_IN_A_WORD)
        self.pairs = zeros(*by_word, dtype=np.uint16)
        self.feedback = full(1.0, room, 2)  # what an episode adds to a tally
        # The rest is scratch from `find_nodes`, first of every step so far and then of the last.
        self.nodes = zeros(*by_word, dtype=np.uint16)
        self.node_counts, self.most_nodes = integers(horizon), padded(min(pairs, capacity))
        self.node_pairs = integers(self.most_nodes)
        self.node_features = zeros(self.most_nodes, self.width)
        self.node_visits, self.node_totals = zeros(self.most_nodes), zeros(self.most_nodes)
        tallied = pairs if capacity else 0
        self.node_of, self.tile = zeros(tallied, dtype=np.uint16), TwinTile()
        self.tallies = zeros(STEPS_IN_A_WORD, tallied, 2)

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
        for column in range(batch.size[0]):
            self.feedback[unsigned(first + column), _TOTAL] = batch.feedback[0, unsigned(column)]
        self.size[0] += batch.size[0]

    def find_nodes(self, step: int) -> None:
        """Steps come in their order."""
        (word, place), size = divmod(step, STEPS_IN_A_WORD), self.size[0]
        pairs, nodes = self.pairs[word, place:], self.nodes[word, place:]
        if place == 0:
            self._tally(word, self.horizon - step)
        self.node_counts[step], has_few_pairs = 0, len(self.features) < size
        for index in range(unsigned(min(len(self.features), size))):
            pair = index if has_few_pairs else unsigned(pairs[word_of(index)])
            if self.tallies[place, pair, _VISITS] > 0.0:
                self._add_node(step, pair, self.tallies[place, pair])
        for episode in range(unsigned(size)):
            nodes[word_of(episode)] = self.node_of[pairs[word_of(episode)]]

    def _tally(self, word: int, steps: int) -> None:
        """The steps of a word take turns, so that a sum seldom waits for its last term."""
        tile, words = self.tile, self.pairs[word].view(np.uint64)
        for episode in range(unsigned(self.size[0])):
            own, pairs = load_row(tile, self.feedback, (episode, 0)), words[episode]
            for place in range(STEPS_IN_A_WORD):
                if place < steps:
                    cell = (place, number_in(pairs, place), 0)
                    store(self.tallies, cell, load_row(tile, self.tallies, cell) + own)

    def _add_node(self, step: int, pair: int, tally: Floats) -> None:
        node = unsigned(self.node_counts[step])
        self.node_counts[step] += 1
        self.node_of[pair], self.node_pairs[node] = node, pair
        self.node_visits[node], self.node_totals[node] = tally[_VISITS], tally[_TOTAL]
        tally[_VISITS] = tally[_TOTAL] = 0.0
        for j in range(0, self.width, BLOCK):
            store(self.node_features, (node, j), load(self.features, (pair, j)))

    def stored(self) -> Listing:
        yield "size", Stored(self.size, least=0, most=self.capacity)
        yield "feedback", self.feedback[: self.size[0], _TOTAL]
        steps = np.arange(self.horizon)
        by_step = self.pairs.reshape(len(self.pairs), -1, STEPS_IN_A_WORD)[:, : self.size[0]]
        index = (steps // STEPS_IN_A_WORD, slice(None), steps % STEPS_IN_A_WORD)
        yield "pairs", Stored(by_step, index, least=0, most=len(self.features) - 1)
