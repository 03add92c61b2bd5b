"""A user's own compiled `plan` and `observe`, as a learner of the episode loop."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import njit
from numba.extending import is_jitted

from .arrays import Flags, Floats
from .compiling import kernel, part
from .ensemble import Forecast
from .episode import Episode
from .loop import simulate
from .policies import Stochastic


class InvalidPolicyError(ValueError):
    """The user's `plan` wrote something that is no policy."""


@functools.cache
def uncached_loop() -> Any:
    """The disk cache cannot know when a user's code has changed. That code may also allocate."""
    return njit(nogil=True)(simulate.py_func)  # type: ignore[attr-defined]


def _with_runtime(function: Callable[..., Any]) -> Any:
    """Numba passes "no allocation" on to callees, unless one in between says otherwise."""
    compiled: Any = function if is_jitted(function) else njit(function)
    return njit(_nrt=True)(lambda *arguments: compiled(*arguments))  # type: ignore[call-overload]


@functools.cache
def learner_class(plan: Callable[..., Any], observe: Callable[..., Any]) -> Any:
    user_plan, user_observe = _with_runtime(plan), _with_runtime(observe)

    @part
    class UserLearner(NamedTuple):
        state: Any
        policy: Stochastic
        forecast: Forecast
        written: Floats  # the policy as the user writes it [H, S, A]
        offered: Flags

        def plan(self, start: int) -> None:
            user_plan(self.state, start, self.written)

        def write_policy(self, steps: range, states: range) -> None:
            for step in steps:
                offered = self.offered[min(step, len(self.offered) - 1)]
                for state in states:
                    _check_row(self.written[step, state], offered[state])
                    for action in range(offered.shape[1]):
                        probability = self.written[step, state, action]
                        self.policy.probabilities[step, action, state] = probability

        def observe(self, episode: Episode) -> None:
            steps = episode.length[0]
            states, actions = episode.states[: steps + 1], episode.actions[:steps]
            user_observe(self.state, states, actions, episode.feedback[0])

    return UserLearner


@kernel
def _check_row(probabilities: Floats, offered: Flags) -> None:
    mass = 0.0
    for action in range(len(probabilities)):
        if probabilities[action] < 0.0 or (probabilities[action] > 0.0 and not offered[action]):
            raise InvalidPolicyError
        mass += probabilities[action]
    if not abs(mass - 1.0) < 1e-9:
        raise InvalidPolicyError
