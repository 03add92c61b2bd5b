"""The transitions that one group has seen, side by side."""

from typing import Any

import numpy as np

from ..arrays import Floats, Ints, full, integers, is_measuring, zeros
from ..exchange.episode import ENDED
from ..jit.parts import Part
from ..simd.layout import unsigned
from .count_dynamics import NONE
from .state_store import FIRST_SLOT


class TransitionList(Part):
    """A compact copy of one group's transitions, in the order in which a backup reads them.

    `CountDynamics` leaves room for all that a pair could lead to, so a pass over its counts misses
    the cache at every pair. Tied steps make H such passes, and share one list. `rows` [S·A] has
    each pair's row in the weights.
    """

    def __init__(self, rows: Ints, row_count: int, capacity: int) -> None:
        self.pairs = full(NONE, row_count)  # by row, since a pack of states can have spare ones
        self.firsts, self.masses = integers(row_count + 1), zeros(row_count)  # a mass is Σ counts
        self.slots, self.counts = zeros(capacity, dtype=np.uint32), zeros(capacity)
        self.rewards = zeros(capacity)  # the part of r̂ that depends on the next state
        if not is_measuring():
            self.pairs[rows] = np.arange(len(rows))

    def of(self, row: int) -> range:
        """The places in the list of one row's transitions."""
        return range(unsigned(self.firsts[row]), unsigned(self.firsts[row + 1]))

    def fill(self, dynamics: Any, group: int, theta: Floats, has_rewards: bool) -> None:
        """Copy a group's transitions, with their own rewards from `theta` if they have any."""
        place = 0
        for row, pair in enumerate(self.pairs):
            mass = 0.0
            if pair != NONE:
                for entry in dynamics.entries(group, pair):
                    self.slots[place] = FIRST_SLOT + max(dynamics.successors[group, entry], ENDED)
                    self.counts[place] = dynamics.counts[group, entry]
                    if has_rewards:
                        self.rewards[place] = theta[dynamics.entry_column(group, entry)]
                    mass, place = mass + self.counts[place], place + 1
            self.firsts[row + 1], self.masses[row] = place, mass
