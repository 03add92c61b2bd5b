"""An algorithm resolved on a problem, from which its learners are built."""

import abc
import dataclasses
import functools
from typing import Any, ClassVar

import numpy as np

from abfsim_kernels.arrays import measure_bytes
from abfsim_kernels.loop import simulate
from abfsim_kernels.world.world import World

from .. import checks, memory
from ..errors import InputError, NotApplicableError
from ..models.model import Model
from .assembly import Assembly
from .defaults import resolve
from .feedback import Feedback, Totals
from .holding import held
from .knowledge import FlowShape, Knowledge
from .parameters import PARAMETERS, Parameters
from .settings import Algorithm, Values

_blueprints: dict[type, type["Blueprint"]] = {}


class Blueprint(abc.ABC):
    """Builds an algorithm's learners. Each has one subclass: `class _X(Blueprint, of=X)`.

    `build` reads `known` and `parameters` alone, so the values that are stored are the ones used.
    """

    feedback: ClassVar[type[Feedback]] = Totals
    uses_features: ClassVar[bool] = True  # or counts states, whatever their features
    is_built_in: ClassVar[bool] = True  # a user's learner sees every state, and has no checkpoint
    is_variant: ClassVar[bool] = False  # RE-LSVI or REPO with parts of a user's
    improves_policy: ClassVar[bool] = False  # by small steps, in place of value iteration
    tuned: ClassVar[tuple[str, ...]] = ()  # what `tune` searches; the first drives exploration

    def __init_subclass__(cls, of: type[Algorithm] | None = None) -> None:
        if of is not None:
            _blueprints[of] = cls

    def __init__(self, algorithm: Algorithm, known: Knowledge) -> None:
        checks.require_compiler()
        self.algorithm, self.known = algorithm, known
        self.values = resolve(algorithm, known) | self.fixed_values()  # as results store them
        self.parameters = Parameters(**{n: v for n, v in self.values.items() if n in PARAMETERS})
        if self.parameters.warmup and self.parameters.centred_rewards:
            raise InputError(
                f"{algorithm}: a learner with centred rewards has no warmup, since a state left "
                "unknown is worth 0, which must be the least. Give centred_rewards=false"
            )
        if self.parameters.sees_outcomes and known.features is not None:
            raise NotApplicableError(
                f"{algorithm}: reward_features={self.parameters.reward_features} counts "
                "transitions, so it needs one-hot features: a table, and no linear model"
            )
        if self.parameters.segments > known.horizon:
            raise NotApplicableError(
                f"{algorithm}: segments cannot exceed the horizon, {known.horizon}"
            )

    def fixed_values(self) -> Values:
        """What else identifies its runs, beside the parameters of its settings."""
        return {}

    def take_flows(self, shape: FlowShape) -> None:
        """Give its learners room for long blocks that come as flows."""
        self.known = dataclasses.replace(self.known, flows=shape)

    @abc.abstractmethod
    def build(self, seed: np.random.SeedSequence) -> Any:
        """The learner, before its first episode."""

    def assembly(self, seed: np.random.SeedSequence) -> Assembly:
        return Assembly(self.known, self.parameters, seed)

    def new_learner(self, seed: np.random.SeedSequence) -> Any:
        """What `build` returns, holding its plans if it is to."""
        learner = self.build(seed)
        if not self.parameters.hold:
            return learner
        return held(learner, self.parameters, self.improves_policy, self.known.flows)

    def steady_gap(self, model: Model) -> float | None:
        """The regret of every episode, if that is known without playing any."""
        return None

    def play(self, world: World, feedback: Any, learner: Any, *arguments: Any) -> int:
        """Play some turns, as the kernel `simulate` does."""
        return simulate(world, feedback, learner, *arguments)

    def require_valid_code(self) -> None:  # noqa: B027
        """Refuse a user's code that cannot run. Called once the learner is known to fit."""

    def after_running(self) -> None:  # noqa: B027
        """Called once all its runs have stopped."""

    @functools.cached_property
    def learner_bytes(self) -> int:
        return measure_bytes(lambda: self.new_learner(np.random.SeedSequence(0)))

    def require_memory(self, copies: int = 1) -> None:
        """Refuse a learner that cannot fit."""
        size = self.learner_bytes

        def remedy() -> str:
            tied: Any = {"tied": True} if self.values.get("tied") is False else {}
            smaller = type(self)(dataclasses.replace(self.algorithm, **tied), self.known)
            if smaller.learner_bytes >= size / 2:
                return "Use fewer features, steps or members."
            needed = memory.size_text(copies * smaller.learner_bytes)
            return f"If the model is the same at every step, tied=true needs about {needed}."

        what = f"{self.algorithm} with d={self.known.dim:,}, H={self.known.horizon}"
        memory.require(copies * size, what, remedy)


def blueprint_class(algorithm: Algorithm) -> type[Blueprint]:
    return next(_blueprints[kind] for kind in type(algorithm).__mro__ if kind in _blueprints)
