"""Learners that users write, in Python or with Numba."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.ensemble import Forecast, new_forecast
from abfsim_kernels.fixed import FixedPolicy
from abfsim_kernels.loop import simulate
from abfsim_kernels.policies import Stochastic, new_stochastic
from abfsim_kernels.user import InvalidPolicyError, learner_class, uncached_loop

from ..errors import InputError
from ..models.mdp import policy_probabilities
from ..problem import Problem
from .base import Algorithm, Parameters
from .fingerprints import code_fingerprint, code_name


class Learner(Protocol):
    """What `PythonLearner` runs. An optional attribute `value`, V̂(x₁), feeds the diagnostics."""

    def policy(self, initial_state: int) -> ArrayLike:
        """This episode's policy: probabilities [H, S, A], or integer actions [H, S]."""

    def observe(self, states: Ints, actions: Ints, total_reward: float) -> None:
        """Learn from n actions and n + 1 states. The last state is -1 if the episode ended."""


@dataclass(frozen=True, kw_only=True)
class OwnAlgorithm(Algorithm):
    """Its state is the user's, so it is not checkpointed: an unfinished seed starts again."""

    _feedback = "own"

    def _code(self) -> tuple[Any, ...]:
        """The user's classes or functions; the first gives the default name."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        for code in self._code():
            if not callable(code):
                raise InputError(f"{type(self).__name__} takes a class or function, not {code!r}")
        super().__post_init__()

    def _defaults(self, problem: Problem) -> Parameters:
        # A results folder thus refuses to mix runs from before and after an edit.
        return {"source": code_fingerprint(*self._code())}


@dataclass
class Hosted:
    """A Python learner, with the policy and forecast that the loop reads."""

    learner: Learner
    problem: Problem
    policy: Stochastic
    forecast: Forecast
    reads_value: bool

    @classmethod
    def new(cls, learner: Learner, problem: Problem, forecast: Forecast | None = None) -> "Hosted":
        """A learner that keeps a `forecast` of its own has no `value` to be read."""
        require_methods(learner, "policy", "observe")
        policy = new_stochastic(problem.horizon, problem.states, problem.actions)
        return cls(learner, problem, policy, forecast or new_forecast(), forecast is None)

    def plan(self, start: int) -> None:
        problem, learner = self.problem, self.learner
        policy = policy_probabilities(learner.policy(start), problem.horizon, problem.offered)
        self.policy.probabilities[:, :, : problem.states] = policy.transpose(0, 2, 1)
        if self.reads_value:
            value = getattr(learner, "value", None)
            self.forecast.values[0] = value if isinstance(value, numbers.Real) else np.nan


def require_methods(instance: Any, *names: str) -> None:
    for name in names:
        if not callable(getattr(instance, name, None)):
            raise InputError(f"{type(instance).__name__} needs a method {name}()")


def host_episodes(
    world: Any, feedback: Any, hosted: Hosted, tally: Any, curve: Floats, keeps_policy: bool
) -> None:
    """Ask Python for a policy, and let the compiled loop play it for one episode."""
    stand_in, episode = FixedPolicy(hosted.policy, hosted.forecast), feedback.observation
    for row in range(len(curve)):
        hosted.plan(int(world.start[0]))
        simulate(world, feedback, stand_in, tally, curve[row : row + 1], keeps_policy)
        steps = episode.length[0]
        states, actions = episode.states[: steps + 1].copy(), episode.actions[:steps].copy()
        hosted.learner.observe(states, actions, float(episode.feedback[0]))


@dataclass(frozen=True)
class PythonLearner(OwnAlgorithm):
    """Run a learner written in plain Python.

    `factory(problem, rng)`, usually a class, returns a `Learner` for one seed.
    """

    factory: Callable[[Problem, np.random.Generator], Learner]

    @property
    def name(self) -> str:  # type: ignore[override]
        return code_name(self.factory)

    def _code(self) -> tuple[Any, ...]:
        return (self.factory,)

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        return Hosted.new(self.factory(problem, np.random.default_rng(seed)), problem)

    def _loop(self) -> Any:
        return host_episodes


@dataclass(frozen=True)
class CompiledLearner(OwnAlgorithm):
    """Run a learner written with `numba.njit`, inside the compiled loop.

    `new_state(problem, rng)` runs in Python, and returns arrays or a NamedTuple of them (which
    may hold `rng`). `plan(state, initial_state, policy)` writes probabilities [H, S, A] into
    `policy`. `observe(state, states, actions, total_reward)` is as in `Learner`.
    """

    new_state: Callable[[Problem, np.random.Generator], Any]
    plan: Callable[..., Any]
    observe: Callable[..., Any]

    @property
    def name(self) -> str:  # type: ignore[override]
        return code_name(self.new_state)

    def _code(self) -> tuple[Any, ...]:
        return self.new_state, self.plan, self.observe

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        shape = (problem.horizon, problem.states, problem.actions)
        forecast = new_forecast()
        forecast.values[0] = np.nan
        return learner_class(self.plan, self.observe)(
            self.new_state(problem, np.random.default_rng(seed)),
            new_stochastic(*shape),
            forecast,
            np.zeros(shape),
            problem.offered.copy(),
        )

    def _loop(self) -> Any:
        return _play_compiled


def _play_compiled(world: Any, feedback: Any, learner: Any, *arguments: Any) -> None:
    try:
        uncached_loop()(world, feedback, learner, *arguments)
    except InvalidPolicyError:
        policy_probabilities(learner.written, len(learner.written), learner.offered)
        raise InputError("each row of the policy from plan() must sum to 1 within 1e-9") from None
