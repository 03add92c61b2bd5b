"""What a learner is shown after it has played."""

import numpy as np

from ..arrays import Ints, integers, zeros
from ..jit.parts import Part

ENDED = -1
"""In place of a next state: the episode is over."""
UNKNOWN = -2
"""In place of the state after the last step: nobody recorded it."""


class Episode(Part):
    def __init__(self, horizon: int, segments: int = 1) -> None:
        self.horizon = horizon
        self.states = integers(horizon + 1)
        self.actions = integers(horizon)
        self.length = integers(1)  # the steps taken
        self.feedback = zeros(segments)  # the sum of each segment's rewards, or a label

    def next_state(self, step: int, groups: int) -> int:
        """Nothing follows the last step, so only tied steps have a use for where it led."""
        is_needed = step < self.horizon - 1 or groups == 1
        return self.states[step + 1] if is_needed else UNKNOWN


class Comparison(Part):
    """Two episodes from one start. `new.feedback` is 1 if the new one is preferred, else 0."""

    def __init__(self, horizon: int) -> None:
        self.new, self.previous = Episode(horizon), Episode(horizon)


def segment_starts(horizon: int, segments: int) -> Ints:
    """The first step of each of M nearly equal segments, then H."""
    return np.arange(segments + 1) * horizon // segments
