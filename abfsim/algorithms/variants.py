"""RE-LSVI and REPO with some of their parts replaced by a user's."""

import copy
import dataclasses
import functools
import inspect
from typing import Any

import numpy as np

from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.jit.trial import CompilingError, result_type, type_of
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.skipping.softmax_sweep import SoftmaxSweep
from abfsim_kernels.variants import adapters
from abfsim_kernels.variants.contracted_skipping import ContractedSoftmaxSweep
from abfsim_kernels.variants.contraction import (
    ContractedBackup,
    ContractedFeatures,
    ContractedLinearFeatures,
    ContractedSweep,
)
from abfsim_kernels.variants.kinds import Bonus, Contraction, Epoch, EpochRule, Noise, Selector
from abfsim_kernels.variants.perturbation import PartError, Perturbation
from abfsim_kernels.variants.random_numbers import Random

from ..errors import InputError, NotApplicableError
from ..learners import assembly, sweeps
from ..learners.blueprint import Blueprint
from ..learners.knowledge import Knowledge
from ..learners.settings import Values, values_of
from .compile_errors import explained
from .declaring import Declared, written_members
from .fingerprints import code_fingerprint
from .own import Problem, problem_of
from .relsvi import RELSVI, RELSVIBlueprint
from .repo import REPO, REPOBlueprint

# For each kind of part: the variant's method that makes it, its own method, and what that returns.
_KINDS: dict[Any, tuple[str, str, tuple[type, ...]]] = {
    Noise: ("new_noise", "draw", ()),
    Bonus: ("new_bonus", "of", (float, int)),
    Contraction: ("new_contraction", "of", (float, int)),
    Selector: ("new_selector", "choose", (int,)),
    EpochRule: ("new_epoch_rule", "is_over", (bool,)),
}
_noises_that_compile: set[Any] = set()  # trying one builds a whole learner


class _Variant(Declared):
    def new_noise(self, problem: Problem) -> Noise:
        return NotImplemented

    def new_selector(self, problem: Problem) -> Selector:
        return NotImplemented

    def new_epoch_rule(self, problem: Problem) -> EpochRule:
        return NotImplemented


@dataclasses.dataclass(frozen=True, kw_only=True)
class VariantOfRELSVI(_Variant, RELSVI):
    """Has RE-LSVI's parameters. Override the `new_…` method of each part that is to be yours.

    In those methods no parameter is None: each has its value for the problem.
    """

    def new_bonus(self, problem: Problem) -> Bonus:
        return NotImplemented


@dataclasses.dataclass(frozen=True, kw_only=True)
class VariantOfREPO(_Variant, REPO):
    """As `VariantOfRELSVI`, for REPO."""

    def new_contraction(self, problem: Problem) -> Contraction:
        return NotImplemented


class _VariantBlueprint(Blueprint):
    has_own_parts = True

    def __init__(self, algorithm: Any, known: Knowledge) -> None:
        if algorithm.preset == "auto" or algorithm.reward_features != "pair":
            raise InputError(
                f"{algorithm}: preset=auto and reward_features bring parts of their own, so a "
                "variant cannot take them"
            )
        super().__init__(algorithm, known)

    def defaults(self, given: Any) -> Values:
        return super().defaults(given) | {"source": code_fingerprint(*written_members(given))}

    @functools.cached_property
    def _resolved(self) -> Any:
        values = {name: self.values[name] for name in values_of(self.algorithm)}
        return dataclasses.replace(self.algorithm, **values)

    def own_part(self, kind: Any) -> Any:
        """The user's part of this kind for one run, or None."""
        maker = _KINDS[kind][0]
        if not hasattr(self.algorithm, maker):
            return None
        part = getattr(self._resolved, maker)(problem_of(self.known))
        if part is NotImplemented:
            return None
        if not isinstance(part, kind):
            raise InputError(
                f"{type(self.algorithm).__name__}.{maker} must return a parts.{kind.__name__}, "
                f"not {part!r}"
            )
        return copy.deepcopy(part)  # runs must not share its arrays

    def recomposed(
        self, base: EnsembleLearner, seed: np.random.SeedSequence, **changes: Any
    ) -> EnsembleLearner:
        """The built-in learner's parts, but for `changes` and the kinds that both variants have."""
        estimators = base.rewards, base.dynamics, base.ensemble
        kept = ("noise", "backup", "selector", "schedule", "sweep", "ended_reward")
        parts, compose = {name: getattr(base, name) for name in kept} | changes, EnsembleLearner
        noise_random, selector_random = map(Random, seed.spawn(2))
        if noise := self.own_part(Noise):
            parts["noise"] = adapters.NoiseAdapter(noise, Perturbation(*estimators, noise_random))
        if selector := self.own_part(Selector):
            parts["selector"] = adapters.SelectorAdapter(selector, selector_random)
        if rule := self.own_part(EpochRule):
            parts["schedule"] = adapters.OwnSchedule(rule, base.dynamics)
            compose = adapters.AgeingLearner
        return compose(*estimators, **parts, watches_clip=base.forecast.watches_clip)

    def require_valid_code(self) -> None:
        seed, values = np.random.SeedSequence(0), np.zeros(1)
        arguments: dict[Any, list[Any]] = {
            Bonus: [0, 0.0],
            Contraction: [0, 0.0],
            Selector: [values, values, Random(seed)],
            EpochRule: [Epoch(0, 0, 0, 0.0, 0.0)],
        }
        for kind in _KINDS:
            part = self.own_part(kind)
            if part and kind is not Noise:
                _require_compiles(part, kind, arguments[kind])
            elif part and (own_type := type_of(part)) not in _noises_that_compile:
                _require_compiles(part, kind, [self._perturbation(seed)])
                _noises_that_compile.add(own_type)

    def _perturbation(self, seed: np.random.SeedSequence) -> Perturbation:
        learner = self.build(seed)
        return getattr(learner, "learner", learner).noise.zeta  # within any warm-up

    def play(self, *arguments: Any) -> int:
        try:
            return super().play(*arguments)
        except PartError as error:
            raise InputError(f"{self.algorithm}: {error}") from None
        except IndexError:  # only the user's code has bounds checks
            raise InputError(
                f"{self.algorithm}: one of its parts indexes past an array's end"
            ) from None


