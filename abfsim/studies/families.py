"""Families of instances: a model for each gap, size and instance seed."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .. import checks
from ..errors import InputError
from ..models.environments import environment_defaults, make_env
from ..models.mdp import MDP
from ..specs import parse_spec, spec_text

_DOUBLINGS = (2, 4, 8, 16)
# In all but hidden-slope, the number of actions doubles with d.
_SIZES: dict[str, dict[str, tuple[int, ...]]] = {
    "hypercube": {"dim": (2, 4, 6, 8)},
    "rare-goal": {"dim": (5, 6, 8, 10), "horizon": (3, 6, 12, 24)},
    "hidden-slope": {"dim": (4, 6, 10, 18)},
    "two-cubes": {"dim": (4, 6, 8, 10)},
}
# Their seed only renames actions, so one instance stands for all.
_SYMMETRIC = ("gap", "phases", "hypercube", "hidden-door", "rare-goal", "two-cubes")
_INSTANCES = 4


@dataclass(frozen=True)
class Family:
    """`build` takes those of `gap`, `seed`, `dim` and `horizon` that are `free`."""

    name: str
    build: Callable[..., MDP]
    free: frozenset[str] = frozenset()
    default_instances: int = 1
    default_sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # From K, `dim` and `horizon` to what is proven of any learner's worst case, or to NaN.
    lower_bound: Callable[..., float] | None = None

    def require(self, parameter: str, purpose: str) -> None:
        if parameter not in self.free:
            raise InputError(f"{purpose} varies {parameter}, which {self.name} fixes or lacks")

    def sizes(self, variable: str) -> tuple[int, ...]:
        """The values of a sweep, unless others are given."""
        return self.default_sizes.get(variable, _DOUBLINGS)


def as_family(family: str | Callable[..., MDP]) -> Family:
    if isinstance(family, str):
        return _named(*parse_spec(family))
    if not callable(family):
        raise InputError(f"family must be a name or a function of the gap, not {family!r}")
    return _of_function(family)


def _named(name: str, settings: dict[str, Any]) -> Family:
    defaults = environment_defaults(name)
    free, values = defaults.keys() - settings.keys(), defaults | settings
    sizes: dict[str, tuple[int, ...]] = _SIZES.get(name, {})
    is_table = "states" in free and "actions" in defaults and "dim" not in defaults
    if is_table := is_table and name != "block":
        pairs = values["states"] * checks.whole_number("actions", values["actions"])
        free, sizes = free | {"dim"}, {"dim": tuple(pairs * n // 2 for n in _DOUBLINGS)}

    def build(**varied: Any) -> MDP:
        if is_table and "dim" in varied:
            varied["states"] = _states_of_table(name, varied.pop("dim"), values["actions"])
        return make_env(name, **settings | varied)

    instances = _INSTANCES if "seed" in free and name not in _SYMMETRIC else 1
    bound = None
    if name == "rare-goal" and "gap" in free and settings.keys() <= defaults.keys():
        bound = functools.partial(_rare_goal_bound, dim=values["dim"], horizon=values["horizon"])
    return Family(spec_text(name, settings), build, frozenset(free), instances, sizes, bound)


def _rare_goal_bound(episodes: int, dim: int, horizon: int) -> float:
    """From the proof of Zhou, Gu and Szepesvári (2021), which holds for any feedback."""
    signs = dim - 2
    is_proven = min(signs, horizon) >= 3 and episodes >= signs**2 * horizon / 2
    return signs * horizon**1.5 * math.sqrt(episodes / 2) / 160 if is_proven else math.nan


def _states_of_table(name: str, dim: int, actions: int) -> int:
    if dim % actions:
        raise InputError(f"{name} has d = states × {actions} actions, so d cannot be {dim}")
    return dim // actions


def _of_function(function: Callable[..., MDP]) -> Family:
    """The family of a user's function, whose first argument is the gap, whatever its name."""
    name, signature = getattr(function, "__name__", ""), inspect.signature(function)
    name, parameters = name if name.isidentifier() else "your family", signature.parameters
    if not parameters:
        raise InputError(f"{name} must take the gap as its first argument")

    def build(gap: float, **varied: Any) -> MDP:
        if "seed" in parameters and parameters["seed"].default is inspect.Parameter.empty:
            varied.setdefault("seed", 0)
        try:
            signature.bind(gap, **varied)
        except TypeError as error:
            given = ", ".join(["the gap, by position", *varied])
            raise InputError(f"this study gives {name} only {given}: {error}") from None
        env = function(gap, **varied)
        if not isinstance(env, MDP):
            raise InputError(f"{name} must return a model, and for gap={gap:g} returned {env!r}")
        return env

    free = frozenset(["gap", *list(parameters)[1:]])
    return Family(name, build, free, _INSTANCES if "seed" in free else 1)
