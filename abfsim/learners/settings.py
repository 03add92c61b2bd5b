"""An algorithm as the user chooses it: a name and some parameters."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from ..errors import placed
from ..specs import spec_text
from .parameters import PARAMETERS, checked

Values = dict[str, Any]
Settings = TypeVar("Settings", bound="Algorithm")

_EXAMPLE = """Examples
--------
>>> env = abfsim.make_env("random-tabular", states=2, actions=2, horizon=3)
>>> abfsim.run(env, abfsim.{}(), episodes=100).finished
True"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """The base of every algorithm's settings, which cannot be changed once made.

    A parameter left at None takes its value from the preset and the problem. `str` gives the form
    that `--algo` accepts. See `make_algorithm` for an example.
    """

    name: ClassVar[str]

    def __post_init__(self) -> None:
        with placed(self.name):
            for field in _parameter_fields(self):
                value = getattr(self, field.name)
                if not (value is None and field.default is None):
                    object.__setattr__(self, field.name, _checked(field, value))

    def __str__(self) -> str:
        """The form that `--algo` accepts."""
        defaulted = defaulted_names(self)
        changed = {name: value for name, value in values_of(self).items() if name not in defaulted}
        return spec_text(self.name, changed)


def documented(kind: type[Settings]) -> type[Settings]:
    """Add its parameters and an example to the docstring of a built-in algorithm."""
    meanings = [
        f"{field.name}\n    {PARAMETERS[field.name].metadata['meaning']}"
        for field in dataclasses.fields(kind)
    ]
    sections = [
        inspect.cleandoc(kind.__doc__ or ""),
        "\n".join(["Parameters", "----------", *meanings]),
        _EXAMPLE.format(kind.__name__),
    ]
    kind.__doc__ = "\n\n".join(sections)
    return kind


def _parameter_fields(algorithm: Algorithm) -> list[dataclasses.Field[Any]]:
    return [
        field
        for field in dataclasses.fields(algorithm)
        if field.name in PARAMETERS or field.metadata
    ]


def _checked(field: dataclasses.Field[Any], value: object) -> Any:
    """A parameter's value, after the user's check and that of any built-in one of its name."""
    value = field.metadata["check"](field.name, value) if field.metadata else value
    return checked(field.name, value) if field.name in PARAMETERS else value


def declared_searches(algorithm: Algorithm) -> dict[str, tuple[float, float] | None]:
    """For each parameter that a user declared, the range to tune it in, if any."""
    return {
        field.name: field.metadata["search"]
        for field in _parameter_fields(algorithm)
        if field.metadata
    }


def values_of(algorithm: Algorithm) -> Values:
    return {field.name: getattr(algorithm, field.name) for field in _parameter_fields(algorithm)}


def given_values(algorithm: Algorithm) -> Values:
    return {name: value for name, value in values_of(algorithm).items() if value is not None}


def defaulted_names(algorithm: Algorithm) -> list[str]:
    """The parameters that the user left alone."""
    fields = _parameter_fields(algorithm)
    return [field.name for field in fields if getattr(algorithm, field.name) == field.default]


def with_stored_values(algorithm: Settings, stored: Mapping[str, Any]) -> Settings:
    """The settings under which stored work goes on as it began, whatever today's defaults are."""
    values = {
        field.name: stored.get(field.name, PARAMETERS.get(field.name, field).default)
        for field in _parameter_fields(algorithm)
    }
    return dataclasses.replace(algorithm, **values)
