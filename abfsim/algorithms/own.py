"""Learners that users write, in Python or with Numba."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Flags, Floats, Ints
from abfsim_kernels.exchange.fixed import FixedPolicy
from abfsim_kernels.exchange.policies import Stochastic
from abfsim_kernels.loop import simulate
from abfsim_kernels.user_loop import InvalidPolicyError, WrittenPolicy, user_loop

from ..errors import InputError
from ..learners.blueprint import Blueprint
from ..learners.feedback import UnscaledTotals
from ..learners.knowledge import Knowledge
from ..learners.settings import Algorithm, Values
from ..models.features import one_hot_features
from ..models.model import policy_probabilities
from .fingerprints import code_fingerprint, code_name, mark_as_run


@dataclass(frozen=True, eq=False)
class Problem:
    """The known side of a model: sizes, features and scales, but no transition or reward.

    Attributes
    ----------
    horizon, states, actions, dim : int
    features : ndarray [S, A, d]
        Scaled so that no norm exceeds 1.
    offered : ndarray [H or 1, S, A]
    reward_range : (float, float)
        Of one step's reward.
    planned_episodes : int or None
    """

    horizon: int
    states: int
    actions: int
    dim: int
    offered: Flags
    reward_range: tuple[float, float]
    planned_episodes: int | None
    _features: Floats | None

    @property
    def features(self) -> Floats:
        if self._features is None:
            return one_hot_features(self.states, self.actions)
        return np.broadcast_to(self._features, self._features.shape)  # which is read-only


def problem_of(known: Knowledge) -> Problem:
    sizes = (known.horizon, known.states, known.actions, known.dim)
    return Problem(*sizes, known.offered, known.scale.range, known.planned_episodes, known.features)


class Learner(Protocol):
    """What `PythonLearner` runs. An optional attribute `value`, V̂(x₁), feeds the diagnostics."""

    def policy(self, initial_state: int) -> ArrayLike:
        """This episode's policy: probabilities [H, S, A], or integer actions [H, S]."""

    def observe(self, states: Ints, actions: Ints, total_reward: float) -> None:
        """Learn from n actions and n + 1 states. The last state is -1 if the episode ended."""


@dataclass(frozen=True, kw_only=True)
class OwnAlgorithm(Algorithm):
    """Its positional fields are the user's classes or functions. The first gives its name."""

    def __post_init__(self) -> None:
        for code in user_code(self):
            if not callable(code):
                raise InputError(f"{type(self).__name__} takes a class or function, not {code!r}")
        super().__post_init__()

    @property
    def name(self) -> str:  # type: ignore[override]
        return code_name(user_code(self)[0])


def user_code(algorithm: Algorithm) -> list[Any]:
    return [getattr(algorithm, field.name) for field in fields(algorithm) if not field.kw_only]


class OwnBlueprint(Blueprint):
    """The learner's state is the user's, so an unfinished seed starts again."""

    feedback = UnscaledTotals
    is_built_in = False

    def code(self) -> list[Any]:
        return user_code(self.algorithm)

    def defaults(self, given: Any) -> Values:
        # A results folder thus refuses to mix runs from before and after an edit.
        return {"source": code_fingerprint(*self.code())}

    def after_running(self) -> None:
        mark_as_run(self.values["source"], *self.code())

    @property
    def learner_bytes(self) -> int:
        return 8 * self.known.horizon * self.known.states * self.known.actions


class Hosted:
    """A Python learner, and the compiled `stand_in` that plays each policy for it."""

    def __init__(self, problem: Problem, members: int = 1) -> None:
        self.problem = problem
        self.policy = Stochastic(problem.horizon, problem.states, problem.actions)
        self.stand_in = FixedPolicy(self.policy, members)
        self.forecast = self.stand_in.forecast

    def set_policy(self, policy: ArrayLike) -> None:
        horizon, offered = self.problem.horizon, self.problem.offered
        self.policy.set_probabilities(policy_probabilities(policy, horizon, offered))


class HostedBlueprint(OwnBlueprint):
    def play(self, world: Any, feedback: Any, learner: Any, *arguments: Any) -> int:
        """Ask Python for a policy, and let the compiled loop play it for one episode."""
        (tally, curve, keeps_policy), episode = arguments, feedback.observation
        for row in range(len(curve)):
            learner.plan(int(world.start[0]))
            simulate(world, feedback, learner.stand_in, tally, curve[row : row + 1], keeps_policy)
            steps = episode.length[0]
            states, actions = episode.states[: steps + 1].copy(), episode.actions[:steps].copy()
            learner.observe(states, actions, float(episode.feedback[0]))
        return len(curve)


def require_methods(instance: Any, *names: str) -> None:
    for name in names:
        if not callable(getattr(instance, name, None)):
            raise InputError(f"{type(instance).__name__} needs a method {name}()")


@dataclass(frozen=True)
class PythonLearner(OwnAlgorithm):
    """Run a learner written in plain Python.

    `factory(problem, rng)`, usually a class, returns a `Learner` for one seed.
    """

    factory: Callable[[Problem, np.random.Generator], Learner]


class HostedLearner(Hosted):
    def __init__(self, problem: Problem, learner: Learner) -> None:
        super().__init__(problem)
        require_methods(learner, "policy", "observe")
        self.learner, self.observe = learner, learner.observe

    def plan(self, start: int) -> None:
        self.set_policy(self.learner.policy(start))
        value = getattr(self.learner, "value", None)
        self.forecast.values[0] = value if isinstance(value, numbers.Real) else np.nan


class _PythonLearner(HostedBlueprint, of=PythonLearner):
    def build(self, seed: np.random.SeedSequence) -> Hosted:
        (factory,), problem = user_code(self.algorithm), problem_of(self.known)
        return HostedLearner(problem, factory(problem, np.random.default_rng(seed)))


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


class _CompiledState:
    def __init__(self, state: Any, problem: Problem) -> None:
        self.state, self.stand_in = state, WrittenPolicy(problem.horizon, problem.offered)
        self.policy, self.forecast = self.stand_in.policy, self.stand_in.forecast
        self.forecast.values[0] = np.nan


class _CompiledLearner(OwnBlueprint, of=CompiledLearner):
    def build(self, seed: np.random.SeedSequence) -> _CompiledState:
        new_state, problem = user_code(self.algorithm)[0], problem_of(self.known)
        return _CompiledState(new_state(problem, np.random.default_rng(seed)), problem)

    def play(self, world: Any, feedback: Any, learner: Any, *arguments: Any) -> int:
        loop = user_loop(*user_code(self.algorithm)[1:])
        try:
            return loop(learner.state, world, feedback, learner.stand_in, *arguments)
        except InvalidPolicyError:
            policy_probabilities(learner.stand_in.written, self.known.horizon, self.known.offered)
            raise InputError(
                "each row of the policy from plan() must sum to 1 within 1e-9"
            ) from None
