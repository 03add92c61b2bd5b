"""Turning transition and reward arrays, dense or sparse and in any layout, into outcomes."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints
from abfsim_kernels.exchange.episode import ending

from .. import checks
from ..errors import InputError
from .distributions import check_nonnegative
from .endings import Ends, terminal_states, with_remainders
from .outcomes import Outcomes, require_room

# Where state, action and next state stand among the last three axes.
LAYOUTS = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}
_AXIS_NAMES = {"sas": "[S, A, S]", "ass": "[A, S, S]", "ssa": "[S, S, A]"}


class _Unstated(str):
    """A default that can be told from the same word given on purpose."""


UNSTATED_LAYOUT = _Unstated("sas")

Entries = tuple[Ints, Ints, Ints, Ints]  # layer, state, action, next state


def outcomes_from_arrays(
    transitions: object,
    rewards: object,
    horizon: int | None,
    layout: str,
    offered: object,
    ends: Ends,
) -> tuple[Outcomes, int | None, bool, bool]:
    """The outcomes and any horizon.

    Then whether the rewards depend on the next state, and whether the layout had to be assumed.
    """
    layout = checks.choice("layout", layout, LAYOUTS)
    transitions, rewards = _listed(transitions), _listed(rewards)
    shape: tuple[int | None, int, int]
    if is_listed := not _is_sparse(transitions) and lists_next_states(transitions):
        transitions = _as_matrices(np.asarray(transitions), layout)
    if _is_sparse(transitions):
        shape, entries, probabilities = _sparse_entries("transitions", transitions, layout)
    else:
        shape, entries, probabilities = _dense_entries(transitions, layout)
    steps, states, actions = shape
    horizon = steps if horizon is None else horizon
    if horizon is None and ends.discount == 1:
        raise InputError(
            "horizon is missing, and transitions has no axis for the step. Give it, or a discount"
        )
    horizon = None if horizon is None else checks.horizon(horizon)
    if steps not in (None, horizon):
        raise InputError(f"horizon is {horizon}, but transitions has {steps} steps")
    flags = checks.offered_actions(offered, horizon or 1, states, actions)

    def describe(layer: int, state: int, action: int) -> str:
        step = f"step {layer}, " if steps else ""
        return f"transitions from {step}state {state}, action {action}"

    check_nonnegative(
        probabilities,
        lambda place: (
            f"{describe(*(axis[place] for axis in entries[:3]))} to state {entries[3][place]}"
        ),
    )
    table = _reward_table(rewards, steps, horizon, states, actions, layout)
    listed_layers = 1 if _repeats_one_step(transitions) else steps or 1
    layers = max(listed_layers, len(flags), 1 if _is_sparse(table) else len(table))
    if layers > listed_layers:
        require_room((layers, states, actions), 2 * layers * len(probabilities))
        every_step = np.repeat(np.arange(layers), len(probabilities))
        entries = (every_step, *(np.tile(axis, layers) for axis in entries[1:]))  # type: ignore[assignment]
        probabilities = np.tile(probabilities, layers)
    full = (layers, states, actions)
    flags = np.broadcast_to(flags, full)
    if not _is_sparse(table):
        flags = flags & (table.max(axis=-1) > -np.inf)
    kept = flags[entries[:3]] & (probabilities > 0)
    layer, state, action, next_state = (axis[kept] for axis in entries)
    if _is_sparse(table):
        paid = np.asarray(table[state * actions + action, next_state]).ravel()
    else:
        paid = np.broadcast_to(table, (*full, states))[layer, state, action, next_state]
    rows = np.ravel_multi_index((layer, state, action), full)
    is_last, may_be_empty = _terminal_table(ends, states, actions, layout, table)
    arrivals = np.where(is_last[state, action, next_state], ending(next_state), next_state)
    outcomes = Outcomes(full, rows, arrivals, probabilities[kept], paid)
    may_end = flags & (ends.can_end | may_be_empty & ~outcomes.offered())
    outcomes = with_remainders(outcomes, may_end, 0.0 if table.shape[-1] > 1 else table[..., 0])
    if (empty := flags & ~outcomes.offered()).any():
        fault = "has the next state -1" if is_listed else "sums to 0, so it is no distribution"
        raise InputError(
            f"the row of {describe(*checks.first_place(empty))} {fault}. If the state lacks that "
            "action, say so with offered=. If the episode ends there, say so with terminal= or "
            "can_end=True"
        )
    if np.isneginf(paid).any():
        outcomes = outcomes.without(outcomes.forbidden())
    if len(stuck := np.argwhere(~outcomes.offered().any(axis=2))):
        raise InputError(f"state {stuck[0, 1]} has no action: each one's reward is -inf")
    outcomes = outcomes.normalised(
        lambda row: f"the row of {describe(*map(int, np.unravel_index(row, full)))}",
        ". If what it lacks is the chance that the episode ends, pass can_end=True",
    )
    is_cube = layout is UNSTATED_LAYOUT and states == actions and not _is_sparse(transitions)
    is_assumed = is_cube and _order_matters(np.asarray(transitions), table)
    return outcomes, horizon, table.shape[-1] > 1, is_assumed


def _terminal_table(
    ends: Ends, states: int, actions: int, layout: str, rewards: Any
) -> tuple[Flags, Flags]:
    """The steps that end an episode [S, A, S], and the rows [S, A] that need no next state."""
    shape, given = (
        (states, actions, states),
        np.asarray([] if ends.terminal is None else ends.terminal),
    )
    is_by_pair = given.shape == shape[:2] and min(given.shape) > 1
    if is_by_pair or given.ndim == 3:
        flags = checks.finite_array("terminal", given) != 0
        flags = flags[..., None] if is_by_pair else in_sas_order(flags, layout)
        if is_by_pair or flags.shape == shape:
            return np.broadcast_to(flags, shape), np.asarray(flags.all(axis=2))
    if np.squeeze(given).ndim > 1:
        raise InputError(
            f"terminal must have shape [S], [S, A] = {shape[:2]} or {_AXIS_NAMES[layout]}, "
            f"not {given.shape}"
        )
    flags = terminal_states(given, states, ends.state_labels)
    if actions > 1 and rewards.shape == (1, states, 1, 1) and rewards.ravel()[flags].any():
        raise InputError(
            "rewards [S] are paid for acting in a state, so a terminal state's would never be. To "
            "pay it on arrival, give rewards the shape of transitions; otherwise make it 0"
        )
    return np.broadcast_to(flags, shape), flags[:, None]


def lists_next_states(transitions: object) -> bool:
    """Whether it is a table of whole numbers, which could not be rows of probabilities [S·A, S]."""
    if getattr(transitions, "ndim", 2) != 2:
        return False
    table = checks.finite_array("transitions", transitions)
    if table.ndim != 2 or (table != np.floor(table)).any():
        return False
    is_one_hot = table.min() >= 0 and (table.sum(axis=1) == 1).all()
    return not (is_one_hot and len(table) > 2 and len(table) % table.shape[1] == 0)


def _as_matrices(next_states: Any, layout: str) -> list[Any]:
    """A sparse matrix for each action. The next state −1 leaves its row empty."""
    import scipy.sparse

    by_action = next_states if layout == "ass" else next_states.T
    states = by_action.shape[1]
    if (is_bad := (next_states < -1) | (next_states >= states)).any():
        place = checks.first_place(is_bad)
        raise InputError(
            f"transitions{checks.index_text(place)} is {next_states[place]:g}, and next states "
            f"run from 0 to {states - 1}, with -1 for an end"
        )
    identity = scipy.sparse.eye(states + 1, states, format="csr")
    return [identity[arrivals.astype(int)] for arrivals in by_action]


def _repeats_one_step(transitions: Any) -> bool:
    """Whether it is a view of one step, as a stationary model's own is. A copy could be huge."""
    return getattr(transitions, "ndim", 0) == 4 and transitions.strides[0] == 0


