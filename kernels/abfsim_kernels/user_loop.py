"""A user's own compiled `plan` and `observe`, called around each episode of the loop."""

import functools
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import is_jitted

from .arrays import Flags, Floats, zeros
from .exchange.fixed import FixedPolicy
from .exchange.policies import Stochastic
from .jit.compiling import kernel
from .loop import simulate
from .tally import Tally
from .world.feedback import Sums
from .world.world import World


class InvalidPolicyError(ValueError):
    """The user's `plan` wrote something that is no policy."""


class WrittenPolicy(FixedPolicy):
    """Plays what the user's `plan` has put into `written`, once it is checked."""

    policy: Stochastic

    def __init__(self, horizon: int, offered: Flags) -> None:
        _, states, actions = offered.shape
        super().__init__(Stochastic(horizon, states, actions))
        self.written = zeros(horizon, states, actions)
        self.offered = offered.copy()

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


@functools.cache
def user_loop(plan: Callable[..., Any], observe: Callable[..., Any]) -> Callable[..., int]:
    """`simulate` with the user's state in front. No disk cache could see an edit to that code."""
    user_plan, user_observe = (own if is_jitted(own) else njit(own) for own in (plan, observe))

    @njit(nogil=True)
    def play(
        state: Any,
        world: World,
        feedback: Sums,
        stand_in: WrittenPolicy,
        tally: Tally,
        curve: Floats,
        keeps_policy: bool,
    ) -> int:
        episode = feedback.observation
        for row in range(len(curve)):
            user_plan(state, world.start[0], stand_in.written)
            simulate(world, feedback, stand_in, tally, curve[row : row + 1], keeps_policy)
            steps = episode.length[0]
            states, actions = episode.states[: steps + 1], episode.actions[:steps]
            user_observe(state, states, actions, episode.feedback[0])
        return len(curve)

    return play
