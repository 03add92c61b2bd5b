"""Learners in plain Python. All their settings have `new_learner`, and one host plays them."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Ints
from abfsim_kernels.exchange.fixed import FixedPolicy
from abfsim_kernels.exchange.learner import Forecast
from abfsim_kernels.exchange.policies import Stochastic
from abfsim_kernels.loop import simulate
from abfsim_kernels.world.world import World

from ..errors import InputError
from ..models.model import policy_probabilities
from .declaring import Declared, written_members
from .problem import Problem, problem_of
from .users_learners import UsersBlueprint, UsersLearner, WrappedCode


class Learner(Protocol):
    """What `PythonLearner` runs. An optional attribute `value`, V̂(x₁), feeds the diagnostics.

    See `PythonLearner` for an example.
    """

    def policy(self, initial_state: int) -> ArrayLike:
        """This episode's policy: probabilities [H, S, A], or integer actions [H, S]."""

    def observe(self, states: Ints, actions: Ints, total_reward: Any) -> None:
        """Learn from n actions and n + 1 states. The last state is -1 if the episode ended.

        `total_reward` is a float or, with `segments`, an array of the sums.
        """


@dataclass(frozen=True, kw_only=True)
class PythonAlgorithm(Declared, UsersLearner):
    """The settings of a `Learner` of your own, so that it can be tuned and stand in studies.

    Subclass it, declare the subclass with `algorithm`, and override `new_learner`. See `algorithm`
    for an example of declaring.
    """

    def new_learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        """The learner of one seed."""
        raise InputError(f"{type(self).__name__} needs a method new_learner(self, problem, rng)")


@dataclass(frozen=True)
class PythonLearner(WrappedCode):
    """Run a learner written in plain Python.

    Parameters
    ----------
    factory : callable
        `factory(problem, rng)` returns a `Learner` for one seed. It is usually a class.
    segments : int or "H"
        With M > 1 or "H", the learner observes an array of M sums in place of the total.
    known_model : bool
        Whether `problem` has the true transitions.

    Examples
    --------
    >>> class FirstAction:
    ...     def __init__(self, problem, rng):
    ...         self.actions = np.zeros((problem.horizon, problem.states), int)
    ...     def policy(self, initial_state):
    ...         return self.actions
    ...     def observe(self, states, actions, total_reward):
    ...         pass
    >>> arms = abfsim.TabularMDP([[[1.0], [1.0]]], [[0.25, 0.75]], horizon=1)
    >>> float(abfsim.run(arms, abfsim.PythonLearner(FirstAction), 10).regret[0, -1])
    5.0
    """

    factory: Callable[[Problem, np.random.Generator], Learner]

    def new_learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return self.factory(problem, rng)


def require_methods(instance: object, *names: str) -> None:
    for name in names:
        if not callable(getattr(instance, name, None)):
            raise InputError(f"{type(instance).__name__} needs a method {name}()")


class _Host:
    """A Python learner, and the compiled `stand_in` that plays each policy for it."""

    def __init__(self, problem: Problem, learner: Learner, members: int) -> None:
        require_methods(learner, "policy", "observe")
        self.problem, self.learner = problem, learner
        self.policy = Stochastic(problem.horizon, problem.states, problem.actions)
        self.stand_in = FixedPolicy(self.policy, members)
        self.forecast = self.stand_in.forecast

    def plan(self, start: int) -> None:
        policy, horizon = self.learner.policy(start), self.problem.horizon
        self.policy.set_probabilities(policy_probabilities(policy, horizon, self.problem.offered))
        value, forecast = getattr(self.learner, "value", None), self.forecast
        if isinstance(value, Forecast):  # that of an ensemble around a building block
            forecast.values[:], forecast.chosen[:] = value.values, value.chosen
        else:
            forecast.values[:] = value if isinstance(value, numbers.Real) else np.nan


class HostedBlueprint(UsersBlueprint, of=PythonLearner):
    """Builds a learner that lives in Python, and plays it through the compiled loop."""

    algorithm: Any

    def build(self, seed: np.random.SeedSequence) -> _Host:
        problem = problem_of(self.known)
        learner = self.algorithm.new_learner(problem, np.random.default_rng(seed))
        return _Host(problem, learner, self.parameters.ensemble_size)

    def play(self, world: World, feedback: Any, learner: Any, *arguments: Any) -> int:
        """Ask Python for a policy, and let the compiled loop play it for one episode."""
        (tally, curve, keeps_policy), episode = arguments, feedback.observation
        if not len(curve):  # which asks for the loop to be compiled
            simulate(world, feedback, learner.stand_in, tally, curve, keeps_policy)
        shows_array = self.shows_array
        for row in range(len(curve)):
            learner.plan(int(world.start[0]))
            simulate(world, feedback, learner.stand_in, tally, curve[row : row + 1], keeps_policy)
            if not feedback.has_arrived():
                continue
            steps = episode.length[0]
            states, actions = episode.states[: steps + 1].copy(), episode.actions[:steps].copy()
            sums = episode.feedback.copy() if shows_array else float(episode.feedback[0])
            learner.learner.observe(states, actions, sums)
        return len(curve)


class _PythonAlgorithm(HostedBlueprint, of=PythonAlgorithm):
    """The same for a declared learner, whose code is that of its settings' class."""

    def code(self) -> list[Any]:
        return written_members(self.algorithm)
