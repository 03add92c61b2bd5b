"""Single episodes kept as the pairs that they visit, so that equal pairs can be summed as one."""

import numpy as np

from ..arrays import full, integers, zeros
from ..exchange.batch import Batch
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.lanes import fma, full_pack, total
from ..simd.layout import PACK, unsigned
from ..simd.memory import load, store
from ..state import Listing, Stored

STEPS_IN_A_WORD = 4
_PAIR_BITS = 16
MOST_PAIRS = 2**_PAIR_BITS
VISITS, TOTAL = range(2)


@kernel
def word_of(episode: int) -> int:
    """Where an episode's 16-bit numbers of `STEPS_IN_A_WORD` steps begin."""
    return episode * unsigned(STEPS_IN_A_WORD)


@kernel
def number_in(word: int, place: int) -> int:
    """The 16-bit number that stands at a place of a 64-bit word."""
    return word >> unsigned(place * _PAIR_BITS) & unsigned(MOST_PAIRS - 1)


@kernel
def at_place(number: int, place: int) -> int:
    """A word that has this 16-bit number at a place, and zeros elsewhere."""
    return number << unsigned(place * _PAIR_BITS)


class Paths(Part):
    """A list of whole episodes, each as its pairs and its total.

    The capacity is below 2¹⁵, so that 16 bits hold an episode's number, or a count of them.
    """

    def __init__(self, capacity: int, horizon: int, states: int, actions: int) -> None:
        self.capacity, self.horizon, self.states, self.actions = capacity, horizon, states, actions
        self.size, room = integers(1), capacity + PACK  # a batch's last pack overhangs
        words = -(-horizon // STEPS_IN_A_WORD)
        self.pairs = zeros(words, room * STEPS_IN_A_WORD, dtype=np.uint16)
        self.words, self.signed_words = self.pairs.view(np.uint64), self.pairs.view(np.int64)
        self.feedback = full(1.0, room, 2)  # what an episode adds to a tally
        self.flat_feedback = self.feedback.reshape(-1)

    def add(self, batch: Batch) -> None:
        """Append a batch in which each column is one whole episode, with one total."""
        first, columns = self.size[0], range(0, batch.size[0], PACK)
        for step in range(self.horizon):
            word, place = divmod(step, STEPS_IN_A_WORD)
            words = self.signed_words[word]
            for column in columns:
                pairs = at_place(batch.pairs(step, column, self.actions), place)
                if place > 0:
                    pairs = pairs | load(words, (first + column,))
                store(words, (first + column,), pairs)
        for column in range(batch.size[0]):
            self.feedback[unsigned(first + column), TOTAL] = batch.feedback[0, unsigned(column)]
        self.size[0] += batch.size[0]

    def squared_totals(self) -> float:
        """Σ v². A pack holds the feedback of several episodes, each with its one visit."""
        squares = full_pack(0.0)
        whole = self.size[0] - self.size[0] % (PACK // 2)
        for episode in range(0, whole, PACK // 2):
            pack = load(self.flat_feedback, (2 * episode,))
            squares = fma(pack, pack, squares)
        summed = total(squares) - whole
        for episode in range(whole, self.size[0]):
            summed += self.feedback[episode, TOTAL] ** 2
        return summed

    def stored(self) -> Listing:
        yield "size", Stored(self.size, least=0, most=self.capacity)
        yield "feedback", self.feedback[: self.size[0], TOTAL]
        steps = np.arange(self.horizon)
        by_step = self.pairs.reshape(len(self.pairs), -1, STEPS_IN_A_WORD)[:, : self.size[0]]
        index = (steps // STEPS_IN_A_WORD, slice(None), steps % STEPS_IN_A_WORD)
        yield "pairs", Stored(by_step, index, least=0, most=self.states * self.actions - 1)
