"""The distinct pairs (x, a) that some paths visit at a step, which are that step's *nodes*."""

import numpy as np

from ..arrays import Floats, integers, zeros
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.layout import PACK, padded, unsigned
from ..simd.memory import load, load_row, store
from ..simd.tiles import TWIN_TILE
from .paths import STEPS_IN_A_WORD, TOTAL, VISITS, Paths, at_place, number_in


class Nodes(Part):
    """Each step's nodes, with their visits and summed totals. `pair_features` is φ [S · A, d].

    Nothing here is stored, since `find` takes it again from the paths.
    """

    def __init__(self, paths: Paths, pair_features: Floats) -> None:
        self.paths, self.pair_features = paths, pair_features
        (pairs, self.width), words = pair_features.shape, len(paths.pairs)
        self.most = padded(min(pairs, paths.capacity))  # of a step
        self.counts = integers(paths.horizon)
        self.by_episode = zeros(*paths.pairs.shape, dtype=np.uint16)  # laid out as the pairs are
        self.words = self.by_episode.view(np.uint64)
        # By word and place: each pair's node plus 1, or 0; each node's pair; its visits and total.
        self.numbers = zeros(words, pairs * (self.most > 0), STEPS_IN_A_WORD, dtype=np.uint16)
        self.pairs = zeros(words, self.most, STEPS_IN_A_WORD, dtype=np.uint16)
        self.tallies = zeros(words, self.most, PACK)
        # Those of the step last taken.
        self.features, self.taken_pairs = zeros(self.most, self.width), integers(self.most)
        self.visits, self.totals = zeros(self.most), zeros(self.most)

    def find(self) -> None:
        """Tally the paths. Since the last time, `take` must have emptied every step's tallies."""
        fill_array(self.counts, 0)
        for word in range(len(self.pairs)):
            self._tally(unsigned(word), self.paths.horizon - word * STEPS_IN_A_WORD)

    def _tally(self, word: int, steps: int) -> None:
        """Tally a word's nodes. Its steps take turns, so a sum seldom waits for its last term."""
        tile, numbers, tallies = TWIN_TILE, self.numbers[word], self.tallies[word]
        words, found = self.paths.words[word], self.words[word]
        for episode in range(unsigned(self.paths.size[0])):
            term = load_row(tile, self.paths.feedback, (episode, 0))
            pairs, nodes = words[episode], unsigned(0)
            for place in range(STEPS_IN_A_WORD):
                if place < steps:
                    pair = number_in(pairs, place)
                    if numbers[pair, place] == 0:
                        self._add(word, place, pair)
                    node = unsigned(numbers[pair, place]) - unsigned(1)
                    cell = (node, 2 * place)
                    store(tallies, cell, load_row(tile, tallies, cell) + term)
                    nodes |= at_place(node, place)
            found[episode] = nodes

    def _add(self, word: int, place: int, pair: int) -> None:
        """Make a pair a new node of the step at this place in a word."""
        step = word * unsigned(STEPS_IN_A_WORD) + unsigned(place)
        node = self.counts[step]
        self.pairs[word, unsigned(node), place] = pair
        self.counts[step] = self.numbers[word, pair, place] = node + 1

    def take(self, step: int) -> None:
        """Move a step's tallies into `visits` and `totals`, beside its pairs and their features."""
        word, place = unsigned(step // STEPS_IN_A_WORD), unsigned(step % STEPS_IN_A_WORD)
        for node in range(unsigned(self.counts[step])):
            pair = self.taken_pairs[node] = self.pairs[word, node, place]
            tally = self.tallies[word, node, unsigned(2) * place :]
            self.visits[node], self.totals[node] = tally[VISITS], tally[TOTAL]
            tally[VISITS] = tally[TOTAL] = self.numbers[word, pair, place] = 0
            for j in range(0, self.width, PACK):
                store(self.features, (node, j), load(self.pair_features, (pair, j)))
