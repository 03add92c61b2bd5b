"""Reading a model from a table of outcomes."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags
from abfsim_kernels.exchange.episode import ENDED, ending

from .. import checks
from ..errors import InputError
from ..models.mdp import TabularMDP, from_outcomes
from ..models.outcomes import Outcomes
from .naming import EMPTY, number_names
from .sheet import Sheet
from .text import read_text

COLUMNS = ("state", "action", "next_state", "probability", "reward")


def read_model_sheet(path: Path, horizon: int | None, options: dict[str, Any]) -> TabularMDP:
    text = read_text(path, options.pop("encoding", None))
    sheet = Sheet(path, text, COLUMNS, optional=("step", "terminal"))
    state_labels, (states, next_states) = number_names(sheet, "state", "next_state")
    action_labels, (actions,) = number_names(sheet, "action")
    is_terminal = sheet.flags("terminal") if "terminal" in sheet else np.zeros(len(states), bool)
    sheet.refuse(states == EMPTY, "state", "names no state")
    sheet.refuse(actions == EMPTY, "action", "names no action")
    sheet.refuse((next_states == EMPTY) & ~is_terminal, "next_state", "names no state")
    probabilities, rewards = sheet.numbers("probability", "reward", may_be_infinite=True)
    sheet.refuse(probabilities < 0, "probability", "is negative")
    sheet.refuse(probabilities > 1.001, "probability", "is above 1. Write a percentage as 35%")
    steps, first_step, horizon = _steps(sheet, horizon)
    shape = (int(steps.max()) + 1, len(state_labels), len(action_labels))
    rows = (steps * shape[1] + states) * shape[2] + actions
    endings = np.where(next_states == EMPTY, ENDED, ending(next_states))
    arrivals = np.where(is_terminal, endings, next_states)
    outcomes = Outcomes(shape, rows, arrivals, probabilities, rewards)

    def describe(row: int) -> str:
        places = np.flatnonzero(rows == row)
        step = f"step {steps[places[0]] + first_step}, " if "step" in sheet else ""
        lines = ", ".join(map(str, sheet.lines[places[:8]]))
        return (
            f"{path}, row{'s' * (len(places) > 1)} {lines}, column probability: {step}state "
            f"{state_labels[states[places[0]]]!r}, action {action_labels[actions[places[0]]]!r}"
        )

    first_row = int(np.argmin(steps))
    initial = options.pop("initial", str(state_labels[states[first_row]]))
    is_forbidden = outcomes.forbidden()
    sheet.refuse(is_forbidden & is_forbidden.all(), "reward", "leaves the model without any action")
    offered = outcomes.without(is_forbidden)
    outcomes = dataclasses.replace(outcomes, probabilities=probabilities * ~is_forbidden)
    is_dead = offered.offered().sum(axis=2) == 0
    model = from_outcomes(
        _filled(offered.normalised(describe), is_dead),
        horizon,
        initial=str(initial) if isinstance(initial, int | np.integer) else initial,
        state_labels=None if isinstance(state_labels, range) else state_labels,
        action_labels=None if isinstance(action_labels, range) else action_labels,
        **options,
    )
    _refuse_dead_ends(sheet.refuse, model, outcomes.without_endings(), is_dead)
    return model


def _steps(sheet: Sheet, horizon: int | None) -> tuple[Any, int, int]:
    """Each row's layer, the number that the file gives the first step, and H."""
    if "step" not in sheet:
        if horizon is None:
            raise InputError(f"{sheet.path} has no step column, so it needs a horizon (--horizon)")
        return np.zeros(len(sheet.lines), np.int64), 0, horizon
    steps, first = sheet.steps("step", checks.MOST_STEPS)
    if horizon not in (None, steps.max() + 1):
        raise InputError(f"{sheet.path} has {steps.max() + 1} steps, and horizon is {horizon}")
    return steps, first, int(steps.max()) + 1


def _filled(outcomes: Outcomes, is_dead: Flags) -> Outcomes:
    """Give each state without rows one action. No episode plays it: see `_refuse_dead_ends`."""
    _, states, actions = outcomes.shape
    dead = np.flatnonzero(is_dead)
    reward = np.clip(0.0, outcomes.rewards.min(), outcomes.rewards.max())
    return Outcomes(
        outcomes.shape,
        np.append(outcomes.rows, dead * actions),
        np.append(outcomes.next_states, dead % states),
        np.append(outcomes.probabilities, np.ones(len(dead))),
        np.append(outcomes.rewards, np.full(len(dead), reward)),
    )


def _refuse_dead_ends(
    refuse: Callable[[Flags, str, str], None], model: TabularMDP, listed: Outcomes, is_dead: Flags
) -> None:
    """A state without rows may be a typing error or an ending, and only the user knows which."""
    layers, states, actions = listed.shape
    if (is_dead[0] & (model.initial > 0)).any():
        start = model.state_labels[int(np.argmax(is_dead[0] & (model.initial > 0)))]
        raise InputError(f"{model.name}: the initial state {start!r} has no rows at the first step")
    next_layers = listed.rows // (states * actions) + (layers > 1)
    is_played_on = (listed.next_states != ENDED) & (listed.probabilities > 0)
    is_played_on &= (next_layers < layers) & (model.horizon > 1)
    refuse(
        is_played_on & is_dead[np.minimum(next_layers, layers - 1), listed.next_states],
        "next_state",
        f"has no rows of its own{' at the next step' * (layers > 1)}. If the episode ends there, "
        "say so in a column named terminal",
    )
