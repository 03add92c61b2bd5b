"""The ensemble mechanism, around a weakly optimistic building block that a user writes."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Ints
from abfsim_kernels.exchange.learner import Forecast
from abfsim_kernels.planning import selectors

from .. import checks
from ..learners.defaults import Resolver
from .problem import Problem
from .python_learners import HostedBlueprint, Learner, require_methods
from .users_learners import WrappedCode


class BuildingBlock(Protocol):
    """Maps (data, ζ) to (policy, V̂), optimistically with constant probability.

    For `Hedge` it may also have `epoch_is_over() -> bool`, asked before every episode.

    See `Argmax` for an example.
    """

    def draw(self, rng: np.random.Generator) -> Any:
        """One member's randomness ζ: any object, in which `plan` may keep that member's state."""

    def plan(self, noise: Any, initial_state: int) -> tuple[ArrayLike, float]:
        """That member's policy, and the value it expects."""

    def observe(self, states: Ints, actions: Ints, total_reward: float) -> None:
        """Add an episode to the data that all members share."""


class _BlockEnsemble:
    """A `Learner` like the compiled `EnsembleLearner`, with a block for estimators and backup."""

    def __init__(
        self, block: BuildingBlock, members: int, rng: np.random.Generator, hedge: Any = None
    ) -> None:
        require_methods(block, "draw", "plan", "observe")
        self.block, self.observe, self.rng, self.hedge = block, block.observe, rng, hedge
        self.selector, self.value = hedge or selectors.Argmax(), Forecast(members)
        self.episode, self.summed_values = 0, np.zeros(members)

    def _begins_epoch(self) -> bool:
        is_over = getattr(self.block, "epoch_is_over", lambda: self.episode.bit_count() == 1)
        return self.hedge is None or is_over() or self.episode == 1

    def policy(self, initial_state: int) -> ArrayLike:
        self.episode += 1
        values, policies = self.value.values, []
        if self._begins_epoch():
            self.noises = [self.block.draw(self.rng) for _ in values]
            self.summed_values[:] = 0.0
        for member, noise in enumerate(self.noises):
            policy, value = self.block.plan(noise, initial_state)
            values[member] = checks.number("the value from plan()", value)
            policies.append(np.array(policy))  # the block may reuse its buffer
        self.value.chosen[0] = stepwise.choose(self.selector, values, self.summed_values)
        self.summed_values += values
        return policies[self.value.chosen[0]]


@dataclass(frozen=True)
class _Wrapper(WrappedCode):
    """The settings that `Argmax` and `Hedge` share."""

    block: Callable[[Problem], BuildingBlock]
    _: KW_ONLY
    delta: float = 0.05
    ensemble_size: int | None = None

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__.lower()}({super().name})"


class _WrapperBlueprint(HostedBlueprint, of=_Wrapper):
    """Builds either wrapper, as a learner that lives in Python."""


def _members(wrapper: _Wrapper) -> int:
    return Resolver(wrapper).ensemble_size


@dataclass(frozen=True)
class Argmax(_Wrapper):
    """In every episode, draw m members afresh and play the one that expects most.

    Parameters
    ----------
    block : callable
        `block(problem)` returns a `BuildingBlock` for one seed. It is usually a class.
    delta, ensemble_size
        The failure probability δ, and m, which is ⌈9 ln(1/δ)⌉ by default.
    segments, known_model
        As for `PythonLearner`.

    Examples
    --------
    >>> class Guess:
    ...     def __init__(self, problem):
    ...         self.problem = problem
    ...     def draw(self, rng):
    ...         return rng.normal(size=self.problem.actions)
    ...     def plan(self, noise, initial_state):
    ...         shape = self.problem.horizon, self.problem.states
    ...         return np.full(shape, noise.argmax()), noise.max()
    ...     def observe(self, states, actions, total_reward):
    ...         pass
    >>> abfsim.run(abfsim.make_env("gap"), abfsim.Argmax(Guess), 10).finished
    True
    """

    def new_learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return _BlockEnsemble(self.block(problem), _members(self), rng)


@dataclass(frozen=True)
class Hedge(_Wrapper):
    """Keep m members for an epoch, and play member i with probability ∝ exp(η Σ V̂ⁱ).

    η is `eta_hedge`. Epochs double in length, unless the block has `epoch_is_over`. See `Argmax`
    for the other parameters and an example.
    """

    _: KW_ONLY
    eta_hedge: float = 30.0

    def new_learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        seed: Any = rng.spawn(1)[0].bit_generator.seed_seq
        hedge = selectors.Hedge(_members(self), self.eta_hedge, seed)
        return _BlockEnsemble(self.block(problem), _members(self), rng, hedge)
