"""What every algorithm's settings share."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from abfsim_kernels.loop import simulate

from ..errors import InputError, NotApplicableError
from ..problem import Problem
from ..specs import spec_text
from .parameters import PARAMETERS

Parameters = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """Frozen settings. A parameter left at None takes its value from the problem's sizes."""

    name: ClassVar[str]
    _feedback: ClassVar[str] = "totals"  # or "steps", "labels", "preferences", "own"
    _uses_features: ClassVar[bool] = True  # or counts states, whatever their features
    _tuned: ClassVar[tuple[str, ...]] = ()  # what `tune` searches; the first drives exploration

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name in PARAMETERS and not (value is None and field.default is None):
                try:
                    checked = PARAMETERS[field.name].check(field.name, value)
                except InputError as error:
                    raise InputError(f"{self.name}: {error}") from None
                object.__setattr__(self, field.name, checked)

    def __str__(self) -> str:
        """The form that `--algo` accepts."""
        return spec_text(self.name, self._settings())

    def _settings(self) -> Parameters:
        """The parameters that the user changed."""
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.name in PARAMETERS and getattr(self, field.name) != field.default
        }

    def _resolve(self, problem: Problem) -> Parameters:
        """Every parameter's value on a problem. An explicit value overrides the preset."""
        own = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        own = {name: value for name, value in own.items() if name in PARAMETERS}
        if own.get("segments", 1) > problem.horizon:
            raise NotApplicableError(
                f"{self}: segments cannot exceed the horizon, {problem.horizon}"
            )
        defaults = self._defaults(problem)
        return defaults | {name: value for name, value in own.items() if value is not None}

    def _defaults(self, problem: Problem) -> Parameters:
        return {}

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        """The compiled learner, before its first episode."""
        raise NotImplementedError

    def _loop(self) -> Any:
        """What plays the episodes, with the arguments of the kernel `simulate`."""
        return simulate
