"""The named environments."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Array, Floats

from .. import checks, memory
from ..errors import InputError
from ..specs import spec_text
from .gym import MODEL_OPTIONS, from_gymnasium
from .mdp import MDP, LinearMDP, TabularMDP, model_of

_CONCENTRATION = 0.3
_LARGEST_HYPERCUBE = 32
_PHASE_GROWTH, _PHASES = 1.6, 74  # so many outlast any run


def _dirichlet(rng: np.random.Generator, *shape: int) -> Floats:
    return rng.dirichlet(np.full(shape[-1], _CONCENTRATION), shape[:-1])


def _signs(count: int) -> Array:
    """Every choice of so many signs, a row for each."""
    return 1 - 2 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)


def _hidden_actions(states: int, actions: int, seed: int) -> Floats:
    """Flags [S, A] for one random action of each state."""
    return np.random.default_rng(seed).integers(actions, size=(states, 1)) == np.arange(actions)


def _require(numbers: int) -> None:
    # The arrays themselves, their checked copies, and the kernels'.
    memory.require(32 * numbers, "this environment", "Choose smaller sizes.")


def _table(
    transitions: ArrayLike, rewards: ArrayLike, horizon: int | None = None, **model: Any
) -> MDP:
    return TabularMDP(transitions, rewards, horizon, layout="sas", **model)


def random_linear(
    states: int = 20, actions: int = 4, dim: int = 5, horizon: int = 5, seed: int = 0, **model: Any
) -> MDP:
    """Dirichlet features and factors, different at every step."""
    _require(states * dim * (actions + horizon))
    rng = np.random.default_rng(seed)
    features, psi = _dirichlet(rng, states, actions, dim), _dirichlet(rng, horizon, dim, states)
    return LinearMDP(features, psi, rng.uniform(size=(horizon, dim)), **model)


def random_tabular(
    states: int = 5, actions: int = 3, horizon: int = 5, seed: int = 0, **model: Any
) -> MDP:
    """Dirichlet transitions and uniform mean rewards, the same at every step."""
    _require(4 * states**2 * actions)
    rng = np.random.default_rng(seed)
    transitions = _dirichlet(rng, states, actions, states)
    return _table(transitions, rng.uniform(size=(states, actions)), horizon, **model)


def riverswim(states: int = 6, horizon: int = 20, **model: Any) -> MDP:
    """A small reward at hand (action 0, left), and a large one upstream (action 1, right)."""
    from scipy.sparse import coo_matrix

    checks.whole_number("states", states, least=2)
    _require(40 * states)
    every, moves = np.arange(states), np.tile([0.05, 0.6, 0.35], (states, 1))
    moves[0], moves[-1] = (0.0, 0.4, 0.6), (0.4, 0.6, 0.0)
    arrivals = np.clip(every[:, None] + [-1, 0, 1], 0, states - 1)
    left = coo_matrix((np.ones(states), (every, arrivals[:, 0])), (states, states))
    right = coo_matrix((moves.ravel(), (every.repeat(3), arrivals.ravel())), (states, states))
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1.0
    return _table([left, right], rewards, horizon, **model)


def deepsea(size: int = 8, seed: int = 0, **model: Any) -> MDP:
    """Only moving right `size` times in a row pays, and each such move costs a little."""
    _require(size**3)
    is_right = np.random.default_rng(seed).integers(2, size=(size, size, 1)) == np.arange(2)
    column = np.arange(size)[:, None]
    next_column = np.clip(column + np.where(is_right, 1, -1), 0, size - 1)
    rewards = is_right * ((column == size - 1) - 0.01 / size)
    return _table(np.eye(size)[next_column], rewards, **model)


def gap(
    states: int = 2,
    actions: int = 2,
    horizon: int = 3,
    gap: float = 0.1,
    seed: int = 0,
    **model: Any,
) -> MDP:
    """Uniform transitions; in each state one hidden action pays `gap` more than the others."""
    _require(4 * states**2 * actions)
    is_best = _hidden_actions(states, actions, seed)
    transitions = np.full((states, actions, states), 1 / states)
    return _table(transitions, 0.5 + np.where(is_best, gap, -gap) / 2, horizon, **model)


def phases(
    states: int = 2,
    actions: int = 2,
    horizon: int = 3,
    gap: float = 0.1,
    seed: int = 0,
    **model: Any,
) -> MDP:
    """As `gap`, but all means are low and high by turns, in phases that grow longer."""
    _require(4 * states**2 * actions + _PHASES * states * actions)
    is_best = _hidden_actions(states, actions, seed)
    transitions, low = np.full((states, actions, states), 1 / states), gap * is_best
    lengths = np.ceil(_PHASE_GROWTH ** np.arange(_PHASES))
    return _table(transitions, low, horizon, **model).with_rewards(
        [low, low + (1 - gap)] * (_PHASES // 2),
        lengths,
        **{key: model[key] for key in ("name", "return_bound") if key in model},
    )


def hypercube(dim: int = 4, horizon: int = 3, gap: float = 0.1, seed: int = 0, **model: Any) -> MDP:
    """One state. An action is d − 1 signs, and pays more for each that matches a hidden one."""
    checks.whole_number("dim", dim, least=2, most=_LARGEST_HYPERCUBE)
    _require(2**dim * (dim + horizon) * 8)
    signs = _signs(dim - 1)
    features = np.column_stack([signs, np.ones(len(signs))])[None] / np.sqrt(dim)
    hidden = np.random.default_rng(seed).choice([-1, 1], (horizon, dim - 1))
    theta = np.column_stack([hidden * gap / (2 * (dim - 1)), np.full(horizon, 0.5)])
    psi = np.tile(np.eye(dim)[:, -1:], (horizon, 1, 1))
    return LinearMDP(features, psi * np.sqrt(dim), theta * np.sqrt(dim), **model)


def hidden_door(
    states: int = 4,
    actions: int = 2,
    horizon: int = 5,
    gap: float = 0.1,
    seed: int = 0,
    **model: Any,
) -> MDP:
    """From a random start, one hidden action is likelier to reach the only state that pays."""
    starts = checks.whole_number("states", states, least=3) - 2
    _require(4 * states**2 * actions)
    is_door = _hidden_actions(starts, actions, seed)
    to_good = np.vstack([0.5 + is_door * gap / 2, np.ones(actions), np.zeros(actions)])
    transitions, rewards = np.zeros((states, actions, states)), np.zeros((states, actions))
    transitions[:, :, -2], transitions[:, :, -1], rewards[-2] = to_good, 1 - to_good, 1.0
    defaults = {"initial": (np.arange(states) < starts) / starts, "noise": "none"}
    return _table(transitions, rewards, horizon, **defaults | model)


def rare_goal(dim: int = 5, horizon: int = 6, gap: float = 0.1, seed: int = 0, **model: Any) -> MDP:
    """Waiting for a goal that pays. An action is d − 2 signs, and each right one hastens it."""
    count = checks.whole_number("dim", dim, least=3, most=_LARGEST_HYPERCUBE) - 2
    checks.whole_number("horizon", horizon, least=2)
    _require(2**dim * (dim + horizon) * 8)
    signs, norm = _signs(count), np.sqrt(count + 1)
    features = np.zeros((2, len(signs), dim))
    features[0, :, 0], features[0, :, 1:-1], features[1, :, -1] = 1 / norm, signs / norm, 1.0
    hidden = np.random.default_rng(seed).choice([-1, 1], (horizon, count))
    psi = np.zeros((horizon, dim, 2))
    psi[:, 0], psi[:, -1, 1] = norm * np.array([1 - 1 / horizon, 1 / horizon]), 1.0
    psi[:, 1:-1] = (norm * gap / (3 * count * horizon) * hidden)[..., None] * [-1, 1]
    model.setdefault("noise", "none")
    return LinearMDP(features, psi, np.eye(dim)[-1], **model)


def hidden_slope(
    states: int = 50,
    actions: int = 8,
    dim: int = 6,
    horizon: int = 5,
    gap: float = 0.1,
    seed: int = 0,
    **model: Any,
) -> MDP:
    """Half of the states pay. Pairs near a hidden direction lead there more often."""
    checks.whole_number("states", states, least=2)
    checks.whole_number("dim", dim, least=3)
    _require(states * dim * (actions + horizon))
    rng = np.random.default_rng(seed)
    directions, hidden = (
        rng.standard_normal((*n, dim - 2)) for n in ((states, actions), (horizon,))
    )
    directions, hidden = (
        x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (directions, hidden)
    )
    features, psi = _two_halves(directions, gap * hidden)
    model.setdefault("noise", "none")
    return LinearMDP(features / np.sqrt(2), psi / np.sqrt(2), np.sqrt(2) * np.eye(dim)[-2], **model)


def two_cubes(
    states: int = 20,
    dim: int = 6,
    horizon: int = 4,
    gap: float = 0.1,
    seed: int = 0,
    **model: Any,
) -> MDP:
    """An action is two lists of signs. One sets its reward, and the other where it leads."""
    checks.whole_number("states", states, least=2)
    count, is_odd = divmod(checks.whole_number("dim", dim, 4, _LARGEST_HYPERCUBE) - 2, 2)
    if is_odd:
        raise InputError(f"dim must be even, since each cube takes half of dim − 2, not {dim}")
    _require(states * dim * (4**count + horizon))
    rng, norm = np.random.default_rng(seed), np.sqrt(2 * count + 1)
    corners = _signs(2 * count) * rng.choice([-1, 1], (states, 1, 2 * count))
    for_rewards, for_moves = gap / count * rng.choice([-1, 1], (2, horizon, count))
    features, psi = _two_halves(corners, np.hstack([0 * for_moves, for_moves]))
    theta = np.hstack([for_rewards / 4, 0 * for_rewards, np.tile([0.75, 0.25], (horizon, 1))])
    return LinearMDP(features / norm, psi * norm / 2, theta * norm, **model)


def _two_halves(vectors: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """φ and 2ψ, where the odd states are good. φ is a pair's vector, and flags for good and bad.

    The next state is good with probability (1 + ⟨vector, slope_h⟩)/2, and uniform within its half.
    """
    states, actions, _ = vectors.shape
    halves = np.arange(states) % 2 == np.array([[1], [0]])
    flags = np.broadcast_to(halves.T[:, None], (states, actions, 2))
    good, bad = halves / halves.sum(axis=1, keepdims=True)
    levels = np.broadcast_to(good + bad, (len(slopes), 2, states))
    psi = np.concatenate([slopes[..., None] * (good - bad), levels], axis=1)
    return np.dstack([vectors, flags]), psi


def good_bad(
    size: int = 4, actions: int = 5, horizon: int = 100, seed: int = 0, **model: Any
) -> MDP:
    """A cycle of good and bad states. One hidden action is likely to reach the next good one."""
    states = 2 * size + 1
    _require(4 * states**2 * actions)
    is_best = _hidden_actions(states, actions, seed)
    every, transitions = np.arange(states), np.zeros((states, actions, states))
    next_good = 1 + 2 * ((every + 1) // 2 % size)  # the start is 0, and each bad state is even
    transitions[every, :, next_good] = np.where(is_best, 0.9, 0.1)
    transitions[every, :, next_good + 1] = np.where(is_best, 0.1, 0.9)
    rewards = np.repeat(np.append(0.0, np.tile([0.5, -0.5], size))[:, None], actions, axis=1)
    if model.setdefault("noise", "gaussian") == "gaussian":
        model.setdefault("noise_scale", 1.0)
    return _table(transitions, rewards, horizon, **model)


def combination_lock(actions: int = 2, horizon: int = 6, seed: int = 0, **model: Any) -> MDP:
    """One hidden action a step stays on the chain, whose last link pays 1."""
    _require(horizon**2 * actions)
    keys = np.random.default_rng(seed).integers(actions, size=horizon)
    fallen = horizon
    next_states = np.full((horizon + 1, actions), fallen)
    next_states[np.arange(horizon), keys] = np.arange(1, horizon + 1)
    rewards = np.zeros((horizon + 1, actions))
    rewards[horizon - 1, keys[-1]] = 1.0
    return _table(np.eye(horizon + 1)[next_states], rewards, horizon, **model)


def block(
    states: int = 1000,
    size: int = 4,
    actions: int = 2,
    horizon: int = 5,
    seed: int = 0,
    **model: Any,
) -> MDP:
    """Many states over `size` latent ones, with features that are one-hot in the latent pair."""
    checks.whole_number("states", states, least=size)
    dim = size * actions
    _require(states * dim * (actions + horizon) // 2)
    rng = np.random.default_rng(seed)
    latent = np.arange(states) % size
    features = np.eye(dim).reshape(size, actions, dim)[latent]
    psi = (_dirichlet(rng, horizon, dim, size) / np.bincount(latent))[:, :, latent]
    return LinearMDP(features, psi, rng.uniform(size=(horizon, dim)), **model)


def gym(id: str, horizon: int | None = None, **options: Any) -> MDP:
    """A Gymnasium toy-text table, with a horizon or discount. The rest goes to `gymnasium.make`."""
    options = {key: None if value == "None" else value for key, value in options.items()}
    return from_gymnasium(str(id), horizon, **options)


ENVIRONMENTS: dict[str, Callable[..., MDP]] = {
    "random-linear": random_linear,
    "random-tabular": random_tabular,
    "riverswim": riverswim,
    "deepsea": deepsea,
    "gap": gap,
    "phases": phases,
    "hypercube": hypercube,
    "hidden-door": hidden_door,
    "rare-goal": rare_goal,
    "hidden-slope": hidden_slope,
    "two-cubes": two_cubes,
    "good-bad": good_bad,
    "combination-lock": combination_lock,
    "block": block,
    "gym": gym,
}

REQUIRED = inspect.Parameter.empty


def environment_defaults(name: str) -> dict[str, Any]:
    """The parameters of an environment, each with its default or REQUIRED."""
    builder = ENVIRONMENTS[checks.choice("environment", name, ENVIRONMENTS)]
    parameters = inspect.signature(builder).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}


def make_env(name: str, /, **parameters: Any) -> MDP:
    """Build a named environment. `abfsim list` shows the names and their parameters.

    Each also takes `initial`, `noise`, `noise_scale`, `return_bound` and `name`.

    Returns
    -------
    TabularMDP or LinearMDP

    Examples
    --------
    >>> env = abfsim.make_env("riverswim", states=6, horizon=20)
    >>> round(env.optimal_value, 3)
    3.397
    """
    defaults = environment_defaults(name)
    for key, value in parameters.items():
        if name != "gym":
            checks.choice(f"parameter of {name}", key, [*defaults, *MODEL_OPTIONS])
        parameters[key] = _checked(key, value) if key in defaults else np.asarray(value).tolist()
    recipe = defaults | parameters
    if missing := [key for key, value in recipe.items() if value is REQUIRED]:
        raise InputError(f"{name} needs {' and '.join(missing)}")
    shown = {key: value for key, value in parameters.items() if not isinstance(value, list)}
    env = ENVIRONMENTS[name](**{"name": spec_text(name, shown)} | recipe)
    recipe.pop("name", None)
    model_of(env).is_built_in = name != "gym"
    # Gymnasium may draw another model each time, which no recipe then rebuilds.
    if name != "gym" or _is_same(env, recipe):
        model_of(env).recipe = {"environment": name, **recipe}
    return env


def _is_same(env: MDP, recipe: dict[str, Any]) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were given once
        return model_of(gym(**recipe)).fingerprint == model_of(env).fingerprint


def _checked(key: str, value: object) -> Any:
    if key == "id":
        return value
    if key == "gap":
        return checks.number(key, value, 0, 1)
    if key == "horizon":
        return checks.horizon(value)
    return checks.whole_number(key, value, least=0 if key == "seed" else 1)