def _order_matters(transitions: Floats, rewards: Any) -> bool:
    arrays = [transitions, rewards] if np.shape(rewards)[-1] > 1 else [transitions]
    return any(_is_sparse(array) or (array != array.swapaxes(-3, -2)).any() for array in arrays)


def _listed(value: Any) -> Any:
    """pymdptoolbox keeps a matrix for each action in an object array."""
    is_objects = isinstance(value, np.ndarray) and value.dtype == object
    return (
        list(value.ravel()) if is_objects and np.ndim(value.flat[0] if value.size else 0) else value
    )


def _is_sparse(value: object) -> bool:
    matrices = value if isinstance(value, list | tuple) and value else [value]
    return any(hasattr(matrix, "tocoo") for matrix in matrices)


def in_sas_order(array: Floats, layout: str) -> Floats:
    leading = array.ndim - 3
    return array.transpose(*range(leading), *(leading + axis for axis in LAYOUTS[layout]))


def _dense_entries(
    transitions: Any, layout: str
) -> tuple[tuple[int | None, int, int], Entries, Floats]:
    listed = transitions[:1] if _repeats_one_step(transitions) else transitions
    given = checks.finite_array("transitions", listed)
    fitting = [name for name in LAYOUTS if given.ndim in (3, 4) and _is_square(given, name)]
    if layout not in fitting:
        hint = "".join(f" It looks like {_AXIS_NAMES[n]}: pass layout={n!r}." for n in fitting[:1])
        raise InputError(
            f"transitions must have shape {_AXIS_NAMES[layout]}, or that with H in front, "
            f"or list the next states [S, A], not {np.shape(transitions)}.{hint}"
        )
    ordered = in_sas_order(given, layout)
    layered = ordered.reshape(-1, *ordered.shape[-3:])
    require_room(layered.shape[:3], 2 * int(np.count_nonzero(layered)))
    entries: Any = np.nonzero(layered)
    steps = len(transitions) if given.ndim == 4 else None
    return (steps, layered.shape[1], layered.shape[2]), entries, layered[entries]


