"""Reading a model from a file."""

from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.exchange.episode import ENDED

from .. import archives, checks
from ..errors import InputError, note, placed
from ..models.distributions import check_nonnegative
from ..models.gym import MODEL_OPTIONS
from ..models.mdp import MDP, LinearMDP, TabularMDP, from_outcomes
from ..models.outcomes import Outcomes
from .matlab import read_matlab
from .text import require_file

SHEET_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (".npz", ".mat", *SHEET_SUFFIXES)

_ALIASES = {"p": "transitions", "r": "rewards"}
_LINEAR = ("features", "psi", "theta")
_OUTCOMES = tuple(f"outcome_{name}" for name in Outcomes.__annotations__)
_SCALARS = ("horizon", "noise", "noise_scale", "return_bound", "layout")
_TABULAR_OPTIONS = ("layout", "offered", "state_labels", "action_labels")
_OPTIONS = (*_SCALARS, *_TABULAR_OPTIONS, "initial")
_NAMES = {*_ALIASES, *_ALIASES.values(), *_LINEAR, *_OUTCOMES, *_OPTIONS}


def load_env(path: checks.AnyPath, horizon: int | None = None, **options: Any) -> MDP:
    """Read a model from an .npz, .mat or .csv file.

    `horizon` and the options override what the file says. They are `initial`, `noise`,
    `noise_scale`, `return_bound`, `name` and, for arrays, `layout`. In a .csv file a state is
    known by its label, and so is `initial`.
    """
    path = Path(path)
    suffix = checks.choice(f"kind of model file in {path}:", path.suffix.lower(), SUFFIXES)
    require_file(path)
    for key in options:
        checks.choice("option", key, MODEL_OPTIONS + ("layout",) * (suffix not in SHEET_SUFFIXES))
    options = {"name": path.name} | {key: v for key, v in options.items() if v is not None}
    horizon = None if horizon is None else checks.horizon(horizon)
    with placed(path):
        if suffix in SHEET_SUFFIXES:
            from .model_sheet import read_model_sheet  # pandas is slow to import

            return read_model_sheet(path, horizon, options)
        is_matlab = suffix == ".mat"
        variables = _named(read_matlab(path, _NAMES) if is_matlab else archives.read_arrays(path))
        if is_matlab and "initial" not in options:
            _refuse_ambiguous_start(variables.get("initial"))
        return _from_variables(variables | options | ({"horizon": horizon} if horizon else {}))


def _named(loaded: dict[str, Any]) -> dict[str, Any]:
    """The variables that mean something, under one name each and without MATLAB's extra axes."""
    variables: dict[str, Any] = {}
    for given, value in loaded.items():
        if given.lower() not in _NAMES:
            continue
        name = _ALIASES.get(given.lower(), given.lower())
        if name in variables:
            raise InputError(f"it has {name} twice, the second time as {given}")
        if name in _SCALARS or (name == "initial" and np.size(value) == 1):
            if np.size(value) != 1:
                raise InputError(f"{given} must be a single value, not of shape {np.shape(value)}")
            value = np.asarray(value).item()
        elif name == "initial" or name.endswith("_labels"):
            value = np.ravel(value)
        variables[name] = value
    return variables


def _refuse_ambiguous_start(initial: Any) -> None:
    if isinstance(initial, int | float) and initial != 0:
        raise InputError(
            f"initial = {initial:g} may count from 1, as MATLAB does, or from 0. Store it as a "
            "vector of probabilities, or pass initial= as an index from 0"
        )


def _from_variables(variables: dict[str, Any]) -> MDP:
    is_linear = all(name in variables for name in _LINEAR)
    is_tabular = "transitions" in variables and "rewards" in variables
    if is_linear and is_tabular:
        raise InputError("it holds both a linear and a tabular model; keep one")
    if all(name in variables for name in _OUTCOMES):
        return _from_saved_outcomes(variables)
    if not (is_linear or is_tabular):
        found = ", ".join(name for name in variables if name != "name") or "none of them"
        raise InputError(
            "a model needs transitions and rewards (or P and R), or features, psi and theta; "
            f"it has {found}"
        )
    common = ("horizon", *MODEL_OPTIONS)
    if is_linear:
        theta = variables["theta"]
        if np.ndim(theta) == 2 and np.ndim(variables["psi"]) == 2 and np.shape(theta)[0] == 1:
            variables["theta"] = theta[0]  # MATLAB has no vectors
        return LinearMDP(**_among(variables, *_LINEAR, *common))
    transitions = variables["transitions"]
    if isinstance(transitions, list) and not any(hasattr(m, "tocoo") for m in transitions):
        variables["layout"] = "ass"  # a cell array with a matrix for each action
    elif "layout" not in variables and isinstance(transitions, np.ndarray):
        sizes = transitions.shape[-3:]
        if len(sizes) == 3 and len(set(sizes)) == 1 and sizes[0] > 1:
            note(
                f"{variables['name']} has as many actions as states, so its shape does not show "
                "its layout. It was read as [S, A, S]; pass layout= to say which"
            )
    return TabularMDP(**_among(variables, "transitions", "rewards", *_TABULAR_OPTIONS, *common))


def _among(variables: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: variables[name] for name in names if name in variables}


def _from_saved_outcomes(variables: dict[str, Any]) -> TabularMDP:
    """What `TabularMDP.save` writes."""
    shape, rows, next_states, probabilities, rewards = (
        checks.finite_array(name, variables[name]).ravel() for name in _OUTCOMES
    )
    horizon = checks.horizon(variables.get("horizon"))
    is_whole = len(shape) == 3 and shape[0] in (1, horizon) and shape.min() >= 1
    is_whole = (
        is_whole and len({len(rows), len(next_states), len(probabilities), len(rewards)}) == 1
    )
    is_whole = is_whole and 0 <= rows.min() <= rows.max() < shape.prod()
    if not (is_whole and ENDED <= next_states.min() <= next_states.max() < shape[1]):
        raise InputError("its outcome arrays do not fit together")
    check_nonnegative(probabilities, lambda place: f"outcome_probabilities[{place[0]}]")
    sizes = (int(shape[0]), int(shape[1]), int(shape[2]))
    outcomes = Outcomes(sizes, rows.astype(int), next_states.astype(int), probabilities, rewards)
    checks.offered_actions(outcomes.offered(), horizon, *sizes[1:])
    options = _among(variables, "state_labels", "action_labels", *MODEL_OPTIONS)
    return from_outcomes(outcomes.normalised("outcome row {}".format), horizon, **options)
