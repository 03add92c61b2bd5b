"""RE-LSVI and REPO with some of their parts replaced by a user's."""

import copy
import dataclasses
import functools
import inspect
from typing import Any

import numpy as np

from abfsim_kernels.jit.parts import Part
from abfsim_kernels.jit.trial import CompilingError, result_type, type_of
from abfsim_kernels.planning.schedules import Epoch
from abfsim_kernels.variants.kinds import Bonus, Contraction, EpochRule, Noise, Selector
from abfsim_kernels.variants.perturbation import PartError
from abfsim_kernels.variants.random_numbers import Random

from ..errors import InputError, NotApplicableError
from ..learners.assembly import Assembly
from ..learners.betas import beta_rules
from ..learners.blueprint import Blueprint
from ..learners.knowledge import Knowledge
from ..learners.settings import Algorithm, Values, values_of
from .compile_errors import explained
from .declaring import Declared, written_members
from .fingerprints import code_fingerprint
from .problem import Problem, problem_of
from .relsvi import RELSVI, RELSVIBlueprint
from .repo import REPO, REPOBlueprint

# For each kind of part: its name in `new_…` and an `Assembly`, its method, and what that returns.
_KINDS: dict[Any, tuple[str, str, tuple[type, ...]]] = {
    Noise: ("noise", "draw", ()),
    Bonus: ("bonus", "of", (float, int)),
    Contraction: ("contraction", "of", (float, int)),
    Selector: ("selector", "choose", (int,)),
    EpochRule: ("epoch_rule", "is_over", (bool,)),
}
_valid_types: set[Any] = set()  # of the parts that are known to compile


class _Variant(Declared):
    """The methods that a variant of either algorithm may override, each to return a part."""

    def new_noise(self, problem: Problem) -> Noise:
        """A `Noise` to take the place of the built-in one."""
        return NotImplemented

    def new_selector(self, problem: Problem) -> Selector:
        """A `Selector` to take the place of argmax or Hedge."""
        return NotImplemented

    def new_epoch_rule(self, problem: Problem) -> EpochRule:
        """An `EpochRule` that says when to draw fresh noise."""
        return NotImplemented


@dataclasses.dataclass(frozen=True, kw_only=True)
class VariantOfRELSVI(_Variant, RELSVI):
    """Has RE-LSVI's parameters. Override the `new_…` method of each part that is to be yours.

    In those methods no parameter is None: each has its value for the problem. A β that follows
    the data is 1 there, and your part's result is multiplied by the β of each plan.

    See `algorithm` for an example.
    """

    def new_bonus(self, problem: Problem) -> Bonus:
        """A `Bonus` to take the place of β_p ‖φ‖."""
        return NotImplemented


@dataclasses.dataclass(frozen=True, kw_only=True)
class VariantOfREPO(_Variant, REPO):
    """As `VariantOfRELSVI`, for REPO. See `algorithm` for an example."""

    def new_contraction(self, problem: Problem) -> Contraction:
        """A `Contraction` of the features."""
        return NotImplemented


class _VariantBlueprint(Blueprint):
    """Builds a learner with a user's parts, after checking that they compile."""

    is_variant = True

    def fixed_values(self) -> Values:
        return {"source": code_fingerprint(*written_members(self.algorithm))}

    @functools.cached_property
    def _resolved(self) -> Any:
        """The settings that make a part. A β that follows the data is 1, and multiplies that."""
        values = {name: self.values[name] for name in values_of(self.algorithm)}
        of_r, of_p = beta_rules(self.parameters, self.known, not self.improves_policy)
        values |= {"beta_r": of_r.unit, "beta_p": of_p.unit}
        return dataclasses.replace(self.algorithm, **values)

    def users_part(self, kind: type) -> Any:
        """The user's part of this kind for one run, or None."""
        maker, known = f"new_{_KINDS[kind][0]}", self.known
        if not hasattr(self.algorithm, maker):
            return None
        problem = problem_of(known)
        if self.parameters.sees_outcomes:  # ζ then has an entry for each column of the rewards
            columns = known.reward_columns(self.parameters.reward_features, self.parameters.tied)
            problem = dataclasses.replace(problem, dim=columns)
        part = getattr(self._resolved, maker)(problem)
        if part is NotImplemented:
            return None
        if not isinstance(part, kind):
            raise InputError(
                f"{type(self.algorithm).__name__}.{maker} must return a parts.{kind.__name__}, "
                f"not {part!r}"
            )
        return copy.deepcopy(part)  # runs must not share its arrays

    def assembly(self, seed: np.random.SeedSequence) -> Assembly:
        parts = {name: self.users_part(kind) for kind, (name, _, _) in _KINDS.items()}
        return Assembly(self.known, self.parameters, seed, **parts)

    def require_valid_code(self) -> None:
        seed, values = np.random.SeedSequence(0), np.zeros(1)
        arguments: dict[Any, list[Any]] = {
            Bonus: [0, 0.0],
            Contraction: [0, 0.0],
            Selector: [values, values, Random(seed)],
            EpochRule: [Epoch(0, 0, 0, 0.0, 0.0)],
        }
        for kind in _KINDS:
            if (part := self.users_part(kind)) and type_of(part) not in _valid_types:
                _require_compiles(part, kind, arguments.get(kind) or [self._perturbation(seed)])
                _valid_types.add(type_of(part))

    def _perturbation(self, seed: np.random.SeedSequence) -> Any:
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


def _require_compiles(part: Part, kind: type, arguments: list[Any]) -> None:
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
    """Builds a variant of RE-LSVI, and checks a bonus that claims to rise."""

    def require_valid_code(self) -> None:
        super().require_valid_code()
        if (bonus := self.users_part(Bonus)) and bonus.is_rising:
            widths = np.append(0.0, np.geomspace(1e-6, 1, 40)) / np.sqrt(self.parameters.ridge_p)
            for step in range(self.known.horizon):
                if (np.diff([0.0, *(bonus.of(step, width) for width in widths)]) < 0).any():
                    raise InputError(
                        f"{type(bonus).__name__} has is_rising, but at step {step} it is negative "
                        "or falls as the width rises"
                    )


class _REPOVariant(_VariantBlueprint, REPOBlueprint, of=VariantOfREPO):
    """Builds a variant of REPO, and refuses what a contraction does not go with."""

    def __init__(self, algorithm: Algorithm, known: Knowledge) -> None:
        super().__init__(algorithm, known)
        if not self.users_part(Contraction):
            return
        if self.parameters.warmup:
            raise InputError(f"{algorithm}: a contraction replaces the warmup; leave that out")
        if not known.numbers_states:
            raise NotApplicableError(
                f"{algorithm}: a contraction is fixed at every state when an epoch begins, so its "
                "agents need an array of features"
            )
        self.known = dataclasses.replace(known, capacity=None)
