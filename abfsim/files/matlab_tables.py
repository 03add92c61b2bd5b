"""A model's arrays as MATLAB's users arrange them, in the arrangement that `TabularMDP` takes."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats

from ..errors import InputError
from ..models.array_layouts import in_sas_order, lists_next_states
from ..models.distributions import ROUNDING_MISS


def from_matlabs_habits(variables: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The same variables, with indices from 0 and a table in one layout."""
    variables = dict(variables)
    if isinstance(initial := variables.get("initial"), int | float) and initial != 0:
        raise InputError(
            f"initial = {initial:g} may count from 1, as MATLAB does, or from 0. Store it as a "
            "vector of probabilities, or pass initial= as an index from 0"
        )
    if (
        terminal := np.asarray(variables.get("terminal", ""))
    ).dtype.kind in "iuf" and terminal.size:
        if not np.isin(terminal, (0, 1)).all():
            raise InputError(
                "the terminal states may count from 1, as MATLAB does, or from 0. Store a flag for "
                "each state, or pass terminal= as indices from 0"
            )
        variables["terminal"] = terminal != 0
    if "transitions" in variables and "rewards" in variables:
        given = variables | options
        table = variables["transitions"], variables["rewards"], given.get("layout")
        is_nested = any(map(_is_nested, table[:2]))
        found = _by_step(*table, given.get("horizon")) if is_nested else _in_one_layout(*table)
        arranged = zip(("transitions", "rewards", "layout"), found, strict=True)
        variables |= {name: value for name, value in arranged if value is not None}
    return variables


def _counted_from_0(next_states: Any, states: int) -> Any:
    """−1 is an end, however the states are counted."""
    is_state = next_states >= 0
    if (next_states == 0).any() or not is_state.any():
        return next_states
    if next_states.max() < states:
        raise InputError(
            "the next states may count from 1, as MATLAB does, or from 0. Store probabilities "
            "P(s, s′, a), or save the table from 0 in an .npz file"
        )
    return next_states - is_state


def _is_nested(cells: object) -> bool:
    """Whether a cell array has more in it than a square matrix or a vector for each action."""
    if not (isinstance(cells, list) and cells):
        return False
    shape = getattr(cells[0], "shape", ())
    return isinstance(cells[0], list) or len(shape) == 3 or len(set(shape) - {1}) > 1


def _are_numbers(cells: Any) -> bool:
    if isinstance(cells, list):
        return bool(cells) and all(map(_are_numbers, cells))
    return cells.dtype.kind in "biuf"


def _by_step(
    transitions: Any, rewards: object, layout: str | None, horizon: object
) -> tuple[Any, ...]:
    """P{h, a}, P{a, h}, P{h}{a}, P{h}(s, s′, a) or P{s, a}, and the same of R, as arrays."""
    if not all(map(_are_numbers, (transitions, rewards))):
        raise InputError("every cell of P and of R must hold numbers")
    if not (isinstance(transitions, list) or np.ndim(transitions) == 3):
        raise InputError("R has a cell for each step, so P must be probabilities")
    steps = _steps("P", transitions, horizon, None, None)
    tables = [_dense(*_in_one_layout(step, None, layout)[::2]) for step in steps]
    if len({table.shape for table in tables}) > 1 or tables[0].ndim != 3:
        raise InputError("the cells of P must all be matrices of one size")
    states, actions, _ = tables[0].shape
    paid = [
        _dense(step, _rewards_layout(step, states, actions, layout or "ssa"))
        for step in _steps(
            "R", rewards, horizon if len(steps) == 1 else len(steps), states, actions
        )
    ]
    if len({table.shape for table in paid}) > 1:
        raise InputError("the cells of R must all be of one size")
    count = max(len(tables), len(paid))
    if (
        count == states
        and count > len(paid)
        and layout is None
        and _may_count_steps(rewards, count, actions)
    ):
        raise InputError(
            f"R could count steps or states first, as there are {count} of each. Store it as cells "
            "R{h, a} with a reward for each state, or as a plain array R(h, s, a, s′)"
        )
    if paid[0].shape in ((states, actions), tables[0].shape):
        rewards = np.broadcast_to(paid, (count, *paid[0].shape))
    stacked = np.broadcast_to(tables, (count, *tables[0].shape))
    return (stacked, rewards, "sas") if count > 1 else (tables[0], paid[0], "sas")


def _may_count_steps(rewards: Any, steps: int, actions: int) -> bool:
    """Whether it is R{h, a} or R(h, s, a) just as well as R{s, a} or R(s, s′, a)."""
    if isinstance(rewards, list):
        return isinstance(rewards[0], list)
    return rewards.shape == (steps, steps, actions)


