"""An algorithm as the user chooses it: a name and some parameters."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from ..errors import placed
from ..specs import spec_text
from .parameters import PARAMETERS, checked

Values = dict[str, Any]
Settings = TypeVar("Settings", bound="Algorithm")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """Frozen settings. A parameter left at None takes its value from the problem's sizes."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in _parameter_fields(self):
            value = getattr(self, field.name)
            if not (value is None and field.default is None):
                with placed(self.name):
                    object.__setattr__(self, field.name, checked(field.name, value))

    def __str__(self) -> str:
        """The form that `--algo` accepts."""
        defaulted = defaulted_names(self)
        changed = {name: value for name, value in values_of(self).items() if name not in defaulted}
        return spec_text(self.name, changed)


def _parameter_fields(algorithm: Algorithm) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(algorithm) if field.name in PARAMETERS]


def values_of(algorithm: Algorithm) -> Values:
    return {field.name: getattr(algorithm, field.name) for field in _parameter_fields(algorithm)}


def defaulted_names(algorithm: Algorithm) -> list[str]:
    """The parameters that the user left alone."""
    return [f.name for f in _parameter_fields(algorithm) if getattr(algorithm, f.name) == f.default]


def with_stored_values(algorithm: Settings, stored: Mapping[str, Any]) -> Settings:
    """The settings under which stored work goes on as it began, whatever today's defaults are."""
    values = {name: stored.get(name, PARAMETERS[name].default) for name in values_of(algorithm)}
    return dataclasses.replace(algorithm, **values)
