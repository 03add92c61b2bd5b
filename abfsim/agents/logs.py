"""A log as the episodes that an agent observes."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags

from .. import checks
from ..errors import InputError
from ..offline.log import Log, steps_of
from .driver import LARGEST_TOTAL, Driver


def checked_episodes(log: Log, driver: Driver, offered: Flags) -> Iterator[dict[str, Any]]:
    """Each one's arguments of `observe`. All are checked before the first is given."""
    if not isinstance(log, Log):
        raise InputError(f"log must come from load_log or simulate_log, not {log!r:.60}")
    _require_labels("states", log.state_labels, offered.shape[1])
    _require_labels("actions", log.action_labels, offered.shape[2])
    if driver.segments > 1:
        raise InputError("a log has only totals, and this agent needs the sum of each segment")
    checks.whole_number("the length of an episode", log.lengths.max(), most=driver.options.horizon)
    checks.number("the largest total", np.abs(log.totals).max(), most=LARGEST_TOTAL)
    squares, totals = driver.squares, zip(log.totals.tolist(), log.lengths.tolist(), strict=True)
    for episodes, (total, steps) in enumerate(totals, driver.episodes):
        squares = driver.require_range([total], [steps], squares, episodes)
    is_offered = offered[np.minimum(steps_of(log), len(offered) - 1), log.states, log.actions]
    if not is_offered.all():
        row = np.argmin(is_offered)
        action, state = log.action_labels[log.actions[row]], log.state_labels[log.states[row]]
        raise InputError(f"the log takes action {action!r} in state {state!r}, which lacks it")
    for episode, end in enumerate(np.cumsum(log.lengths)):
        rows = slice(end - log.lengths[episode], end)
        states = log.states[rows]
        if log.last_states is not None and log.last_states[episode] >= 0:
            states = np.append(states, log.last_states[episode])
        stop = {} if log.ended is None else {"ended" if log.ended[episode] else "truncated": True}
        yield {
            "states": states,
            "actions": log.actions[rows],
            "total_reward": log.totals[episode],
            **stop,
        }


def _require_labels(name: str, labels: Sequence[Hashable], count: int) -> None:
    """Numbers from 0 keep their places even if the log lacks the highest."""
    if len(labels) != count and list(labels) != list(range(min(len(labels), count))):
        raise InputError(
            f"the log has {len(labels)} {name}, and the agent {count}. List all of them, in the "
            f"agent's order, with load_log's {name}="
        )
