"""A block of episodes as its sums alone, which are all that a learner needs of it."""

from ..arrays import full, integers, zeros
from ..jit.parts import Part
from ..simd.layout import PACK, padded
from ..simd.matrices import matrices
from .batch import Moves


class RewardSums(Part):
    """Sums over the rows (φ, v) of each group of a regression, by coordinate within the group.

    They are raw, so whoever makes them must keep their rounding far below the ridge.
    """

    def __init__(self, groups: int, size: int) -> None:
        self.rows, self.squares = integers(groups), zeros(1)  # their number, and Σ v²
        self.moments = zeros(groups, padded(size) + PACK)  # Σ φv
        self.grams = matrices(groups, size, size + PACK - 1)  # Σ φφᵀ, in the upper triangle
        self.arranged = matrices(padded(size) + 1, size)  # scratch: both sums, by position


class BlockSums(Part):
    """A block's reward sums, and each step's transitions, of up to `capacity` kinds."""

    def __init__(self, rewards: RewardSums, horizon: int, capacity: int) -> None:
        self.rewards, self.horizon = rewards, horizon
        self.episodes, self.sizes = integers(1), integers(horizon)
        self.states, self.actions = integers(horizon, capacity), integers(horizon, capacity)
        self.next_states, self.counts = integers(horizon, capacity), integers(horizon, capacity)
        self.lengths = full(horizon, capacity)

    def moves(self, step: int) -> Moves:
        counts, next_states = self.counts[step, : self.sizes[step]], self.next_states[step]
        return Moves(counts, self.lengths, self.states[step], self.actions[step], next_states)
