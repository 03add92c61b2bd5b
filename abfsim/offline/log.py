"""Logged episodes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints

from .. import checks
from ..spreadsheets import Frame, as_frame, write_csv

COLUMNS = ("episode", "step", "state", "action", "total_reward")
_KEYS_PER_ROW = 4  # up to which counting the keys is faster than sorting them


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Episodes one after another, from `load_log` or `simulate_log`.

    Attributes
    ----------
    states, actions : ndarray [steps]
        Indices into `state_labels` and `action_labels`.
    lengths, totals : ndarray [episodes]
        A total covers the steps taken.
    features : ndarray [S, A, d] or None
        Those of the linear model that it was simulated from.
    first_step : int
        The number, 0 or 1, that tables give the first step.
    last_states : ndarray [episodes] or None
        Where each last step led, or -1 if the log does not say.
    ended : ndarray [episodes] or None
        Whether each one ended, and was not just cut off. None means those shorter than `horizon`.

    See `load_log` for an example.
    """

    states: Ints
    actions: Ints
    lengths: Ints
    totals: Floats
    horizon: int
    state_labels: Sequence[Hashable]
    action_labels: Sequence[Hashable]
    features: Floats | None = None
    first_step: int = 0
    last_states: Ints | None = None
    ended: Flags | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        sizes = f"S={len(self.state_labels)}, A={len(self.action_labels)}, H={self.horizon}"
        return f"<Log of {len(self):,} episodes and {len(self.states):,} steps: {sizes}>"

    def to_pandas(self) -> Frame:
        """A row for each step, in the user's labels."""
        return as_frame(_columns(self))

    def save(self, path: checks.AnyPath) -> None:
        """Write the .csv file that `load_log` reads."""
        write_csv(Path(path), [columns := _with_last_states(self)], columns)


def steps_of(log: Log) -> Ints:
    """Each row's step, from 0."""
    starts = np.cumsum(log.lengths) - log.lengths
    return np.arange(len(log.states)) - np.repeat(starts, log.lengths)


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys, none of which is negative, and each one's place among them."""
    if keys.max() > _KEYS_PER_ROW * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0
    return np.flatnonzero(is_used), keys if is_used.all() else (np.cumsum(is_used) - 1)[keys]


def selected(log: Log, episodes: Ints) -> Log:
    """The log of these episodes, in this order."""
    if np.array_equal(episodes, np.arange(len(log))):
        return log
    lengths, starts = log.lengths[episodes], np.cumsum(log.lengths) - log.lengths
    rows = np.arange(lengths.sum()) + np.repeat(
        starts[episodes] - lengths.cumsum() + lengths, lengths
    )
    names = ("lengths", "totals", "last_states", "ended")
    kept = {name: own[episodes] for name in names if (own := getattr(log, name)) is not None}
    return replace(log, states=log.states[rows], actions=log.actions[rows], **kept)


def has_ended(log: Log) -> Flags:
    return log.lengths < log.horizon if log.ended is None else log.ended


def last_states_of(log: Log) -> Ints:
    return np.full(len(log), -1) if log.last_states is None else log.last_states


def _with_last_states(log: Log) -> dict[str, Any]:
    """A log's columns, with each last state as a row without an action after its episode."""
    columns = _columns(log)
    if log.last_states is None:
        return columns
    episodes = np.flatnonzero(log.last_states >= 0)
    states = np.array(log.state_labels)[log.last_states[episodes]]
    rows: Any = (episodes, log.lengths[episodes] + log.first_step, states, "", log.totals[episodes])
    rows += (False,) * (len(columns) - len(rows))
    ends = np.cumsum(log.lengths)[episodes]
    return {
        name: np.insert(column.astype(object), ends, last)
        for (name, column), last in zip(columns.items(), rows, strict=True)
    }


def _columns(log: Log) -> dict[str, Any]:
    columns = (
        np.repeat(np.arange(len(log)), log.lengths),
        steps_of(log) + log.first_step,
        np.array(log.state_labels)[log.states],
        np.array(log.action_labels)[log.actions],
        np.repeat(log.totals, log.lengths),
    )
    named = dict(zip(COLUMNS, columns, strict=True))
    if log.ended is not None:
        is_last = steps_of(log) == np.repeat(log.lengths - 1, log.lengths)
        ended = np.repeat(log.ended, log.lengths)
        named |= {"terminated": is_last & ended, "truncated": is_last & ~ended}
    return named
