"""The ensemble mechanism, around a weakly optimistic building block that a user writes."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Ints
from abfsim_kernels.ensemble import new_forecast
from abfsim_kernels.stepwise import choose_best, choose_by_hedge
from abfsim_kernels.streams import new_stream

from .. import checks
from ..problem import Problem
from . import presets
from .base import Parameters
from .fingerprints import code_name
from .own import Hosted, OwnAlgorithm, host_episodes, require_methods


class BuildingBlock(Protocol):
    """Maps (data, ζ) to (policy, V̂), optimistically with constant probability.

    For `Hedge` it may also have `epoch_is_over() -> bool`, asked before every episode.
    """

    def draw(self, rng: np.random.Generator) -> Any:
        """One member's randomness ζ: any object, in which `plan` may keep that member's state."""

    def plan(self, noise: Any, initial_state: int) -> tuple[ArrayLike, float]:
        """That member's policy, and the value it expects."""

    def observe(self, states: Ints, actions: Ints, total_reward: float) -> None:
        """Add an episode to the data that all members share."""


class _ArgmaxLearner:
    def __init__(self, block: BuildingBlock, members: int, seed: np.random.SeedSequence) -> None:
        require_methods(block, "draw", "plan", "observe")
        self._block, self._rng = block, np.random.default_rng(seed)
        self.forecast = new_forecast(members)
        self._values = self.forecast.values

    def policy(self, initial_state: int) -> ArrayLike:
        policies = []
        for member, noise in enumerate(self._noises()):
            policy, value = self._block.plan(noise, initial_state)
            self._values[member] = checks.number("the value from plan()", value)
            policies.append(np.array(policy))  # the block may reuse its buffer
        self.forecast.chosen[0] = chosen = self._choose()
        return policies[chosen]

    def observe(self, states: Ints, actions: Ints, total_reward: float) -> None:
        self._block.observe(states, actions, total_reward)

    def _noises(self) -> list[Any]:
        return [self._block.draw(self._rng) for _ in self._values]

    def _choose(self) -> int:
        return choose_best(self._values)


class _HedgeLearner(_ArgmaxLearner):
    def __init__(
        self, block: BuildingBlock, members: int, seed: np.random.SeedSequence, eta: float
    ) -> None:
        super().__init__(block, members, seed)
        self._eta, self._stream = eta, new_stream(seed.spawn(1)[0])
        self._episode = 0
        self._epoch_noises: list[Any] = []
        self._summed_values, self._cumulative = np.zeros(members), np.zeros(members)

    def _noises(self) -> list[Any]:
        self._episode += 1
        is_over = getattr(self._block, "epoch_is_over", lambda: self._episode.bit_count() == 1)
        if is_over() or self._episode == 1:
            self._epoch_noises = super()._noises()
            self._summed_values[:] = 0.0
        return self._epoch_noises

    def _choose(self) -> int:
        chosen = choose_by_hedge(self._summed_values, self._eta, self._stream, self._cumulative)
        self._summed_values += self._values
        return chosen


@dataclass(frozen=True)
class _Wrapper(OwnAlgorithm):
    block: Callable[[Problem], BuildingBlock]
    _: KW_ONLY
    delta: float = 0.05
    ensemble_size: int | None = None

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__.lower()}({code_name(self.block)})"

    def _code(self) -> tuple[Any, ...]:
        return (self.block,)

    def _defaults(self, problem: Problem) -> Parameters:
        return super()._defaults(problem) | {"ensemble_size": presets.ensemble_size(self.delta)}

    def _loop(self) -> Any:
        return host_episodes


@dataclass(frozen=True)
class Argmax(_Wrapper):
    """In every episode, draw m members afresh and play the one that expects most.

    `block(problem)`, usually a class, returns a `BuildingBlock` for one seed.
    """

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        members = parameters["ensemble_size"]
        learner = _ArgmaxLearner(self.block(problem), members, seed)
        return Hosted.new(learner, problem, learner.forecast)


@dataclass(frozen=True)
class Hedge(_Wrapper):
    """Keep m members for an epoch, and play member i with probability ∝ exp(η Σ V̂ⁱ).

    `block` is as for `Argmax`. Epochs double in length unless the block has `epoch_is_over`.
    """

    _: KW_ONLY
    eta_hedge: float = 30.0

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        members = parameters["ensemble_size"]
        learner = _HedgeLearner(self.block(problem), members, seed, self.eta_hedge)
        return Hosted.new(learner, problem, learner.forecast)
