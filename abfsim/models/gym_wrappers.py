"""What Gymnasium's wrappers do to a table of outcomes. `gym_trial` checks it by playing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import checks
from ..errors import InputError
from ..labels import as_label

if TYPE_CHECKING:
    import gymnasium

System: TypeAlias = "gymnasium.Env[Any, Any]"

# For each state and action: the probability, next state, reward and whether the episode ends.
Table = dict[Any, dict[int, list[tuple[float, Any, float, bool]]]]

WAY_OUT = (
    "abfsim.run_gymnasium plays the environment as it is. For the model of the bare table, pass "
    "P itself, with initial="
)
_LEAVE_THE_TABLE = (
    *("OrderEnforcing", "PassiveEnvChecker", "Autoreset", "TimeLimit", "FlattenObservation"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
)
_FOLLOW_THEIR_TABLE = ("FrozenLakeEnv", "CliffWalkingEnv", "TaxiEnv")


def time_limit(layers: Sequence[System]) -> int:
    return min(
        getattr(layer, "__dict__", {}).get("_max_episode_steps") or checks.MOST_STEPS
        for layer in layers
    )


def is_trusted(layer: System) -> bool:
    """Whether it is Gymnasium's own, and known to follow the table or to pass an episode on."""
    kind, names = type(layer), (*_LEAVE_THE_TABLE, *_FOLLOW_THEIR_TABLE, "Wrapper")
    if kind.__name__ not in names or getattr(layer, "fickle_passenger", False):
        return False
    code = (kind, layer.step, layer.reset)
    return all(str(getattr(part, "__module__", "")).startswith("gymnasium.") for part in code)


def wrapped_table(
    table: Table, wrappers: Sequence[System], name: str
) -> tuple[Table, dict[Any, Any]]:
    """The table as seen through wrappers, listed from the inside out, and each state's observation.

    Each function of rewards, actions or observations is taken to be a fixed one.
    """
    import gymnasium

    shown = {state: state for state in table}
    for wrapper in wrappers:
        cause = f"{name}: the wrapper {type(wrapper).__name__} cannot be applied to a table"
        try:
            if isinstance(wrapper, gymnasium.RewardWrapper):
                table = _with_rewards(table, wrapper)
            if isinstance(wrapper, gymnasium.ActionWrapper):
                table = _with_actions(table, wrapper)
            if isinstance(wrapper, gymnasium.ObservationWrapper):
                shown = {state: wrapper.observation(seen) for state, seen in shown.items()}
                if len(set(map(as_label, shown.values()))) < len(shown):
                    raise ValueError("it shows two states alike")
        except Exception as error:  # a user's function can raise anything
            raise InputError(f"{cause} ({error}). {WAY_OUT}") from None
    return table, {state: as_label(seen) for state, seen in shown.items()}


def renumbered(table: Table, numbers: dict[Any, int]) -> Table:
    return {
        numbers[state]: {
            action: [(p, numbers.get(to), reward, ends) for p, to, reward, ends in outcomes]
            for action, outcomes in by_action.items()
        }
        for state, by_action in table.items()
    }


def _with_rewards(table: Table, wrapper: Any) -> Table:
    return {
        state: {
            action: [(p, to, float(wrapper.reward(r)), ends) for p, to, r, ends in outcomes]
            for action, outcomes in by_action.items()
        }
        for state, by_action in table.items()
    }


def _with_actions(table: Table, wrapper: Any) -> Table:
    first, count = int(wrapper.action_space.start), int(wrapper.action_space.n)
    inner = {action: int(wrapper.action(action)) for action in range(first, first + count)}
    return {
        state: {action: by_action[taken] for action, taken in inner.items() if taken in by_action}
        for state, by_action in table.items()
    }
