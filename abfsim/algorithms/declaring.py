"""Algorithms that users declare, with a name and parameters of their own."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from .. import checks
from ..errors import InputError, placed
from ..learners.settings import Algorithm
from .registry import ALGORITHMS, DECLARED

Kind = TypeVar("Kind", bound=type)

# Studies and results use these names, or they switch on what the base may not have.
_RESERVED = {"name", "label", "source", "agent", "preset", "hold", "growth", "tied"}
_RESERVED |= {"warmup", "known_model", "noise_factor", "spread_factor", "clip_factor"}
_RESERVED |= {"reward_features", "reward_regression", "transition_widths", "centred_rewards"}
_RESERVED |= {"scaled_features"}


class Declared(Algorithm):
    """The base of what `algorithm` decorates."""

    def __post_init__(self) -> None:
        if "name" not in vars(type(self)):
            raise InputError(
                f'{type(self).__name__} needs the decorator @parts.algorithm("a-name")'
            )
        super().__post_init__()


def parameter(
    default: Any,
    *,
    least: float = -math.inf,
    most: float = math.inf,
    choices: Sequence[str] = (),
    search: tuple[float, float] | None = None,
) -> Any:
    """A parameter of an `algorithm`. Its type is that of `default`, so write 1.0 for a float.

    A number lies within `least` and `most`, and a text is one of `choices`. `tune` tries numbers
    within `search`, on a logarithmic scale if both ends are positive.

    See `algorithm` for an example.
    """
    check: Any
    if isinstance(default, bool):
        check = checks.flag
    elif isinstance(default, str):
        check = partial(checks.choice, options=tuple(choices))
    else:
        kind: Any = checks.whole_number if isinstance(default, int) else checks.number
        check = partial(kind, least=least, most=most)
    check("default", default)
    if search is not None:
        if isinstance(default, bool | str) or len(search) != 2:
            raise InputError(f"search is the (lowest, highest) of a number, not {search!r}")
        low, high = search = check("search", search[0]), check("search", search[1])
        if not low <= default <= high:
            raise InputError(f"search={search} must hold the default, {default}")
    return dataclasses.field(default=default, metadata={"check": check, "search": search})


def algorithm(name: str) -> Callable[[Kind], Kind]:
    """Declare a subclass of `VariantOfRELSVI`, `VariantOfREPO` or `PythonAlgorithm`.

    Its annotated attributes become parameters. From then on, `name` works wherever that of a
    built-in algorithm does.

    Examples
    --------
    >>> from abfsim import parts
    >>> class FixedEpochs(parts.EpochRule):
    ...     def __init__(self, length):
    ...         self.length = length
    ...     def is_over(self, epoch):
    ...         return epoch.age >= self.length
    >>> @parts.algorithm("fixed-epochs")
    ... class FixedEpochsREPO(parts.VariantOfREPO):
    ...     length: int = parts.parameter(10, least=1)
    ...     def new_epoch_rule(self, problem):
    ...         return FixedEpochs(self.length)
    >>> abfsim.run(abfsim.make_env("gap"), "fixed-epochs:length=5", 100).label
    'fixed-epochs:length=5'
    """
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]*", name)):
        raise InputError(f'@parts.algorithm takes a name such as "my-variant", not {name!r}')
    if name in ALGORITHMS:
        raise InputError(f"{name} is a built-in algorithm: give yours another name")

    def declare(kind: type) -> Any:
        if not (inspect.isclass(kind) and issubclass(kind, Declared)):
            raise InputError(
                f"{name} must be a subclass of parts.VariantOfRELSVI, parts.VariantOfREPO or "
                "parts.PythonAlgorithm"
            )
        with placed(kind.__name__):
            _require_known_members(kind)
            _declare_parameters(kind)
        kind.name = name
        DECLARED[name] = dataclasses.dataclass(frozen=True, kw_only=True)(kind)
        return kind

    return declare


def _parameter_names(kind: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}


def _require_known_members(kind: type) -> None:
    """Refuse a misspelt method or an unannotated default, which would have no effect."""
    methods = [name for name in dir(kind.__base__) if name.startswith("new_")]
    for name, value in vars(kind).items():
        is_parameter = name in _parameter_names(kind) or isinstance(value, dataclasses.Field)
        if is_parameter and name not in inspect.get_annotations(kind):
            raise InputError(f"the parameter {name} needs an annotation, such as {name}: float")
        if inspect.isfunction(value) and not name.startswith("_"):
            with placed("a helper's name must begin with an underscore"):
                checks.choice("method", name, methods)


def _declare_parameters(kind: type) -> None:
    for name, annotation in inspect.get_annotations(kind).items():
        if name in _parameter_names(kind) or "ClassVar" in str(annotation):
            continue
        if name in _RESERVED:
            raise InputError(f"{name} has a meaning in abfsim: give the parameter another name")
        if name not in vars(kind):
            raise InputError(f"the parameter {name} needs a default")
        if not isinstance(default := vars(kind)[name], dataclasses.Field):
            with placed(name):
                setattr(kind, name, parameter(default))
        field = vars(kind)[name]
        if annotation in (float, "float") and type(field.default) is int:
            raise InputError(f"{name} is a float, so write its default as {field.default}.0")


def written_members(declared: Algorithm) -> list[Any]:
    """The methods and constants in the user's classes. Parameters count by their values."""
    parameters = _parameter_names(declared)
    return [
        (name, value)
        for kind in type(declared).__mro__
        if not kind.__module__.startswith("abfsim.")
        for name, value in vars(kind).items()
        if not (name.startswith("__") or name in parameters)
    ]
