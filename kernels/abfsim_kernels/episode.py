"""What a learner is shown after it has played."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints, zeros
from .compiling import part

ENDED = -1
"""In place of a next state: the episode is over."""
UNKNOWN = -2
"""In place of the state after the last step: nobody recorded it."""


@part
class Episode(NamedTuple):
    states: Ints  # [H + 1]
    actions: Ints  # [H]
    length: Ints  # the steps taken [1]
    feedback: Floats  # the sum of each segment's rewards [M], or a label [1]

    def next_state(self, step: int, groups: int) -> int:
        """Nothing follows the last step, so only tied steps have a use for where it led."""
        is_needed = step < len(self.actions) - 1 or groups == 1
        return self.states[step + 1] if is_needed else UNKNOWN


class Comparison(NamedTuple):
    """Two episodes from one start. `new.feedback` is 1 if the new one is preferred, else 0."""

    new: Episode
    previous: Episode


def new_episode(horizon: int, segments: int = 1) -> Episode:
    states, actions, length = (zeros(size, dtype=np.int64) for size in (horizon + 1, horizon, 1))
    return Episode(states, actions, length, zeros(segments))


def segment_starts(horizon: int, segments: int) -> Ints:
    """The first step of each of M nearly equal segments, then H."""
    return np.arange(segments + 1) * horizon // segments