def _is_square(array: Floats, layout: str) -> bool:
    shape = in_sas_order(array, layout).shape
    return shape[-3] == shape[-1]


def _sparse_entries(
    name: str, value: Any, layout: str
) -> tuple[tuple[None, int, int], Entries, Floats]:
    """The entries of one matrix [S·A, S] or [A·S, S], or of a list of A matrices [S, S]."""
    import scipy.sparse

    is_list = isinstance(value, list | tuple)
    if layout == "ssa" and not is_list:
        raise InputError(f"sparse {name} has no layout 'ssa'; give a list of A matrices [S, S]")
    matrices = [scipy.sparse.coo_matrix(matrix) for matrix in (value if is_list else [value])]
    rows, states = matrices[0].shape
    if any(m.shape != (states, states) for m in matrices) if is_list else rows % max(states, 1):
        raise InputError(
            f"sparse {name} must be one matrix [S·A, S] or a list of A matrices [S, S], "
            f"not of shape {', '.join(str(matrix.shape) for matrix in matrices)}"
        )
    actions = len(matrices) if is_list else rows // states
    stacked = scipy.sparse.vstack(matrices).tocoo()
    stacked.sum_duplicates()
    row, next_state = stacked.row.astype(np.int64), stacked.col.astype(np.int64)
    state, action = (
        (row % states, row // states) if is_list or layout == "ass" else np.divmod(row, actions)
    )
    is_valid = np.isfinite(stacked.data) | (np.isneginf(stacked.data) & (name == "rewards"))
    if not is_valid.all():
        bad = int(np.argmin(is_valid))
        raise InputError(
            f"{name} from state {state[bad]}, action {action[bad]} to state {next_state[bad]} "
            f"is {stacked.data[bad]}; every entry must be finite"
        )
    entries = (np.zeros_like(state), state, action, next_state)
    return (None, states, actions), entries, stacked.data.astype(float)


def _reward_table(
    rewards: Any, steps: int | None, horizon: int | None, states: int, actions: int, layout: str
) -> Any:
    """An array that broadcasts to [H, S, A, S], or a sparse matrix [S·A, S]."""
    if hasattr(rewards, "toarray") and rewards.shape == (states, actions):
        rewards = rewards.toarray()
    if _is_sparse(rewards):
        import scipy.sparse

        shape, (_, state, action, next_state), paid = _sparse_entries("rewards", rewards, layout)
        if shape[1:] != (states, actions):
            raise InputError(f"sparse rewards have S, A = {shape[1:]}, not {(states, actions)}")
        places = (state * actions + action, next_state)
        return scipy.sparse.csr_matrix((paid, places), shape=(states * actions, states))
    given = checks.finite_array("rewards", rewards, also=-np.inf)
    by_outcome = given.ndim in (3, 4) and in_sas_order(given, layout).shape in (
        (states, actions, states),
        (horizon, states, actions, states),
    )
    by_step = given.shape == (horizon, states, actions)
    if by_step and by_outcome and steps is None and states > 1:
        raise InputError(
            f"rewards of shape {given.shape} could be [H, S, A] or {_AXIS_NAMES[layout]}. "
            "Give them all four axes: step, state, action and next state"
        )
    if by_step or given.shape == (states, actions):
        return given.reshape(-1, states, actions, 1)
    if by_outcome:
        return in_sas_order(given, layout).reshape(-1, states, actions, states)
    if given.shape in ((states,), (states, 1), (1, states)):
        return given.reshape(1, states, 1, 1)
    raise InputError(
        f"rewards must have shape [S, A] = {(states, actions)}, [H, S, A] = "
        f"{(horizon, states, actions)}, [S], or that of transitions, not {given.shape}"
    )
