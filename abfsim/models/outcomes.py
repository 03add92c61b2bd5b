"""A tabular model as a list of outcomes, the one form that arrays, files and Gymnasium become."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Array, Flags, Floats, Ints
from abfsim_kernels.exchange.episode import ENDED, ending

from .. import memory
from .distributions import row_divisors


def require_room(shape: tuple[int, int, int], outcomes: int) -> None:
    """Require memory for a table, and for the copies made in sorting and compiling it."""
    size = 64 * math.prod(map(float, shape)) + 120 * outcomes
    what = f"a table of shape {shape} with {outcomes:,} outcomes"
    memory.require(size, what, "Use fewer states, actions or steps that differ.")


@dataclass(frozen=True)
class Outcomes:
    """Outcome i belongs to row `rows[i]` = (layer·S + state)·A + action.

    A layer is a step, or all steps of a stationary model. A row without outcomes is an action
    that is not offered.
    """

    shape: tuple[int, int, int]  # layers, S, A
    rows: Ints
    next_states: Ints  # or ENDED, or an `ending`
    probabilities: Floats
    rewards: Floats

    def __post_init__(self) -> None:
        require_room(self.shape, len(self.rows))

    def per_row(self, weights: Floats | None = None) -> Array:
        """Sums over each row's outcomes [layers, S, A]."""
        return np.bincount(self.rows, weights, math.prod(self.shape)).reshape(self.shape)

    def means(self) -> Floats:
        return self.per_row(self.probabilities * self.rewards)

    def offered(self) -> Flags:
        return self.per_row() > 0

    def forbidden(self) -> Flags:
        """Marks the outcomes of each row that can pay -∞, which means that it is not offered."""
        is_infinite = np.isneginf(self.rewards)
        is_bad = self.per_row(is_infinite * self.probabilities) > 0
        is_bad |= self.per_row(1.0 - is_infinite) == 0
        return is_infinite | is_bad.ravel()[self.rows]

    def without(self, is_dropped: Flags) -> "Outcomes":
        columns = (self.rows, self.next_states, self.probabilities, self.rewards)
        return Outcomes(self.shape, *(column[~is_dropped] for column in columns))  # type: ignore[arg-type]

    def appended(self, *columns: Array) -> "Outcomes":
        """With more rows, next states, probabilities and rewards."""
        present = (self.rows, self.next_states, self.probabilities, self.rewards)
        joined: Any = map(np.append, present, columns)
        return Outcomes(self.shape, *joined)

    def repeated(self, layers: int) -> "Outcomes":
        """With at least so many layers."""
        if self.shape[0] >= layers:
            return self
        rows = (np.arange(layers)[:, None] * math.prod(self.shape) + self.rows).ravel()
        columns = (self.next_states, self.probabilities, self.rewards)
        tiled: Any = (np.tile(column, layers) for column in columns)
        return Outcomes((layers, *self.shape[1:]), rows, *tiled)

    def discounted(self, discount: float) -> "Outcomes":
        """Each outcome that goes on ends the episode instead, with a chance of 1 − discount."""
        going_on = self.without(self.next_states < 0)
        kept = self.probabilities * np.where(self.next_states < 0, 1.0, discount)
        lost = (1 - discount) * going_on.probabilities
        return replace(self, probabilities=kept).appended(
            going_on.rows, ending(going_on.next_states), lost, going_on.rewards
        )

    def without_endings(self) -> "Outcomes":
        return replace(self, next_states=np.maximum(self.next_states, ENDED))

    def normalised(self, describe: Callable[[int], str], remedy: str = "") -> "Outcomes":
        """Every row that has outcomes as a distribution. `describe` names a row in a message."""
        sums = np.where(self.offered(), self.per_row(self.probabilities), 1.0).ravel()
        divisors = row_divisors(sums, lambda place: describe(place[0]), remedy)
        return replace(self, probabilities=self.probabilities / divisors[self.rows])

    def canonical(self) -> "Outcomes":
        """Sorted, with repeated outcomes added up, impossible ones dropped and equal layers joined.

        The same model thus gives the same run, in whatever order it was written down.
        """
        order = np.lexsort((self.probabilities, self.rewards, self.next_states, self.rows))
        order = order[self.probabilities[order] > 0]
        keys: list[Any] = [
            column[order] for column in (self.rows, self.next_states, self.rewards + 0.0)
        ]
        differs = np.any([key[1:] != key[:-1] for key in keys], axis=0)
        firsts = np.flatnonzero(np.append(True, differs))
        rows, next_states, rewards = (key[firsts] for key in keys)
        probabilities = np.add.reduceat(self.probabilities[order], firsts)
        return Outcomes(self.shape, rows, next_states, probabilities, rewards)._joined()

    def _joined(self) -> "Outcomes":
        layers = self.shape[0]
        first, counts = self.of_step(0), self.per_row()
        is_same = (counts == counts[0]).all() and all(
            (getattr(self, name).reshape(layers, -1) == getattr(first, name)).all()
            for name in ("next_states", "probabilities", "rewards")
        )
        return first if is_same else self

    def of_step(self, step: int) -> "Outcomes":
        """The layer that serves a step. The outcomes must be sorted."""
        layers, states, actions = self.shape
        if layers == 1:
            return self
        first_row = step * states * actions
        span = slice(*np.searchsorted(self.rows, [first_row, first_row + states * actions]))
        columns = (self.next_states[span], self.probabilities[span], self.rewards[span])
        return Outcomes((1, states, actions), self.rows[span] - first_row, *columns)

    def largest_totals(self, horizon: int) -> Floats:
        """The largest total that some trajectory from each state collects [S]."""
        _, states, actions = self.shape
        totals = np.zeros(states)
        for step in reversed(range(horizon)):
            layer = self.of_step(step)
            later = np.where(layer.next_states == ENDED, 0.0, totals[layer.next_states])
            totals = np.full(states, -np.inf)
            np.maximum.at(totals, layer.rows // actions, layer.rewards + later)
        return totals
