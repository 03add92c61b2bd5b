"""The ensemble mechanism, around a weakly optimistic building block that a user writes."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Ints
from abfsim_kernels.planning import selectors

from .. import checks
from ..learners import presets
from ..learners.settings import Values
from .own import (
    Hosted,
    HostedBlueprint,
    OwnAlgorithm,
    Problem,
    problem_of,
    require_methods,
    user_code,
)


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


class _HostedEnsemble(Hosted):
    """As the compiled `EnsembleLearner`, with the block in place of estimators and backup."""

    def __init__(
        self, blueprint: "_Argmax", block: BuildingBlock, seed: np.random.SeedSequence
    ) -> None:
        super().__init__(problem_of(blueprint.known), blueprint.parameters.ensemble_size)
        require_methods(block, "draw", "plan", "observe")
        self.block, self.observe, self.rng = block, block.observe, np.random.default_rng(seed)
        self.selector, self.begins_epoch = blueprint.new_selector(seed), blueprint.begins_epoch
        self.episode, self.summed_values = 0, np.zeros(self.forecast.members)

    def plan(self, start: int) -> None:
        self.episode += 1
        values, policies = self.forecast.values, []
        if self.begins_epoch(self.block, self.episode) or self.episode == 1:
            self.noises = [self.block.draw(self.rng) for _ in values]
            self.summed_values[:] = 0.0
        for member, noise in enumerate(self.noises):
            policy, value = self.block.plan(noise, start)
            values[member] = checks.number("the value from plan()", value)
            policies.append(np.array(policy))  # the block may reuse its buffer
        self.forecast.chosen[0] = stepwise.choose(self.selector, values, self.summed_values)
        self.set_policy(policies[self.forecast.chosen[0]])
        self.summed_values += values


@dataclass(frozen=True)
class _Wrapper(OwnAlgorithm):
    block: Callable[[Problem], BuildingBlock]
    _: KW_ONLY
    delta: float = 0.05
    ensemble_size: int | None = None

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__.lower()}({super().name})"


@dataclass(frozen=True)
class Argmax(_Wrapper):
    """In every episode, draw m members afresh and play the one that expects most.

    `block(problem)`, usually a class, returns a `BuildingBlock` for one seed.
    """


class _Argmax(HostedBlueprint, of=Argmax):
    def defaults(self, given: _Wrapper) -> Values:
        return super().defaults(given) | {"ensemble_size": presets.ensemble_size(given.delta)}

    def new_selector(self, seed: np.random.SeedSequence) -> Any:
        return selectors.Argmax()

    def begins_epoch(self, block: Any, episode: int) -> bool:
        return True

    def build(self, seed: np.random.SeedSequence) -> Hosted:
        (new_block,) = user_code(self.algorithm)
        return _HostedEnsemble(self, new_block(problem_of(self.known)), seed)


@dataclass(frozen=True)
class Hedge(_Wrapper):
    """Keep m members for an epoch, and play member i with probability ∝ exp(η Σ V̂ⁱ).

    `block` is as for `Argmax`. Epochs double in length unless the block has `epoch_is_over`.
    """

    _: KW_ONLY
    eta_hedge: float = 30.0


class _Hedge(_Argmax, of=Hedge):
    def new_selector(self, seed: np.random.SeedSequence) -> Any:
        own = self.parameters
        return selectors.Hedge(own.ensemble_size, own.eta_hedge, seed.spawn(1)[0])

    def begins_epoch(self, block: Any, episode: int) -> bool:
        return getattr(block, "epoch_is_over", lambda: episode.bit_count() == 1)()
