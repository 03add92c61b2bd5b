"""From a user's sequence of rewards to a model that follows it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.exchange.episode import ENDED, ending

from .. import checks
from ..errors import InputError
from .array_layouts import in_sas_order
from .changing import Changing, ChangingLinear, ChangingTable, paying
from .linear import LinearModel
from .model import Model
from .outcomes import Outcomes
from .tabular import TabularModel

_OPTIONS = ("noise", "noise_scale", "return_bound", "name")
_ROUNDING = 1e-14


def with_rewards(model: Model, rewards: ArrayLike, lengths: ArrayLike, **given: Any) -> Model:
    """The model with other rewards. If all phases are alike, it is an ordinary one."""
    for key in given:
        checks.choice("option of with_rewards", key, _OPTIONS)
    given = {key: value for key, value in given.items() if value is not None}
    model = model.first if isinstance(model, Changing) else model
    sequence: Floats = checks.finite_array("rewards", rewards, also=-np.inf)
    is_table = isinstance(model, TabularModel)
    sequence = _of_table(model, sequence) if is_table else _of_linear(model, sequence)
    is_stationary = (sequence == sequence[:, :1]).all()
    sequence = np.ascontiguousarray(sequence[:, :1] if is_stationary else sequence)
    counts = _checked_lengths(lengths, len(sequence))
    options: dict[str, Any] = {"noise": model.noise, "initial": model.initial, "name": model.name}
    if given.get("noise", model.noise) == model.noise == "gaussian":
        options["noise_scale"] = model.noise_scale
    options |= given
    is_constant = (sequence == sequence[:1]).all()
    if is_constant and _is_own(model, sequence[0]) and given.keys() <= {"name"}:
        return model
    if isinstance(model, LinearModel):
        theta = np.broadcast_to(sequence[0], model.theta.shape)
        first = LinearModel(model.features, model.psi, theta, model.horizon, **options)
        return first if is_constant else ChangingLinear(sequence, counts, first, **options)
    assert isinstance(model, TabularModel)
    options |= {"state_labels": model.state_labels, "action_labels": model.action_labels}
    placed = _placed(model.listed_outcomes(), sequence)
    table = TabularModel(paying(placed, sequence[0]), model.horizon, model.discount, **options)
    table.board, table.steps_cut, table.layout = model.board, model.steps_cut, model.layout
    return table if is_constant else ChangingTable(placed, sequence, counts, table, **options)


def _is_own(model: Model, rewards: Floats) -> bool:
    if isinstance(model, LinearModel):
        return bool((model.theta == rewards).all())
    assert isinstance(model, TabularModel)
    is_same = np.isclose(model.means, rewards[..., 0], rtol=_ROUNDING, atol=0) | ~model.offered
    return rewards.shape[-1] == 1 and bool(is_same.all())


def _checked_lengths(lengths: ArrayLike, phases: int) -> Ints:
    counts = checks.finite_array("lengths", lengths)
    if counts.shape not in ((), (phases,)):
        raise InputError(
            f"lengths must have an entry for each of the {phases:,} phases of rewards, or be one "
            f"number for all, not of shape {counts.shape}"
        )
    is_bad = (counts != np.floor(counts)) | (counts < 1) | (counts > checks.MOST_EPISODES)
    if is_bad.any():
        place = checks.first_place(is_bad)
        checks.episodes(counts[place].item(), f"lengths{checks.index_text(place)}")
    return np.full(phases, counts, np.int64)


def _of_linear(model: Model, sequence: Floats) -> Floats:
    """[phases, H or 1, d]."""
    horizon, dim = model.horizon, model.dim
    if sequence.shape[1:] not in ((dim,), (1, dim), (horizon, dim)):
        raise InputError(
            f"rewards must list each phase's theta, of shape [d] = ({dim},) or [H, d] = "
            f"{(horizon, dim)}, and so cannot have the shape {sequence.shape}"
        )
    return checks.finite_array("rewards", sequence.reshape(len(sequence), -1, dim))


def _of_table(model: Any, sequence: Floats) -> Floats:
    """[phases, H or 1, S, A, 1], or with each next state last, and 0 for an end without one."""
    horizon, states, actions = model.horizon, model.states, model.actions
    shape, steps = sequence.shape[1:], [(), (1,), (horizon,)]
    ordered = in_sas_order(sequence, model.layout) if len(shape) >= 3 else sequence
    by_outcome = ordered.shape[1:] in [(*n, states, actions, states) for n in steps]
    by_pair = shape in [(*n, states, actions) for n in steps]
    if by_pair and by_outcome and "pair" not in model.reward_forms:
        raise InputError(
            f"rewards of shape {shape} may be [H, S, A], or shaped like the transitions. Give them "
            "all four axes: step, state, action and next state"
        )
    if shape == (states,):
        return np.repeat(sequence[:, None, :, None, None], actions, axis=3)
    if by_pair:
        return sequence.reshape(len(sequence), -1, states, actions, 1)
    if by_outcome:
        ordered = ordered.reshape(len(sequence), -1, states, actions, states)
        return np.pad(ordered, [(0, 0)] * 4 + [(0, 1)])
    raise InputError(
        f"rewards must list each phase's, of shape [S], [S, A] = {(states, actions)} or that of "
        f"the transitions, the last two also with H = {horizon} in front. So they cannot have the "
        f"shape {sequence.shape}"
    )


def _placed(outcomes: Outcomes, sequence: Floats) -> Outcomes:
    """Outcomes whose rewards are their places in a phase. Other places are set to 0."""
    _, layers, states, actions, width = sequence.shape
    outcomes = outcomes.repeated(layers)
    arrivals = outcomes.next_states
    arrivals = np.where(arrivals < ENDED, ending(arrivals), arrivals) % width
    places = outcomes.rows % (layers * states * actions) * width + arrivals
    is_used = np.isin(np.arange(sequence[0].size), places).reshape(sequence[0].shape)
    sequence[:, ~is_used] = 0.0
    if sequence.min() == -np.inf:
        phase, _, state, action, _ = checks.first_place(sequence == -np.inf)
        raise InputError(
            f"rewards[{phase}] is -inf for state {state}, action {action}, which the model offers. "
            "Only rewards can change, not the actions"
        )
    return replace(outcomes, rewards=places.astype(float))
