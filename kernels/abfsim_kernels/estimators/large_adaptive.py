"""The adaptive regression of a large table, where each plan plays few of the columns."""

from typing import Any

import numpy as np

from ..arrays import Flags, Floats, integers
from ..simd.layout import padded
from ..simd.matrices import clear
from ..state import Listing, Stored
from .adaptive import DAMPING, AdaptiveRegression
from .sparse_update import SparseUpdate

_RIDGE_SLACK = 1.1
_COLUMNS_PER_CHANGED = 5  # with fewer, an update costs as much as a factorisation
_LARGEST_CHANGE = 1e10  # of tr ΔΛ, in ridges. An update's rounding is then 10⁻⁶ of the ridge.


class LargeAdaptiveRegression(AdaptiveRegression):
    """An adaptive regression that updates its last fit, where that is cheaper than a new one.

    An update needs the same ridge, so the ridge is kept while the one that is due lies within a
    factor of 1.1. Without that, a run on a table of 5,000 pairs takes 3.7 times as long.

    Its features must be counts. A row then changes the diagonal wherever it changes Σ φφᵀ, so the
    diagonal shows which columns are new.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        settings["remembers"] = True
        super().__init__(*arguments, **settings)
        size = self.covariance.size
        self.sparse = SparseUpdate(self.covariance, size // _COLUMNS_PER_CHANGED, self.update.lower)
        self.changed = integers(size)  # scratch, the positions that are new since the last fit

    def refit(self) -> None:
        """Fit to all rows so far: by an update if the ridge can stay, and otherwise afresh."""
        due, kept = self.precision * self.variance[0], self.ridge[0]
        keeps = kept / _RIDGE_SLACK < due < kept * _RIDGE_SLACK
        self.ridge[0] = kept if keeps else due
        for group in range(len(self.gram)):
            if not (keeps and self._updates(group)):
                self.factorise(group)
        self.conclude_fit()

    def _updates(self, group: int) -> bool:
        """Add what is new to Λ, unless a factorisation would be faster or more exact."""
        gram, fitted, active = self.gram[group], self.fitted[group], self.active[group]
        count, trace, change = 0, 0.0, self.factor
        for i in range(active):
            self.changed[count] = i
            count += gram[i, i] != fitted[i, i]
            trace += gram[i, i] - fitted[i, i]
        if count * _COLUMNS_PER_CHANGED > active or trace > _LARGEST_CHANGE * self.ridge[0]:
            return False
        clear(change, padded(count), count)
        for row in range(count):
            for column in range(row, count):
                i, j = self.changed[row], self.changed[column]
                change[row, column] = change[column, row] = gram[i, j] - fitted[i, j]
                fitted[i, j] = gram[i, j]
            change[row, row] *= 1.0 + DAMPING
        self.sparse.add(group, padded(active), self.changed[:count], change)
        return True

    def _used(self) -> tuple[Floats, Floats]:
        used = int(self.active.max())
        return self.gram[:, :used, :used], self.fitted[:, :used, :used]

    def _changes(self) -> Flags:
        """Where the upper triangles of `gram` and `fitted` may differ."""
        gram, fitted = self._used()
        is_changed = gram.diagonal(0, 1, 2) != fitted.diagonal(0, 1, 2)
        return np.triu(is_changed[:, :, None] & is_changed[:, None])

    def shortcuts(self) -> Listing:
        """Without them every column seems changed, and so the next fit starts from nothing."""
        _, fitted = self._used()
        yield "diagonal", Stored(np.einsum("gii->gi", fitted), least=0)
        yield "fitted", Stored(fitted, self._changes())

    def restored(self) -> None:
        super().restored()
        gram, fitted = self._used()
        np.copyto(fitted, gram, where=~self._changes())
