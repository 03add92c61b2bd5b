"""Models from Gymnasium's toy-text tables."""

import contextlib
import itertools
import types
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.exchange.episode import ENDED, ending

from .. import checks
from ..errors import InputError, note
from . import discounts
from .boards import board_of
from .distributions import check_nonnegative
from .gym_trial import Trial, reset, unobserved
from .gym_wrappers import System, Table, is_trusted, renumbered, time_limit, wrapped_table
from .mdp import TabularMDP, from_outcomes, model_of
from .outcomes import Outcomes

MODEL_OPTIONS = ("initial", "noise", "noise_scale", "return_bound", "name")


def from_gymnasium(env: Any, horizon: int | None = None, **options: Any) -> TabularMDP:
    """The exact model behind a Gymnasium environment that publishes its table, `P`.

    Wrappers that transform each reward, action or observation are applied, and a time limit
    shortens the horizon. Unless all of it is Gymnasium's own, the environment is then played
    against the table, and refused if they disagree. Reset it before you use it again.

    Parameters
    ----------
    env : str or gymnasium.Env
        An id such as "FrozenLake-v1", the environment itself, or just its table.
    horizon : int
        Needed unless there is a discount.
    **options
        `discount`, `initial`, `noise`, `noise_scale`, `return_bound` and `name` as for
        `TabularMDP`. With an id, any other goes to `gymnasium.make`.

    Returns
    -------
    TabularMDP

    Examples
    --------
    >>> abfsim.from_gymnasium("CliffWalking-v1", horizon=20).optimal_value
    -13.0
    """
    horizon = None if horizon is None else checks.horizon(horizon)
    given = {key: options.pop(key) for key in ("discount", *MODEL_OPTIONS) if key in options}
    if options and not isinstance(env, str):
        checks.choice("option", next(iter(options)), ("discount", *MODEL_OPTIONS))
    env = types.SimpleNamespace(P=env) if isinstance(env, Mapping | list) else env
    with opened(env, **options) as (system, name), unobserved(layers_of(system)[-1]):
        layers = layers_of(system)
        place = _owner_of_table(layers, name)
        played = [] if all(map(is_trusted, layers[: place + 1])) else _played_layers(layers)
        outer = [
            layer for layer in layers[:place][::-1] if layer in played or not is_trusted(layer)
        ]
        if played:
            reset(played[0], 0)  # a wrapper's function may read what that sets
        table, shown = wrapped_table(_listed(name, layers[place].P), outer, name)
        names = {state: state for state in table}  # in P, of each state of the model
        if all(isinstance(seen, int) for seen in shown.values()):  # then they number the states
            table, names = renumbered(table, shown), {seen: state for state, seen in shown.items()}
        states = sorted(table)
        outcomes, actions = _outcomes(name, table, states)
        trial = played and Trial(name, played, [shown[names[state]] for state in states])
        found = []  # what had to be assumed, which the model's name then shows
        if "initial" not in given:
            published = _published_start(layers[place:], [names[state] for state in states])
            start = trial.start(published) if trial else published
            given["initial"] = 0 if start is None else start
            if start is not published and np.count_nonzero(given["initial"]) > 1:
                found.append("estimated start")
        if given.get("discount") is None:
            given["discount"] = _published_discount(name, layers[place:])
            found += [] if given["discount"] is None else [f"discount={given['discount']}"]
        given["name"] = f"{given.get('name', name)}" + f" ({', '.join(found)})" * bool(found)
        given |= {"action_labels": None if actions[0] == 0 else actions}
        given |= {"state_labels": None if states == list(range(len(states))) else states}
        model = from_outcomes(outcomes, horizon, time_limit=time_limit(layers), **given)
        if trial:
            trial.follow(outcomes.canonical(), actions, model.horizon)
    if all(state == names[state] for state in states):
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


def layers_of(system: System) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    inner = getattr(system, "env", None)
    return [system, *([] if inner is None else layers_of(inner))]


def _owner_of_table(layers: list[System], name: str) -> int:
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


def _played_layers(layers: list[System]) -> list[Any]:
    """From the outermost that is not trusted on. A bare table has none.

    Recorders around them thus see nothing of the trial.
    """
    from gymnasium import Env

    suspects = list(itertools.dropwhile(is_trusted, layers))
    methods = {name: getattr(type(layers[-1]), name, None) for name in ("step", "reset")}
    return [] if any(m in (None, getattr(Env, n)) for n, m in methods.items()) else suspects


def _listed(name: str, table: object) -> Table:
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


def _published_start(layers: list[System], states: list[Any]) -> Floats | None:
    """For these states of P, in their order."""
    for layer, attribute in itertools.product(layers, ("initial_state_distrib", "isd")):
        if np.size(published := getattr(layer, attribute, ())) == len(states):
            places = {state: place for place, state in enumerate(sorted(states))}
            return np.ravel(published)[[places[state] for state in states]]
    return None


def _published_discount(name: str, layers: list[System]) -> float | None:
    for layer, attribute in itertools.product(layers, discounts.NAMES):
        if isinstance(discount := getattr(layer, attribute, None), float) and 0 <= discount < 1:
            note(f"{name} has {attribute}={discount}, now its discount. For none, pass discount=1")
            return discount
    return None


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
