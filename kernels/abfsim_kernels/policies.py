"""The forms that a policy takes.

`history` numbers everything seen so far in the episode (see `history_tree`). Only
`HistoryPolicy` reads it.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Bits, Floats, Ints, pad_last_axis, padded, stores, zeros
from .compiling import kernel, part
from .streams import uniform


@part
@stores("actions")
class Deterministic(NamedTuple):
    actions: Ints  # [H, S padded]

    def support(self, step: int, state: int, history: int) -> tuple[int, int]:
        """A range that holds every action of positive probability."""
        return self.actions[step, state], self.actions[step, state] + 1

    def probability(self, step: int, state: int, action: int) -> float:
        return 1.0


@part
@stores("probabilities")
class Stochastic(NamedTuple):
    probabilities: Floats  # [H, A, S padded]

    def support(self, step: int, state: int, history: int) -> tuple[int, int]:
        return 0, self.probabilities.shape[1]

    def probability(self, step: int, state: int, action: int) -> float:
        return self.probabilities[step, action, state]


@part
@stores("actions")
class HistoryPolicy(NamedTuple):
    actions: Ints  # [node]
    level_starts: Ints  # [H + 1]

    def support(self, step: int, state: int, history: int) -> tuple[int, int]:
        action = self.actions[self.level_starts[step] + history]
        return action, action + 1

    def probability(self, step: int, state: int, action: int) -> float:
        return 1.0


Policy = Deterministic | Stochastic | HistoryPolicy


@kernel
def draw_action(policy: Policy, step: int, state: int, history: int, stream: Bits) -> int:
    """Never an action of probability 0, whatever the rounding."""
    first, stop = policy.support(step, state, history)
    if stop - first == 1:
        return first
    point, drawn = uniform(stream), first
    for action in range(first, stop):
        probability = policy.probability(step, state, action)
        if probability > 0.0 and point >= 0.0:
            drawn = action
            point -= probability
    return drawn


def new_deterministic(horizon: int, states: int) -> Deterministic:
    return Deterministic(zeros(horizon, padded(states), dtype=np.int64))


def new_stochastic(horizon: int, states: int, actions: int) -> Stochastic:
    return Stochastic(zeros(horizon, actions, padded(states)))


def as_stochastic(probabilities: Floats) -> Stochastic:
    """From probabilities [H, S, A]."""
    return Stochastic(pad_last_axis(probabilities.transpose(0, 2, 1)))


def markov_probabilities(policy: Deterministic | Stochastic, states: int, actions: int) -> Floats:
    """The policy as probabilities [H, S, A]."""
    if isinstance(policy, Deterministic):
        return (policy.actions[:, :states, None] == np.arange(actions)).astype(float)
    return policy.probabilities[:, :, :states].transpose(0, 2, 1).copy()
