"""A user's compiled `plan` and `observe` as a part that the loop takes for a learner."""

import functools
from collections.abc import Callable
from types import FunctionType

from ..arrays import Flags, Floats, zeros
from ..exchange.episode import Episode
from ..exchange.fixed import FixedPolicy
from ..exchange.policies import Stochastic
from ..jit.boxes import Box
from ..jit.compiling import allocating, as_compiled, kernel


class InvalidPolicyError(ValueError):
    """The user's `plan` wrote something that is no policy."""


class WrittenPolicy(FixedPolicy):
    """Plays what the user's `plan` has put into `written`, once it is checked."""

    policy: Stochastic

    def __init__(self, horizon: int, offered: Flags, state: object) -> None:
        _, states, actions = offered.shape
        super().__init__(Stochastic(horizon, states, actions))
        self.written = zeros(horizon, states, actions)
        self.offered, self.state = offered.copy(), Box(state)

    def write_policy(self, steps: range, states: range) -> None:
        for step in steps:
            offered = self.offered[min(step, len(self.offered) - 1)]
            for state in states:
                _check_row(self.written[step, state], offered[state])
                for action in range(self.policy.actions):
                    probability = self.written[step, state, action]
                    self.policy.probabilities[step, action, state] = probability


@kernel
def _check_row(probabilities: Floats, offered: Flags) -> None:
    mass = 0.0
    for action in range(len(probabilities)):
        if probabilities[action] < 0.0 or (probabilities[action] > 0.0 and not offered[action]):
            raise InvalidPolicyError
        mass += probabilities[action]
    if not abs(mass - 1.0) < 1e-9:
        raise InvalidPolicyError


def learner_class(
    plan: FunctionType, observe: FunctionType, shows_array: bool
) -> type[WrittenPolicy]:
    return _learner_class(as_compiled(plan), as_compiled(observe), shows_array)


@functools.cache
def _learner_class(
    users_plan: Callable[..., None], users_observe: Callable[..., None], shows_array: bool
) -> type[WrittenPolicy]:
    """A part's class that closes over the user's two compiled functions."""

    class LearnerAdapter(WrittenPolicy):
        """Calls the user's two functions, and shows `observe` the total as a number."""

        @allocating
        def plan(self, start: int) -> None:
            users_plan(self.state.value(), start, self.written)

        @allocating
        def observe(self, episode: Episode) -> None:
            steps = episode.length[0]
            states, actions = episode.states[: steps + 1], episode.actions[:steps]
            users_observe(self.state.value(), states, actions, episode.feedback[0])

    class SegmentsAdapter(LearnerAdapter):
        """The same, but shows it an array of the segments' sums."""

        @allocating
        def observe(self, episode: Episode) -> None:
            steps = episode.length[0]
            states, actions = episode.states[: steps + 1], episode.actions[:steps]
            users_observe(self.state.value(), states, actions, episode.feedback)

    return SegmentsAdapter if shows_array else LearnerAdapter
