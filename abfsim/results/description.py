"""An experiment as plain data: what a results folder stores, and a result shows."""

from dataclasses import dataclass, field
from typing import Any

REWARD, LABEL_PROBABILITY = "reward", "label probability"


@dataclass(frozen=True)
class Description:
    label: str
    environment: str
    algorithm: str
    model: dict[str, Any]  # a recipe for `make_env`, or {"fingerprint": ...}
    parameters: dict[str, Any]
    options: dict[str, Any]  # of the run: features, evaluate, diagnostics
    episodes: int
    seeds: list[int]
    record: str | list[int] | None
    grid: dict[str, Any]
    feedback: str
    explores_with: str | None  # the parameter to raise when learning stalls
    unit: str
    optimal_value: float
    uniform_value: float
    shape: list[int]  # H, S, A
    state_labels: list[Any] | None
    action_labels: list[Any] | None
    failures: dict[str, str] = field(default_factory=dict)  # by seed

    def identity(self) -> dict[str, Any]:
        """Everything that a seed's numbers depend on, as flat named values."""
        groups = {"model": self.model, "parameter": self.parameters, "option": self.options}
        named = {f"{group} {key}": v for group, own in groups.items() for key, v in own.items()}
        return {"algorithm": self.algorithm, **named}
