"""Models from Gymnasium's toy-text tables."""

import collections
import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.exchange.episode import ENDED, ending

from .. import checks
from ..errors import InputError, note
from .boards import board_of
from .distributions import check_nonnegative
from .gym_wrappers import Table, time_limit, wrapped_table
from .mdp import TabularMDP, from_outcomes, model_of
from .outcomes import Outcomes

MODEL_OPTIONS = ("initial", "noise", "noise_scale", "return_bound", "name")
_RESETS = 10_000


def from_gymnasium(env: Any, horizon: int, **options: Any) -> TabularMDP:
    """The exact model behind a Gymnasium environment that publishes its table, `P`.

    Wrappers that transform each reward or action are applied, and a time limit shortens the
    horizon. Any other wrapper that could change an episode gets a note.

    Parameters
    ----------
    env : str or gymnasium.Env
        An id such as "FrozenLake-v1", or the environment itself.
    horizon : int
    **options
        `initial`, `noise`, `noise_scale`, `return_bound` and `name` as for `TabularMDP`.
        With an id, any other goes to `gymnasium.make`.
    """
    horizon = checks.horizon(horizon)
    for_model = {key: options.pop(key) for key in MODEL_OPTIONS if key in options}
    if options and not isinstance(env, str):
        checks.choice("option", next(iter(options)), MODEL_OPTIONS)
    with opened(env, **options) as (system, name):
        layers = _layers(system)
        place = _owner_of_table(layers, name)
        owner, outer = layers[place], layers[:place][::-1]
        table, limit = wrapped_table(_listed(name, owner.P), outer, name), time_limit(layers)
        states = sorted(table)
        if "initial" not in for_model:
            for_model["initial"] = _start(name, layers[place:], states)
    outcomes, actions = _outcomes(name, table, states)
    for_model |= {"action_labels": None if actions[0] == 0 else actions}
    for_model |= {"state_labels": None if states == list(range(len(states))) else states}
    model = from_outcomes(outcomes, min(horizon, limit), **{"name": name} | for_model)
    model_of(model).steps_cut = horizon - model.horizon
    model_of(model).board = board_of(layers[-1], table, actions)
    return model


@contextlib.contextmanager
def opened(env: Any, **options: Any) -> Iterator[tuple[Any, str]]:
    """An environment and its name. One that is made here, from an id, is closed again."""
    with (
        contextlib.closing(_make(env, options))
        if isinstance(env, str)
        else contextlib.nullcontext(env) as system
    ):
        class_name = type(getattr(system, "unwrapped", system)).__name__
        yield system, getattr(getattr(system, "spec", None), "id", class_name)


def _make(name: str, options: dict[str, Any]) -> Any:
    import gymnasium

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the error below says the same
            return gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError, TypeError, KeyError) as error:
        raise InputError(f"Gymnasium cannot make {name!r}: {error}") from None


def _layers(system: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    inner = getattr(system, "env", None)
    return [system, *([] if inner is None else _layers(inner))]


def _owner_of_table(layers: list[Any], name: str) -> int:
    """The layer whose table holds: the outermost, but for wrappers that only pass one on."""
    tables = {place: layer.P for place, layer in enumerate(layers) if hasattr(layer, "P")}
    if not tables:
        raise InputError(
            f"{name} has no table of outcomes (P), so its exact regret is unknown. "
            "abfsim.run_gymnasium can learn it from features"
        )
    place = max(place for place, table in tables.items() if table is tables[min(tables)])
    if getattr(layers[place], "fickle_passenger", False):
        raise InputError(f"{name} with fickle_passenger does not follow its own table")
    return place


def _listed(name: str, table: Any) -> Table:
    def items(container: Any) -> Any:
        return container.items() if isinstance(container, Mapping) else enumerate(container)

    try:
        return {
            state: {
                int(action): [(float(p), to, float(r), bool(ends)) for p, to, r, ends in outcomes]
                for action, outcomes in items(by_action)
            }
            for state, by_action in items(table)
        }
    except (TypeError, ValueError):
        raise InputError(
            f"{name}: P[state][action] must list (probability, next state, reward, terminal)"
        ) from None


def _start(name: str, layers: list[Any], states: list[Any]) -> Floats | int:
    """What the table's owner, or a layer inside it, publishes; or else what `reset` does."""
    owner = layers[0]
    for layer in layers:
        for attribute in ("initial_state_distrib", "isd"):
            if np.size(published := getattr(layer, attribute, ())) == len(states):
                return np.ravel(published)
        if "reset" in vars(type(layer)):  # it may start elsewhere than what it wraps
            break
    if not hasattr(owner, "reset"):
        return 0
    try:
        seen = collections.Counter(owner.reset(seed=None if n else 0)[0] for n in range(_RESETS))
    except (TypeError, IndexError):
        seen = collections.Counter()
    shares = np.array([seen[state] for state in states]) / _RESETS
    if not np.isclose(shares.sum(), 1):
        raise InputError(
            f"{name} publishes no start, and reset() gives no state of P: pass initial="
        )
    if len(seen) > 1:
        note(
            f"{name} does not publish its start distribution, so it was estimated from "
            f"{_RESETS:,} resets. Pass initial= for exact values"
        )
    return shares


def _outcomes(name: str, table: Table, states: list[Any]) -> tuple[Outcomes, Sequence[int]]:
    """The outcomes, and the number that the table gives each action."""
    index = {state: place for place, state in enumerate(states)}
    endings = {state: ending(place) for state, place in index.items()}
    listed = [
        (index[state], action, p, endings.get(to, ENDED) if ends else index.get(to, np.nan), reward)
        for state, by_action in table.items()
        for action, outcomes in by_action.items()
        for p, to, reward, ends in outcomes
    ]
    state, action, probability, next_state, reward = np.array(listed, float).reshape(-1, 5).T

    def describe(place: tuple[int, ...]) -> str:
        return f"{name}: an outcome in P[{states[int(state[place])]}][{action[place]:g}]"

    if (is_bad := ~np.isfinite(probability + next_state) | ~(reward < np.inf)).any():
        raise InputError(f"{describe(checks.first_place(is_bad))} has NaN or an unknown next state")
    check_nonnegative(probability, describe)
    actions = range(int(action.min(initial=0)), int(action.max(initial=0)) + 1)
    rows = (state * len(actions) + action - actions[0]).astype(np.int64)
    outcomes = Outcomes(
        (1, len(states), len(actions)), rows, next_state.astype(np.int64), probability, reward
    )
    outcomes = outcomes.without(outcomes.forbidden())
    if not (states and outcomes.offered().any(axis=2).all()):
        raise InputError(f"{name}: every state of P needs at least one action with an outcome")
    return outcomes.normalised(
        lambda row: f"{name}: P[{states[row // len(actions)]}][{actions[row % len(actions)]}]"
    ), actions
