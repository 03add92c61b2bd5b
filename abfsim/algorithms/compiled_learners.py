"""A learner that a user writes with Numba. It is compiled as a variant's parts are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.variants.whole_learners import InvalidPolicyError, WrittenPolicy, learner_class
from abfsim_kernels.world.world import World

from ..errors import InputError
from ..models.model import policy_probabilities
from .problem import Problem, problem_of
from .users_learners import UsersBlueprint, WrappedCode


@dataclass(frozen=True)
class CompiledLearner(WrappedCode):
    """Run a learner written with `numba.njit`, inside the compiled loop.

    `new_state(problem, rng)` runs in Python, and returns arrays or a NamedTuple of them (which
    may hold `rng`). `plan(state, initial_state, policy)` writes probabilities [H, S, A] into
    `policy`. `observe(state, states, actions, total_reward)` is as in `Learner`.
    `segments` and `known_model` are as for `PythonLearner`.

    Examples
    --------
    >>> def new_state(problem, rng):
    ...     return np.zeros(1)
    >>> def plan(state, initial_state, policy):
    ...     policy[:] = 1 / policy.shape[2]
    >>> def observe(state, states, actions, total_reward):
    ...     state[0] += total_reward
    >>> learner = abfsim.CompiledLearner(new_state, plan, observe)
    >>> abfsim.run(abfsim.make_env("gap"), learner, 10).finished
    True
    """

    new_state: Callable[[Problem, np.random.Generator], Any]
    plan: Callable[..., Any]
    observe: Callable[..., Any]


class _CompiledLearner(UsersBlueprint, of=CompiledLearner):
    """Builds the part that calls a user's compiled functions from inside the loop."""

    def build(self, seed: np.random.SeedSequence) -> WrittenPolicy:
        (new_state, plan, observe), known = self.code(), self.known
        state = new_state(problem_of(known), np.random.default_rng(seed))
        kind = learner_class(plan, observe, self.shows_array)
        learner = kind(known.horizon, known.offered, state)
        learner.forecast.values[0] = np.nan
        return learner

    def play(self, world: World, feedback: Any, learner: Any, *arguments: Any) -> int:
        try:
            return super().play(world, feedback, learner, *arguments)
        except InvalidPolicyError:
            policy_probabilities(learner.written, self.known.horizon, self.known.offered)
            raise InputError(
                "each row of the policy from plan() must sum to 1 within 1e-9"
            ) from None
