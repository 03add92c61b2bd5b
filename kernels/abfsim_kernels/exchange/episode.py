"""What a learner is shown after it has played."""

import numpy as np

from ..arrays import Ints, integers, zeros
from ..jit.parts import Part
from ..simd.layout import Items

ENDED = -1
"""In place of a next state: the episode is over."""
UNKNOWN = -2
"""In place of the state after the last step: nobody recorded it."""


def ending(state: Items) -> Items:
    """In place of ENDED, for a learner whose rewards depend on the state in which it ended."""
    return UNKNOWN - 1 - state


class Episode(Part):
    """One played episode, as a learner sees it. The same arrays serve every episode.

    Attributes
    ----------
    states : array [H + 1]. The entry after the last step may be `ENDED`, `UNKNOWN` or an `ending`.
    actions : array [H]
    length : array [1], the steps taken
    feedback : array [segments], the sum of each segment's rewards, or a label
    """

    def __init__(self, horizon: int, segments: int = 1) -> None:
        self.horizon = horizon
        self.states = integers(horizon + 1)
        self.actions = integers(horizon)
        self.length = integers(1)
        self.feedback = zeros(segments)

    def next_state(self, step: int, sees_last_state: bool) -> int:
        """The state after a step. The last one is `UNKNOWN`, unless the learner sees it."""
        is_shown = step < self.horizon - 1 or sees_last_state
        return self.states[step + 1] if is_shown else UNKNOWN


class Comparison(Part):
    """Two episodes from one start. `new.feedback` is 1 if the new one is preferred, else 0."""

    def __init__(self, horizon: int) -> None:
        self.new, self.previous = Episode(horizon), Episode(horizon)


def segment_starts(horizon: int, segments: int) -> Ints:
    """The first step of each of M nearly equal segments, then H."""
    return np.arange(segments + 1) * horizon // segments
