"""An experiment as plain data: what a results folder stores, and a result shows."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from abfsim_kernels.state import require

from ..learners.knowledge import Knowledge
from ..learners.parameters import PARAMETERS, checked
from ..models.boards import Board
from ..specs import value_text
from .format_1.records import defaulted_parameters

ENCODING_OPTIONS = {"whitened", "discounted"}
"""The options that mark a basis and a reward scale which formats 1 to 3 did not have."""


@dataclass(frozen=True)
class Identity:
    """Everything that a seed's numbers depend on."""

    algorithm: str
    model: dict[str, Any]  # a recipe for `make_env`, or {"fingerprint": ...}
    parameters: dict[str, Any]
    defaulted: list[str] | None  # the parameters that the user left alone; None in format 1
    options: dict[str, Any]  # of the run: features, evaluate, diagnostics
    episodes: int

    def __post_init__(self) -> None:
        for name in self.parameters.keys() & PARAMETERS.keys():
            checked(name, self.parameters[name])

    @property
    def changes(self) -> bool:
        """Whether the model's rewards change. Its values are then means over the episodes."""
        return "changing" in self.options

    def facts(self) -> dict[str, Any]:
        """The identity as flat named values. An absent parameter has its value for that case."""
        parameters = {name: field.default for name, field in PARAMETERS.items()} | self.parameters
        groups = {"model": self.model, "parameter": parameters, "option": self.options}
        named = {f"{group} {key}": v for group, facts in groups.items() for key, v in facts.items()}
        return {"algorithm": self.algorithm, **named}

    def key(self) -> str:
        return json.dumps(self.facts(), sort_keys=True)

    def differing(self, other: "Identity") -> list[str]:
        mine, others = self.facts(), other.facts()
        return [key for key in mine | others if mine.get(key) != others.get(key)]

    def has_other_length(self, wanted: "Identity") -> bool:
        """Whether its preset depends on a number of episodes that is not the one wanted."""
        return self.parameters.get("preset") == "theory" and self.episodes != wanted.episodes

    def is_same_command(self, wanted: "Identity", known: Knowledge) -> bool:
        """Whether this stored one differs only in parameters that neither user chose."""
        left_alone = set(wanted.defaulted or ())
        differing = {key.removeprefix("parameter ") for key in self.differing(wanted)}
        # These follow from the parameters, and from the format.
        differing -= {f"option {name}" for name in ("shifted", *ENCODING_OPTIONS)}
        if not differing <= left_alone or (differing and self.has_other_length(wanted)):
            return False
        defaulted = self.defaulted
        if defaulted is None:
            defaulted = defaulted_parameters(self.algorithm, self.parameters, self.episodes, known)
        if "preset" in left_alone and self.parameters["preset"] != "practical":
            differing.add("preset")  # the model may now decide on what that user chose
        return differing & self.parameters.keys() <= set(defaulted)


@dataclass(frozen=True)
class Description(Identity):
    """What a results folder records of an experiment: its identity, and what reports show."""

    label: str
    environment: str
    seeds: list[int]
    record: str | list[int] | None
    grid: dict[str, Any]
    instance_of: str | None  # the environment under whose name it is pooled with others
    explores_with: str | None  # the first that `tune` searches; None if it gets no advice
    counts_queries: bool
    unit: str
    optimal_value: float
    uniform_value: float
    cautious_value: float  # the same without the actions that carry a large penalty
    shape: list[int]  # H, S, A
    state_labels: list[Any] | None
    action_labels: list[Any] | None
    board: Board | None
    failures: dict[str, str]  # by seed

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = (*self.shape, self.episodes, len(self.seeds))
        require(len(self.shape) == 3 and min(sizes) > 0, "a size is invalid")
        require(all(map(str.isdigit, self.failures)), "a failure names no seed")
        require(self.board is None or self.board.fits(*self.shape[1:]), "its map is invalid")
        require(self.options["evaluate"] > 0 and "diagnostics" in self.options, "an option is bad")


def differences(stored: dict[str, Any], wanted: dict[str, Any], only: Iterable[str] = ()) -> str:
    return "; ".join(
        f"{key} is {_shown(stored.get(key))} there and {_shown(wanted.get(key))} here"
        for key in only or stored | wanted
        if stored.get(key) != wanted.get(key)
    )


def _shown(value: Any) -> str:
    return "unset" if value is None else value_text(value)[:60]
