"""Reading a model from a file."""

from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.exchange.episode import UNKNOWN, ending

from .. import archives, checks
from ..errors import InputError, note, placed
from ..models.distributions import check_nonnegative
from ..models.gym import MODEL_OPTIONS
from ..models.mdp import MDP, LinearMDP, TabularMDP, from_outcomes, model_of
from ..models.model import uniform_policy
from ..models.outcomes import Outcomes
from .matlab import in_one_layout, read_matlab
from .text import require_file

SHEET_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (".npz", ".mat", *SHEET_SUFFIXES)

_ALIASES = {"p": "transitions", "r": "rewards"}
_LINEAR = ("features", "psi", "theta")
_OUTCOMES = tuple(f"outcome_{name}" for name in Outcomes.__annotations__)
_SCALARS = ("horizon", "noise", "noise_scale", "return_bound", "layout")
_TABULAR_OPTIONS = ("layout", "offered", "state_labels", "action_labels")
_OPTIONS = (*_SCALARS, *_TABULAR_OPTIONS, "initial")
_NAMED_BY_OPTION = ("transitions", "rewards", *_LINEAR, "offered", "state_labels", "action_labels")
_NAMES = {*_ALIASES, *_ALIASES.values(), *_LINEAR, *_OUTCOMES, *_OPTIONS}


def load_env(path: checks.AnyPath, horizon: int | None = None, **options: Any) -> MDP:
    """Read a model from an .npz, .mat or .csv file.

    `horizon` and the options override what the file says. They are `initial`, `noise`,
    `noise_scale`, `return_bound`, `name` and, for arrays, `layout`. In a .csv file a state is
    known by its label, and so is `initial`; `encoding` names a code page such as "cp1251".

    Arrays with other names are read by naming them: `transitions="tx", rewards="r", initial="d"`.
    """
    path = Path(path)
    suffix = checks.choice(f"kind of model file in {path}:", path.suffix.lower(), SUFFIXES)
    require_file(path)
    of_its_kind = ("encoding",) if suffix in SHEET_SUFFIXES else ("layout", *_NAMED_BY_OPTION)
    for key in options:
        checks.choice("option", key, MODEL_OPTIONS + of_its_kind)
    options = {"name": path.name} | {key: v for key, v in options.items() if v is not None}
    horizon = None if horizon is None else checks.horizon(horizon)
    with placed(path):
        if suffix in SHEET_SUFFIXES:
            from .model_sheet import read_model_sheet  # pandas is slow to import

            env: MDP = read_model_sheet(path, horizon, dict(options))
        else:
            options = _variables(path, options) | ({"horizon": horizon} if horizon else {})
            env = _from_variables(options)
    if "initial" not in options:
        _note_idle_start(path, env)
    return env


def _note_idle_start(path: Path, env: MDP) -> None:
    """Note a start from which every regret is 0, as a file's first state often is."""
    model = model_of(env)
    uniform = model.policy_values(uniform_policy(env.horizon, env.offered))
    can_gain = model.optimal_values - uniform > 1e-9 * model.scale.span
    if can_gain.any() and not can_gain[start := int(env.initial.argmax())]:
        note(
            f"{path}: the episode starts in state {env.state_labels[start]!r} by default, and from "
            "there every policy is worth the same. Choose another with initial="
        )


def _variables(path: Path, options: dict[str, Any]) -> dict[str, Any]:
    """The file's arrays under abfsim's names, and the options that name no array."""
    is_matlab, found = path.suffix.lower() == ".mat", []
    named = {
        key: options[key]
        for key in (*_NAMED_BY_OPTION, "initial")
        if isinstance(options.get(key), str)
    }

    def is_wanted(name: str) -> bool:
        found.append(name)
        is_replaced = _ALIASES.get(name.lower(), name.lower()) in named.keys() - {"initial"}
        return name in named.values() or (name.lower() in _NAMES and not is_replaced)

    loaded = (read_matlab if is_matlab else archives.read_arrays)(path, is_wanted)
    if named.get("initial") not in loaded:  # then it is a state's label
        named.pop("initial", None)
    chosen = {
        key: loaded[checks.choice(f"array for {key}:", name, found)] for key, name in named.items()
    }
    others = {name: value for name, value in loaded.items() if name not in named.values()}
    variables = _named(others) | _named(chosen)
    options = {key: value for key, value in options.items() if key not in named}
    if is_matlab and "initial" not in options:
        _refuse_ambiguous_start(variables.get("initial"))
    variables |= options
    is_tabular = variables.keys() >= {"transitions", "rewards"}
    if not (is_tabular or variables.keys() >= set(_LINEAR) or variables.keys() >= set(_OUTCOMES)):
        raise InputError(
            "a model needs transitions and rewards (or P and R), or features, psi and theta; it "
            f"has {', '.join(found) or 'no array'}. Name others as in transitions=NAME"
        )
    if is_matlab and is_tabular:
        table = in_one_layout(
            variables["transitions"], variables["rewards"], variables.pop("layout", None)
        )
        variables |= {
            n: v
            for n, v in zip(("transitions", "rewards", "layout"), table, strict=True)
            if v is not None
        }
    return variables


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
    common = ("horizon", *MODEL_OPTIONS)
    if is_linear:
        shape = np.shape(theta := variables["theta"])
        if (
            len(shape) == 2
            and 1 in shape
            and (np.size(theta),) == np.shape(variables["features"])[2:]
        ):
            variables["theta"] = np.ravel(theta)  # MATLAB has no vectors
        return LinearMDP(**_among(variables, *_LINEAR, *common))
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
    is_whole = is_whole and UNKNOWN not in next_states and next_states.max() < shape[1]
    if not (is_whole and ending(shape[1]) < next_states.min()):
        raise InputError("its outcome arrays do not fit together")
    check_nonnegative(probabilities, lambda place: f"outcome_probabilities[{place[0]}]")
    sizes = (int(shape[0]), int(shape[1]), int(shape[2]))
    outcomes = Outcomes(sizes, rows.astype(int), next_states.astype(int), probabilities, rewards)
    checks.offered_actions(outcomes.offered(), horizon, *sizes[1:])
    options = _among(variables, "state_labels", "action_labels", *MODEL_OPTIONS)
    return from_outcomes(outcomes.normalised("outcome row {}".format), horizon, **options)