def _steps(name: str, cells: Any, horizon: Any, states: Any, actions: Any) -> list[Any]:
    """What each step has, or only what all of them share. The sizes may be unknown."""
    if not _is_nested(cells):
        is_by_step = isinstance(cells, list) and len(cells) == horizon != actions
        return cells if is_by_step and cells[0].shape == (states, actions) else [cells]
    if not isinstance(cells[0], list):
        if cells[0].ndim == 3 and cells[0].shape[2] == len(cells) and name == "P":
            raise InputError(
                "P could be P{h}(s, s′, a) or P{a}(s, s′, h). Store it as an array P(h, s, a, s′)"
            )
        return cells
    if {len(row) for row in cells} != {len(cells[0])} or _is_nested(cells[0]):
        raise InputError(f"{name} must have one matrix for each step and action")
    shape, size = (len(cells), len(cells[0])), cells[0][0].shape
    if size == (1, 1) or (name == "P" and 1 in size):  # a cell for each state and action
        return [[np.vstack([np.ravel(row[a]) for row in cells]) for a in range(shape[1])]]
    fits = [n == horizon and actions in (None, other) for n, other in (shape, shape[::-1])]
    if sum(fits) != 1:
        raise InputError(
            f"{name} is a cell array of {shape[0]}×{shape[1]}, and "
            + ("no horizon says" if horizon is None else f"the horizon {horizon} does not show")
            + " which of the two counts the steps. Give one that does, or store it as a plain "
            f"array {name}(h, s, a, s′)"
        )
    return cells if fits[0] else list(map(list, zip(*cells, strict=True)))


def _dense(table: Any, layout: str | None) -> Floats:
    """One step's P or R, with the state first and then the action."""
    if isinstance(table, list):
        cells = [cell.toarray() if hasattr(cell, "toarray") else cell for cell in table]
        if isinstance(stacked := _stacked(cells, "sas"), list):
            raise InputError("the cells of P, and those of R, must all be of one size")
        return stacked
    table = table.toarray() if hasattr(table, "toarray") else table
    return in_sas_order(table, layout or "sas") if table.ndim == 3 else table


def _in_one_layout(
    transitions: Any, rewards: object, layout: str | None
) -> tuple[Any, Any, str | None]:
    """P and R may each be a cell array, with a matrix for each action, or an array of its own.

    Returns both in one layout, which is None if nothing shows that it is not the default.
    """
    if isinstance(transitions, list) and transitions and np.ndim(transitions[0]):
        layout, states, actions = layout or "ssa", transitions[0].shape[0], len(transitions)
        layout = _rewards_layout(rewards, states, actions, layout)
    elif _is_next_state_table(transitions, rewards):
        transitions = _counted_from_0(transitions, transitions.shape[layout == "ass"])
    elif layout is None and isinstance(transitions, np.ndarray) and _is_toolbox_array(transitions):
        transitions, layout = np.atleast_3d(transitions), "ssa"
    return _stacked(transitions, layout), _stacked(rewards, layout), layout


def _is_next_state_table(transitions: object, rewards: object) -> bool:
    """P(s, s′) of two states and one action could be one too, but has no rewards [S, A]."""
    if not (isinstance(transitions, np.ndarray) and lists_next_states(transitions)):
        return False
    is_matrix = len(transitions) == transitions.shape[1] and (transitions.sum(axis=1) == 1).all()
    return not is_matrix or getattr(rewards, "shape", ()) == (2, 2)


def _rewards_layout(rewards: object, states: int, actions: int, preferred: str) -> str:
    shapes = {
        "ssa": (states, states, actions),
        "ass": (actions, states, states),
        "sas": (states, actions, states),
    }
    fitting = [
        name for name, shape in shapes.items() if getattr(rewards, "shape", ())[-3:] == shape
    ]
    return preferred if preferred in fitting or not fitting else fitting[0]


def _is_toolbox_array(transitions: Any) -> bool:
    """Whether it can be P(s, s′, a), and cannot be [S, A, S]."""
    if (
        transitions.ndim not in (2, 3)
        or len(transitions) != transitions.shape[1]
        or transitions.dtype.kind not in "biuf"
    ):
        return False
    if transitions.ndim == 2 or len(transitions) != transitions.shape[2]:
        return True
    misses = [np.abs(transitions.sum(axis=axis) - 1).clip(max=1) for axis in (1, 2)]
    return bool(misses[0].sum() < misses[1].sum() and misses[1].max() > ROUNDING_MISS)


def _stacked(cells: object, layout: str | None) -> Any:
    """A cell array as an array in this layout. Sparse matrices stay a list, which has none."""
    if not (isinstance(cells, list) and cells and all(hasattr(c, "shape") for c in cells)):
        return cells
    are_vectors = all(1 in cell.shape for cell in cells) and max(cells[0].shape) > 1
    if are_vectors:  # of each action's rewards
        return np.column_stack([np.ravel(c.toarray() if hasattr(c, "tocoo") else c) for c in cells])
    if any(hasattr(cell, "tocoo") for cell in cells) or len({cell.shape for cell in cells}) > 1:
        return cells
    return np.stack(cells, axis=(layout or "sas").index("a"))
