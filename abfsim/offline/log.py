"""Logged episodes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

from ..spreadsheets import write_csv

if TYPE_CHECKING:
    import pandas

COLUMNS = ("episode", "step", "state", "action", "total_reward")


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Episodes one after another, from `load_log` or `simulate_log`.

    Attributes
    ----------
    states, actions : ndarray [steps]
        Indices into `state_labels` and `action_labels`.
    lengths, totals : ndarray [episodes]
        An episode shorter than `horizon` has ended.
    features : ndarray [S, A, d] or None
        Those of the linear model that it was simulated from.
    first_step : int
        The number, 0 or 1, that tables give the first step.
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

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        sizes = f"S={len(self.state_labels)}, A={len(self.action_labels)}, H={self.horizon}"
        return f"<Log of {len(self):,} episodes: {sizes}>"

    def _steps(self) -> Ints:
        starts = np.cumsum(self.lengths) - self.lengths
        return np.arange(len(self.states)) - np.repeat(starts, self.lengths)

    def _columns(self) -> dict[str, Any]:
        columns = (
            np.repeat(np.arange(len(self)), self.lengths),
            self._steps() + self.first_step,
            np.array(self.state_labels)[self.states],
            np.array(self.action_labels)[self.actions],
            np.repeat(self.totals, self.lengths),
        )
        return dict(zip(COLUMNS, columns, strict=True))

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each step, in the user's labels."""
        import pandas

        return pandas.DataFrame(self._columns())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the .csv file that `load_log` reads."""
        write_csv(Path(path), [self._columns()], COLUMNS)