def _require_compiles(part: Any, kind: Any, arguments: list[Any]) -> None:
    _, name, results = _KINDS[kind]
    method, model = getattr(type(part), name), getattr(kind, name)
    place, names = f"{type(part).__name__}.{name}", inspect.signature(model).parameters
    if method is model or len(inspect.signature(method).parameters) != len(names):
        raise InputError(f"{type(part).__name__} needs a method {name}({', '.join(names)})")
    try:
        result = result_type(part, name, *arguments)
    except CompilingError as error:
        reason = explained(str(error), type(part), name)
        raise InputError(f"{place} cannot be compiled: {reason}") from None
    if results and result not in results:
        raise InputError(f"{place} must return one {results[0].__name__} on every path")


class _RELSVIVariant(_VariantBlueprint, RELSVIBlueprint, of=VariantOfRELSVI):
    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        if not (bonus := self.own_part(Bonus)):
            return self.recomposed(super().build(seed), seed)
        own = dataclasses.replace(self.parameters, beta_p=1.0)  # so that widths are kept up
        unskipped = dataclasses.replace(self.known, run_length=0)
        base, adapter = (
            assembly.ridge_value_iteration(unskipped, own, seed),
            adapters.BonusAdapter(bonus),
        )
        known = self.known if bonus.is_rising else unskipped
        backup = adapters.AdaptedBonusBackup(base.dynamics, adapter, base.backup.clip)
        sweep = sweeps.greedy_sweep(known, own, base.dynamics, base.ensemble, adapter)
        return self.recomposed(base, seed, backup=backup, sweep=sweep)

    def require_valid_code(self) -> None:
        super().require_valid_code()
        if (bonus := self.own_part(Bonus)) and bonus.is_rising:
            widths = np.append(0.0, np.geomspace(1e-6, 1, 40)) / np.sqrt(self.parameters.ridge_p)
            for step in range(self.known.horizon):
                if (np.diff([0.0, *(bonus.of(step, width) for width in widths)]) < 0).any():
                    raise InputError(
                        f"{type(bonus).__name__} has is_rising, but at step {step} it is negative "
                        "or falls as the width rises"
                    )


class _REPOVariant(_VariantBlueprint, REPOBlueprint, of=VariantOfREPO):
    def after_warm_up(self, known: Knowledge, seed: np.random.SeedSequence) -> EnsembleLearner:
        if not (own := self.own_part(Contraction)):
            return self.recomposed(super().after_warm_up(known, seed), seed)
        base = super().after_warm_up(known, seed)
        is_linear = isinstance(base.dynamics, LinearDynamics)
        kind: Any = ContractedLinearFeatures if is_linear else ContractedFeatures
        features = kind(base.dynamics, own, known.scale.limits(0.0, 1.0)[1])
        backup = ContractedBackup(features, base.ensemble, self.parameters.eta_policy)
        skips = isinstance(base.sweep, SoftmaxSweep) and base.sweep.listed.folds
        sweep = ContractedSoftmaxSweep(features, base.ensemble) if skips else ContractedSweep()
        return self.recomposed(base, seed, backup=backup, sweep=sweep)

    def require_valid_code(self) -> None:
        if self.own_part(Contraction):
            self._require_room_for_contraction()
        super().require_valid_code()

    def _require_room_for_contraction(self) -> None:
        if self.parameters.warmup:
            raise InputError(f"{self.algorithm}: a contraction replaces the warmup; leave that out")
        if self.known.capacity is not None:
            raise NotApplicableError(
                f"{self.algorithm}: a contraction needs every state stored, so it takes no "
                "evaluate below 1, and its agents need an array of at most 1,000 states"
            )
