"""The forms that a policy takes.

Each has `support`, a range that holds every action of positive probability, and `probability`.
`history` numbers everything seen so far in the episode (see `history_tree`). Only
`HistoryPolicy` reads it.
"""

import numpy as np

from ..arrays import Bits, Floats, Ints, integers, is_measuring, zeros
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.lanes import Lanes, as_integers, full_pack, where_greater
from ..simd.layout import padded, unsigned
from ..simd.memory import load, store
from ..simd.streams import uniform

UNSURE = -1


class Deterministic(Part):
    """A Markov policy that plays the action `choices` [H, S]."""

    def __init__(self, horizon: int, states: int, actions: int) -> None:
        self.states, self.actions = states, actions
        self.choices = integers(horizon, padded(states))

    def support(self, step: int, state: int, history: int) -> tuple[int, int]:
        action = self.choices[unsigned(step), unsigned(state)]
        return action, action + 1

    def probability(self, step: int, state: int, action: int) -> float:
        return 1.0

    def set_choices(self, step: int, first: int, choices: Lanes) -> None:
        """Play these actions, given as floats, at the pack of states from `first` on."""
        store(self.choices, (step, first), as_integers(choices))

    def sure_actions(self, step: int, first: int) -> Lanes:
        """For the pack of states from `first` on, the only action played, or `UNSURE`."""
        return load(self.choices, (step, first))

    def as_probabilities(self) -> Floats:
        """[H, S, A]."""
        return (self.choices[:, : self.states, None] == np.arange(self.actions)).astype(float)


class Stochastic(Part):
    """A Markov policy with `probabilities` [H, A, S]. States come last, so a vector spans them."""

    def __init__(self, horizon: int, states: int, actions: int) -> None:
        self.horizon, self.states, self.actions = horizon, states, actions
        self.probabilities = zeros(horizon, actions, padded(states))

    def support(self, step: int, state: int, history: int) -> tuple[int, int]:
        return 0, self.actions

    def probability(self, step: int, state: int, action: int) -> float:
        return self.probabilities[unsigned(step), unsigned(action), unsigned(state)]

    def set_choices(self, step: int, first: int, choices: Lanes) -> None:
        for action in range(self.actions):
            distance = choices - action
            certain = where_greater(distance * distance, 0.0, 0.0, 1.0)
            store(self.probabilities, (step, action, first), certain)

    def sure_actions(self, step: int, first: int) -> Lanes:
        played = last = full_pack(0.0)
        for action in range(self.actions):
            probabilities = load(self.probabilities, (step, action, first))
            played = played + where_greater(probabilities, 0.0, 1.0, 0.0)
            last = where_greater(probabilities, 0.0, action, last)
        return as_integers(where_greater(played, 1.0, UNSURE, last))

    def as_probabilities(self) -> Floats:
        return self.probabilities[:, :, : self.states].transpose(0, 2, 1).copy()

    def set_probabilities(self, probabilities: Floats) -> None:
        """Play these probabilities [H or 1, S, A]."""
        self.probabilities[:, :, : self.states] = probabilities.transpose(0, 2, 1)


def as_stochastic(probabilities: Floats) -> Stochastic:
    """The policy with these probabilities [H, S, A]."""
    policy = Stochastic(*probabilities.shape)
    if not is_measuring():
        policy.set_probabilities(probabilities)
    return policy


class HistoryPolicy(Part):
    """A policy that plays the action `choices` [histories], for the whole history so far."""

    def __init__(self, level_starts: Ints) -> None:
        self.level_starts = level_starts  # of each step's histories [H + 1]
        self.choices = integers(int(level_starts[-1]))

    def support(self, step: int, state: int, history: int) -> tuple[int, int]:
        action = self.choices[self.level_starts[step] + history]
        return action, action + 1

    def probability(self, step: int, state: int, action: int) -> float:
        return 1.0


Policy = Deterministic | Stochastic | HistoryPolicy


@kernel
def draw_action(policy: Policy, step: int, state: int, history: int, stream: Bits) -> int:
    """An action of the policy. It is never one of probability 0, whatever the rounding."""
    first, stop = policy.support(step, state, history)
    if stop - first == 1:
        return first
    picked, point = first, uniform(stream)
    for action in range(first, stop):
        probability = policy.probability(step, state, action)
        picked = action if (probability > 0.0) & (point >= 0.0) else picked
        point -= probability
    return picked
