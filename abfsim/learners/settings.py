"""An algorithm as the user chooses it: a name and some parameters."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from ..errors import placed
from ..specs import spec_text
from .parameters import PARAMETERS, checked

Values = dict[str, Any]
Settings = TypeVar("Settings", bound="Algorithm")

# Their defaults are values and not None, so only the call shows whether they were given.
_CHOSEN_BY_AUTO = ("tied", "hold", "reward_features")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """Frozen settings. A parameter left at None takes its value from the problem's sizes."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        vars(self).update(dict.fromkeys(vars(self).pop("_unset", ())))
        with placed(self.name):
            for field in _parameter_fields(self):
                value = getattr(self, field.name)
                if value is None and field.name in _CHOSEN_BY_AUTO:
                    value = vars(self)[field.name] = _default(self, field)
                if not (value is None and _default(self, field) is None):
                    object.__setattr__(self, field.name, _checked(field, value))

    def __str__(self) -> str:
        """The form that `--algo` accepts."""
        defaulted = defaulted_names(self)
        changed = {name: value for name, value in values_of(self).items() if name not in defaulted}
        return spec_text(self.name, changed)


class WithPresets(Algorithm):
    """Under preset=auto, what the call leaves out becomes None, for the preset to choose."""

    def __new__(cls, *arguments: Any, **given: Any) -> Any:
        algorithm = super().__new__(cls)
        if isinstance(given.get("preset"), str) and given["preset"] == "auto":
            vars(algorithm)["_unset"] = [own for own in _CHOSEN_BY_AUTO if own not in given]
        return algorithm


def _parameter_fields(algorithm: Algorithm) -> list[dataclasses.Field[Any]]:
    return [own for own in dataclasses.fields(algorithm) if own.name in PARAMETERS or own.metadata]


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """A user's parameter has a check of its own. One with a built-in name has that check too."""
    value = field.metadata["check"](field.name, value) if field.metadata else value
    return checked(field.name, value) if field.name in PARAMETERS else value


def declared_searches(algorithm: Algorithm) -> dict[str, tuple[float, float] | None]:
    """For each parameter that a user declared, the range to tune it in, if any."""
    return {
        own.name: own.metadata["search"] for own in _parameter_fields(algorithm) if own.metadata
    }


def is_auto(algorithm: Algorithm) -> bool:
    return getattr(algorithm, "preset", None) == "auto"


def _default(algorithm: Algorithm, field: dataclasses.Field[Any]) -> Any:
    return None if is_auto(algorithm) and field.name in _CHOSEN_BY_AUTO else field.default


def values_of(algorithm: Algorithm) -> Values:
    return {field.name: getattr(algorithm, field.name) for field in _parameter_fields(algorithm)}


def defaulted_names(algorithm: Algorithm) -> list[str]:
    """The parameters that the user left alone."""
    fields = _parameter_fields(algorithm)
    return [own.name for own in fields if getattr(algorithm, own.name) == _default(algorithm, own)]


def with_stored_values(algorithm: Settings, stored: Mapping[str, Any]) -> Settings:
    """The settings under which stored work goes on as it began, whatever today's defaults are."""
    values = {
        own.name: stored.get(own.name, PARAMETERS.get(own.name, own).default)
        for own in _parameter_fields(algorithm)
    }
    return dataclasses.replace(algorithm, **values)
