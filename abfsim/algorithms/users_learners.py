"""What the whole learners that users write have in common, in Python or with Numba."""

from dataclasses import dataclass, fields
from typing import Any

from ..errors import InputError
from ..learners.blueprint import Blueprint
from ..learners.feedback import UnscaledTotals
from ..learners.settings import Algorithm, Values, values_of
from .fingerprints import code_fingerprint, code_name, mark_as_run


@dataclass(frozen=True, kw_only=True)
class UsersLearner(Algorithm):
    """What a user's learner may be shown beyond each episode's total.

    With `segments`, it observes an array of so many sums. With `known_model`, its `Problem` has
    the true transitions.
    """

    segments: int | str = 1
    known_model: bool = False


@dataclass(frozen=True, kw_only=True)
class WrappedCode(UsersLearner):
    """Settings whose positional fields are the user's classes or functions. The first names it."""

    def __post_init__(self) -> None:
        for code in user_code(self):
            if not callable(code):
                raise InputError(f"{type(self).__name__} takes a class or function, not {code!r}")
        super().__post_init__()

    @property
    def name(self) -> str:  # type: ignore[override]
        return code_name(user_code(self)[0])


def user_code(algorithm: Algorithm) -> list[Any]:
    return [getattr(algorithm, field.name) for field in fields(algorithm) if not field.kw_only]


class UsersBlueprint(Blueprint):
    """A user's learner keeps its state to itself, so an unfinished seed starts again."""

    feedback = UnscaledTotals
    is_built_in = False

    def code(self) -> list[Any]:
        return user_code(self.algorithm)

    @property
    def shows_array(self) -> bool:
        """Whether `observe` gets an array of sums. Under "H" it does at the horizon 1 too."""
        return bool(values_of(self.algorithm)["segments"] != 1)

    def fixed_values(self) -> Values:
        # A results folder thus refuses to mix runs from before and after an edit.
        return {"source": code_fingerprint(*self.code())}

    def after_running(self) -> None:
        mark_as_run(self.values["source"], *self.code())

    @property
    def learner_bytes(self) -> int:
        return 8 * self.known.horizon * self.known.states * self.known.actions
