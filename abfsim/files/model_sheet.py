"""Reading a model from a table of outcomes."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints
from abfsim_kernels.exchange.episode import ENDED, ending

from .. import checks
from ..errors import InputError
from ..models.mdp import TabularMDP, from_outcomes
from ..models.outcomes import Outcomes
from .cells import parse_number
from .columns import Wanted
from .delimited import DelimitedSheet
from .naming import EMPTY, number_names
from .sheet import Sheet
from .text import read_text

COLUMNS = ("state", "action", "next_state", "probability", "reward")
_OPTIONAL = ("step", "terminated", "done", "is_last", "truncated", "discount", "initial")
_IN_TITLE = re.compile(
    r"(?:discount(?:[ _]factor)?|gamma|γ)[\s\":=,;]+(\d*[.,]?\d+%?)", re.IGNORECASE
)


def read_model_sheet(path: Path, horizon: int | None, options: dict[str, Any]) -> TabularMDP:
    """What the file says of the start and the discount is added to `options`."""
    text = read_text(path, options.pop("encoding", None))
    sheet = DelimitedSheet(path, text, Wanted(COLUMNS, _OPTIONAL))
    state_labels, (states, next_states) = number_names(sheet, "state", "next_state")
    action_labels, (actions,) = number_names(sheet, "action")
    is_terminal = _ends(sheet)
    if "discount" not in options:
        options["discount"] = _stated_discount(sheet)
    sheet.refuse(states == EMPTY, "state", "names no state")
    sheet.refuse(actions == EMPTY, "action", "names no action")
    sheet.refuse((next_states == EMPTY) & ~is_terminal, "next_state", "names no state")
    probabilities, rewards = sheet.numbers("probability", "reward", may_be_infinite=True)
    sheet.refuse(probabilities < 0, "probability", "is negative")
    sheet.refuse(probabilities > 1.001, "probability", "is above 1. Write a percentage as 35%")
    if not is_terminal.any() and (unread := _unread_ends(sheet, states, next_states, rewards)):
        options["name"] += f" (without {', '.join(unread)})" * (options["name"] == path.name)
    steps, first_step, horizon = _steps(sheet, horizon, options["discount"])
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

    if "initial" in sheet and "initial" not in options:
        options["initial"] = _stated_start(sheet, states, len(state_labels))
    initial = options.get("initial", str(state_labels[states[np.argmin(steps)]]))
    is_forbidden = outcomes.forbidden()
    sheet.refuse(is_forbidden & is_forbidden.all(), "reward", "leaves the model without any action")
    offered = outcomes.without(is_forbidden)
    outcomes = dataclasses.replace(outcomes, probabilities=probabilities * ~is_forbidden)
    is_dead = offered.offered().sum(axis=2) == 0
    model = from_outcomes(
        _filled(offered.normalised(describe), is_dead),
        horizon,
        state_labels=None if isinstance(state_labels, range) else state_labels,
        action_labels=None if isinstance(action_labels, range) else action_labels,
        **options | {"initial": str(initial) if isinstance(initial, int | np.integer) else initial},
    )
    _refuse_dead_ends(sheet.refuse, model, outcomes.without_endings(), is_dead)
    return model


def _ends(sheet: Sheet) -> Flags:
    if "truncated" in sheet:
        problem = "is a time limit, which no outcome has. Remove the column, and give the horizon"
        sheet.refuse(sheet.flags("truncated"), "truncated", problem)
    name = next(filter(sheet.__contains__, ("terminated", "done", "is_last")), None)
    return sheet.flags(name) if name else np.zeros(len(sheet.lines), bool)


def _unread_ends(sheet: Sheet, states: Ints, next_states: Ints, rewards: Floats) -> list[str]:
    """The flags of unknown names that would change the model if they marked its ends.

    One that marks just the ways into some states, or just the rows of states that are never left,
    probably does, and is refused.
    """
    names = []
    for name, flags in sheet.unread_flags.items():
        is_inside, enters = (np.isin(own, next_states[flags]) for own in (states, next_states))
        if flags.all() or not (is_inside & (~enters | (rewards != 0))).any():
            continue
        marks_the_ways_in = (flags == enters)[~is_inside].all() and flags[~is_inside].any()
        if marks_the_ways_in or ((flags == is_inside).all() and not flags[0]):
            raise InputError(
                f"{sheet.path}: the column {name} may mark where an episode ends. If it does, name "
                "it terminated; otherwise remove it"
            )
        names.append(name)
    return names


def _stated_discount(sheet: DelimitedSheet) -> float | None:
    """In a column, on one row or on all, or else in the title."""
    if "discount" not in sheet:
        stated = _IN_TITLE.search(sheet.title)
        return stated and parse_number(stated[1].replace(",", "."), ".")
    (discounts,) = sheet.numbers("discount", may_be_empty=True)
    if not len(given := discounts[~np.isnan(discounts)]):
        return None
    problem = f"differs from {given[0]:g}, and a model has one discount. Pass it as discount="
    sheet.refuse(np.abs(discounts - given[0]) > 0, "discount", problem)
    return float(given[0])


def _stated_start(sheet: Sheet, states: Ints, count: int) -> str | Floats:
    """One label on all rows, or each state's flag or probability on some of its rows."""
    texts = sheet.texts("initial")
    if texts.where(texts.distinct[0].__eq__).all() and texts.distinct[0]:
        return texts.distinct[0]
    given, masses = np.nan_to_num(sheet.numbers("initial", may_be_empty=True)[0]), np.zeros(count)
    np.maximum.at(masses, states, given)
    problem = "differs from another row of its state. Pass the start as initial="
    sheet.refuse((given != 0) & (given != masses[states]), "initial", problem)
    return masses / masses.sum() if masses.any() and np.isin(masses, (0, 1)).all() else masses


def _steps(sheet: Sheet, horizon: int | None, discount: object) -> tuple[Any, int, int | None]:
    """Each row's layer, the number that the file gives the first step, and H."""
    if "step" not in sheet:
        if horizon is None and discount in (None, 1):
            raise InputError(
                f"{sheet.path} has no step column, so it needs a horizon (--horizon) or a discount"
            )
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
    return outcomes.appended(
        dead * actions, dead % states, np.ones(len(dead)), np.full(len(dead), reward)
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
