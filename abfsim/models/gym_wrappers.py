"""What Gymnasium's wrappers do to a table of outcomes."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import checks
from ..errors import note

# For each state and action: the probability, next state, reward and whether the episode ends.
Table = dict[Any, dict[int, list[tuple[float, Any, float, bool]]]]

_LEAVE_THE_TABLE = (
    *("OrderEnforcing", "PassiveEnvChecker", "Autoreset", "TimeLimit"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
)
_CALLS_COMPARED = 64


def time_limit(layers: Sequence[Any]) -> int:
    return min(
        getattr(layer, "__dict__", {}).get("_max_episode_steps") or checks.MOST_STEPS
        for layer in layers
    )


def wrapped_table(table: Table, wrappers: Sequence[Any], name: str) -> Table:
    """The table as seen through wrappers, which are listed from the inside out."""
    import gymnasium

    for wrapper in wrappers:
        changed: Table | None = None
        if _steps_as(wrapper, gymnasium.RewardWrapper):
            changed = _with_rewards(table, wrapper)
        elif _steps_as(wrapper, gymnasium.ActionWrapper):
            changed = _with_actions(table, wrapper)
        elif _leaves_table(wrapper):
            changed = table
        if changed is None:
            note(
                f"{name}: the wrapper {type(wrapper).__name__} cannot be applied to a table, so "
                "this is the model without it. abfsim.run_gymnasium plays the environment as it is"
            )
        table = changed or table
    return table


def _leaves_table(wrapper: Any) -> bool:
    from gymnasium import Wrapper, wrappers

    kinds = [Wrapper, *(getattr(wrappers, name) for name in _LEAVE_THE_TABLE)]
    return type(wrapper) is wrappers.FlattenObservation or any(_steps_as(wrapper, k) for k in kinds)


def _steps_as(wrapper: Any, kind: Any) -> bool:
    return all(
        getattr(type(wrapper), name, None) is getattr(kind, name) for name in ("step", "reset")
    )


def _as_mapping(wrapper: Any, function: Callable[[Any], Any], inputs: Iterable[Any]) -> Any:
    """A function's values, or None if they depend on chance, earlier calls or hidden state."""
    if {"env", "unwrapped"} & _names_used(function) or "env" in _names_used(
        vars(wrapper).get("func")
    ):
        return None
    values = {x: function(x) for x in inputs}
    calls = list(values)[::-1] * math.ceil(_CALLS_COMPARED / max(len(values), 1))
    return values if all(function(x) == values[x] for x in calls) else None


def _names_used(function: Any) -> set[str]:
    code = getattr(function, "__code__", None)
    return {*code.co_names, *code.co_freevars} if code else set()


def _with_rewards(table: Table, wrapper: Any) -> Table | None:
    rewards = (
        r for by_action in table.values() for listed in by_action.values() for _, _, r, _ in listed
    )
    if (paid := _as_mapping(wrapper, wrapper.reward, dict.fromkeys(rewards))) is None:
        return None
    return {
        state: {
            action: [(p, to, float(paid[reward]), ends) for p, to, reward, ends in outcomes]
            for action, outcomes in by_action.items()
        }
        for state, by_action in table.items()
    }


def _with_actions(table: Table, wrapper: Any) -> Table | None:
    first, count = (int(getattr(wrapper.action_space, name, 0)) for name in ("start", "n"))
    if not (inner := _as_mapping(wrapper, wrapper.action, range(first, first + count))):
        return None
    return {
        state: {
            action: by_action[int(taken)]
            for action, taken in inner.items()
            if int(taken) in by_action
        }
        for state, by_action in table.items()
    }
