"""Reading a model from a file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.exchange.episode import UNKNOWN, ending

from .. import archives, checks
from ..errors import InputError, note, placed
from ..models.changing import SAVED
from ..models.distributions import check_nonnegative
from ..models.gym import MODEL_OPTIONS
from ..models.mdp import MDP, LinearMDP, TabularMDP, from_outcomes, model_of
from ..models.model import uniform_policy
from ..models.outcomes import Outcomes
from . import variables as names
from .matlab_tables import from_matlabs_habits
from .text import require_file

SHEET_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (".npz", ".mat", *SHEET_SUFFIXES)

_ARRAY_OPTIONS = ("layout", "terminal", "can_end", *names.NAMED_BY_OPTION)
_NEUTRAL = {"discount": 1, "terminal": False, "can_end": False, "offered": True}


def load_env(path: checks.AnyPath, horizon: int | None = None, **options: Any) -> MDP:
    """Read a model from an .npz, .mat or .csv file.

    `horizon` and the options override what the file says. They are `discount`, `initial`, `noise`,
    `noise_scale`, `return_bound`, `name` and, for arrays, `layout`, `terminal` and `can_end`. In a
    .csv file a state is known by its label, and so is `initial`; `encoding` names a code page such
    as "cp1251".

    Arrays with other names are read by naming them: `transitions="tx", rewards="r", initial="d"`.

    Returns
    -------
    TabularMDP or LinearMDP

    Examples
    --------
    >>> abfsim.make_env("riverswim", horizon=12).save("river.npz")
    >>> abfsim.load_env("river.npz").horizon
    12
    """
    path = Path(path)
    suffix = checks.choice(f"kind of model file in {path}:", path.suffix.lower(), SUFFIXES)
    require_file(path)
    of_its_kind = ("encoding",) if suffix in SHEET_SUFFIXES else _ARRAY_OPTIONS
    for key in options:
        checks.choice("option", key, ("discount", *MODEL_OPTIONS, *of_its_kind))
    options = {"name": path.name} | {key: v for key, v in options.items() if v is not None}
    horizon = None if horizon is None else checks.horizon(horizon)
    with placed(path):
        if suffix in SHEET_SUFFIXES:
            from .model_sheet import read_model_sheet  # pandas is slow to import

            env: MDP = read_model_sheet(path, horizon, options)
        else:
            env, options = _read_arrays(path, options | ({"horizon": horizon} if horizon else {}))
    if "initial" not in options:
        _note_idle_start(path, env)
    return env


def read_phases(source: Any, base: Path) -> tuple[Any, Any]:
    """The arguments of `with_rewards`, from a study's table or from an .npz file within `base`."""
    is_table = isinstance(source, Mapping)
    found = source if is_table else archives.read_arrays(base / str(source))
    if sorted(found) != ["lengths", "rewards"]:
        raise InputError(
            f"{'with_rewards' if is_table else source} must hold just rewards and lengths, and it "
            f"has {', '.join(found) or 'nothing'}"
        )
    return found["rewards"], found["lengths"]


def _note_idle_start(path: Path, env: MDP) -> None:
    """Note a start from which every regret is 0, as a file's first state often is."""
    model = model_of(env)
    uniform = model.policy_values(uniform_policy(env.horizon, env.offered))
    can_gain = model.optimal_values - uniform > 1e-9 * model.scale.span
    if can_gain.any() and not model.changes and not can_gain[start := int(env.initial.argmax())]:
        note(
            f"{path}: the episode starts in state {env.state_labels[start]!r} by default, and from "
            "there every policy is worth the same. Choose another with initial="
        )


def _read_arrays(path: Path, options: dict[str, Any]) -> tuple[MDP, dict[str, Any]]:
    """The model, and all that the file and the options say."""
    variables, meanings = names.read_variables(path, options)
    if path.suffix.lower() == ".mat":
        variables = from_matlabs_habits(variables, options)
    variables = options | variables
    kinds = [kind for kind in _BUILDERS if variables.keys() >= set(kind)]
    if not kinds:
        raise InputError(
            "a model needs transitions and rewards (or P and R), or features, psi and theta; it "
            f"has {', '.join(meanings) or 'no array'}. Name others as in transitions=NAME"
        )
    if len(kinds) > 1:
        raise InputError("it holds both a linear and a tabular model; keep one")
    build, own_options = _BUILDERS[kinds[0]]
    taken = (*kinds[0], *own_options, "horizon", *MODEL_OPTIONS)
    for name in sorted(_NEUTRAL.keys() - set(taken)):
        if np.any(np.asarray(variables.get(name, _NEUTRAL[name])) != _NEUTRAL[name]):
            raise InputError(
                f"{name} needs a table of transitions and rewards, which this is not. Remove it"
                + ", or multiply each theta[h] by discount^h" * (name == "discount")
            )
    env = build(**_among(variables, *taken))
    if phases := _among(variables, *SAVED):
        if len(phases) < len(SAVED):
            raise InputError(f"rewards that change need both {' and '.join(SAVED)}")
        env = env.with_rewards(*phases.values(), **_among(variables, "name", "return_bound"))
    known = (*taken, *SAVED, *_NEUTRAL, *options)
    if unused := [name for name, meaning in meanings.items() if meaning not in known]:
        note(
            f"{path}: {', '.join(unused)} went unused. Name an array that belongs to the model, as "
            "in initial=NAME, terminal=NAME or discount=NAME"
        )
    return env, variables


def _linear(features: Any, theta: Any, **options: Any) -> LinearMDP:
    is_vector = np.ndim(theta) == 2 and 1 in np.shape(theta)  # MATLAB has no other vectors
    if is_vector and (np.size(theta),) == np.shape(features)[2:]:
        theta = np.ravel(theta)
    return LinearMDP(features, theta=theta, **options)


def _among(variables: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: variables[name] for name in names if name in variables}


def _from_saved_outcomes(**variables: Any) -> TabularMDP:
    """What `TabularMDP.save` writes."""
    shape, rows, next_states, probabilities, rewards = (
        checks.finite_array(name, variables[name]).ravel() for name in names.OUTCOMES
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
    options = _among(variables, "discount", *names.LABELS, *MODEL_OPTIONS)
    return from_outcomes(outcomes.normalised("outcome row {}".format), horizon, **options)


# For the arrays that make a kind of model: what builds it, and the options that only it takes.
_BUILDERS: dict[tuple[str, ...], tuple[Callable[..., MDP], tuple[str, ...]]] = {
    ("transitions", "rewards"): (TabularMDP, ("layout", *_NEUTRAL, *names.LABELS)),
    names.LINEAR: (_linear, ()),
    names.OUTCOMES: (_from_saved_outcomes, ("discount", *names.LABELS)),
}
