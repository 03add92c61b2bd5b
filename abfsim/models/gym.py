"""Models from Gymnasium's toy-text tables."""

import warnings
from typing import Any

import numpy as np

from abfsim_kernels.exchange.episode import ENDED

from .. import checks
from ..errors import InputError
from .distributions import check_nonnegative
from .mdp import TabularMDP, from_outcomes
from .outcomes import Outcomes

MODEL_OPTIONS = ("initial", "noise", "noise_scale", "return_bound", "name")


def from_gymnasium(env: Any, horizon: int, **options: Any) -> TabularMDP:
    """The exact model behind a Gymnasium environment that publishes its table, `P`.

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
    own = {key: options.pop(key) for key in MODEL_OPTIONS if key in options}
    if options and not isinstance(env, str):
        checks.choice("option", next(iter(options)), MODEL_OPTIONS)
    env = make_gymnasium(env, **options)
    core = getattr(env, "unwrapped", env)
    name = getattr(getattr(env, "spec", None), "id", type(core).__name__)
    if not hasattr(core, "P"):
        raise InputError(
            f"{name} has no table of outcomes (P), so its exact regret is unknown. "
            "abfsim.run_gymnasium can learn it from features"
        )
    if getattr(core, "fickle_passenger", False):
        raise InputError(f"{name} with fickle_passenger does not follow its own table")
    defaults = {"name": name, "initial": getattr(core, "initial_state_distrib", 0)}
    return from_outcomes(_outcomes(name, core.P), horizon, **defaults | own)


def make_gymnasium(env: Any, **options: Any) -> Any:
    """The environment with an id, or the object as it is."""
    if not isinstance(env, str):
        return env
    import gymnasium

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the error below says the same
            return gymnasium.make(env, **options)
    except (gymnasium.error.Error, ImportError, TypeError, KeyError) as error:
        raise InputError(f"Gymnasium cannot make {env!r}: {error}") from None


def _outcomes(name: str, table: Any) -> Outcomes:
    try:
        states = len(table)
        by_state = [
            dict(enumerate(t)) if isinstance(t, list) else t
            for t in map(table.__getitem__, range(states))
        ]
        listed = [
            (state, action, probability, next_state, reward, is_terminal)
            for state, by_action in enumerate(by_state)
            for action, outcomes in by_action.items()
            for probability, next_state, reward, is_terminal in outcomes
        ]
        columns = np.array(listed, dtype=float).reshape(-1, 6)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{name}: P[state][action] must list (probability, next state, reward, terminal), "
            "with states numbered from 0"
        ) from None
    state, action, next_state = (columns[:, index].astype(np.int64) for index in (0, 1, 3))

    def describe(place: tuple[int, ...]) -> str:
        return f"{name}: an outcome in P[{state[place[0]]}][{action[place[0]]}]"

    is_bad = ~np.isfinite(columns).all(axis=1) | (next_state < 0) | (next_state >= states)
    if is_bad.any():
        raise InputError(f"{describe(checks.first_place(is_bad))} has NaN or an unknown next state")
    if len(np.unique(state)) < states or not states:
        raise InputError(f"{name}: every state of P needs at least one action with an outcome")
    check_nonnegative(columns[:, 2], describe)
    actions = int(action.max()) + 1
    next_state[columns[:, 5] != 0] = ENDED
    outcomes = Outcomes(
        (1, states, actions), state * actions + action, next_state, columns[:, 2], columns[:, 4]
    )
    return outcomes.normalised(lambda row: f"{name}: P[{row // actions}][{row % actions}]")
