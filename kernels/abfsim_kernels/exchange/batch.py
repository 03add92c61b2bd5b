"""What a learner that holds its plans is shown: many episodes at once."""

from typing import NamedTuple

from ..arrays import Ints, integers, zeros
from ..jit.parts import Part
from ..simd.copying import sum_integers
from ..simd.lanes import Lanes
from ..simd.layout import padded
from ..simd.memory import load
from .episode import Episode

_LOW_HALF = 2**32 - 1  # vectors multiply such numbers several times as fast


class Moves(NamedTuple):
    """The transitions of one step. A column whose length does not exceed the step has none."""

    counts: Ints  # one for each column in use
    lengths: Ints
    states: Ints
    actions: Ints
    next_states: Ints


class Batch(Part):
    """Many episodes at once, by column. A column is one trajectory, which several may have taken.

    Attributes
    ----------
    size : array [1], the columns in use
    counts, lengths : array [columns], the episodes that took each trajectory, and its steps
    states : array [H + 1, columns]
    actions : array [H, columns]
    feedback : array [segments, columns], summed over a column's episodes
    """

    def __init__(self, capacity: int, horizon: int, segments: int) -> None:
        self.capacity, self.horizon, self.segments = capacity, horizon, segments
        self.size, capacity = integers(1), padded(capacity)  # the columns in use, and with room
        self.counts, self.lengths = integers(capacity), integers(capacity)
        self.states = integers(horizon + 1, capacity)
        self.actions = integers(horizon, capacity)
        self.feedback = zeros(segments, capacity)
        self.scatter = zeros(segments, capacity)  # Σ (v − v̄)², for a learner that asks for it

    def moves(self, step: int) -> Moves:
        counts, states = self.counts[: self.size[0]], self.states
        return Moves(counts, self.lengths, states[step], self.actions[step], states[step + 1])

    def pairs(self, step: int, first: int, actions: int) -> Lanes:
        """x · A + a, for the pack of columns from `first` on."""
        states = load(self.states, (step, first)) & _LOW_HALF
        return states * (actions & _LOW_HALF) + load(self.actions, (step, first))

    def episodes(self) -> int:
        return sum_integers(self.counts[: self.size[0]])

    def has_only_whole_singles(self) -> bool:
        """Whether each column is one episode that took every step."""
        size = self.size[0]
        return self.episodes() == size and sum_integers(self.lengths[:size]) == size * self.horizon

    def set_episode(self, episode: Episode) -> None:
        """Hold just this one."""
        self.size[0], self.counts[0], self.lengths[0] = 1, 1, episode.length[0]
        self.states[self.horizon, 0] = episode.states[self.horizon]
        for step in range(self.horizon):
            self.states[step, 0], self.actions[step, 0] = (
                episode.states[step],
                episode.actions[step],
            )
        for segment in range(self.segments):
            self.feedback[segment, 0] = episode.feedback[segment]
