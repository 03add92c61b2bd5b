"""Reward estimators that learn from batches while a plan is held."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, integers, is_measuring, zeros
from ..estimators.adaptive import AdaptiveRegression
from ..estimators.count_dynamics import CountDynamics
from ..estimators.growth import has_grown
from ..estimators.rewards import ROWS, SQUARES, Means
from ..exchange.batch import Batch
from ..simd.copying import copy_array
from ..simd.elementary import dot
from ..simd.layout import PACK, padded, unsigned
from ..simd.matrices import add_multiple, add_outer_products, matrices, symmetric_product
from ..state import Listing, Stored
from .new_data import HeldEstimator
from .pending_rows import LARGEST_RAW_GRAM, PendingRows
from .rows import Rows

_PANEL_ROWS = 64


class HeldRows(HeldEstimator):
    """What both regressions do with new data, which come as rows or as sums of rows.

    They keep sums of residuals v − φᵀθ̂, which do not cancel as sums of totals would.
    """

    rows: Rows
    regression: Any
    estimate: Floats  # θ̂ [group, position]
    moment: Floats  # Σ φ (v − φᵀθ̂), likewise
    squares: Floats  # Σ (v − φᵀθ̂)²
    row_count: Floats
    predicted: Floats  # scratch
    panel: Floats  # rows that are not yet in Σ φφᵀ [group, row, position]
    waiting: Ints  # their number in each group
    take_row: Callable[..., None]  # takes in the panel's next row, for so many episodes

    def add(self, batch: Batch) -> None:
        """Add a row for each column and segment of a batch.

        n episodes of one trajectory make the one row √n · φ^τ, whose total is their sum over √n.
        That gives the same Σ φφᵀ and Σ φv as n rows would.
        """
        self.rows.begin_batch()
        regression, starts = self.regression, self.regression.segment_starts
        for segment in range(batch.segments):
            group, first = segment if regression.stride else 0, starts[segment]
            for column in range(batch.size[0]):
                stop, count = min(starts[segment + 1], batch.lengths[column]), batch.counts[column]
                if first < stop:
                    row = self.panel[group, unsigned(self.waiting[group])]
                    self.rows.write(batch, column, range(first, stop), group, row)
                    total = batch.feedback[segment, column] / math.sqrt(count)
                    self.add_residual(group, row, total)
                    self.squares[0] += batch.scatter[segment, column]
                    self.row_count[0] += count
                    self.take_row(group, count)
            self.end_segment(group)

    def end_segment(self, group: int) -> None:
        """All of a batch's rows for one segment have been taken."""

    def add_residual(self, group: int, row: Floats, total: float) -> None:
        """Add one row's residual v − φᵀθ̂ to `moment` and `squares`."""
        active = self.regression.active[group]
        residual = total - dot(row[: padded(active)], self.estimate[group])
        add_multiple(self.moment[group], residual, row, active)
        self.squares[0] += residual * residual

    def add_residuals(self, group: int, gram: Floats, moment: Floats) -> None:
        """Add the residuals of many rows, from their Σ φφᵀ [D, D] and Σ φv [D].

        The caller adds Σ v² to `squares`.
        """
        size = padded(self.regression.active[group])
        estimate, predicted = self.estimate[group, :size], self.predicted
        symmetric_product(predicted, gram, estimate, size)
        add_multiple(predicted, -1.0, moment, size)
        add_multiple(self.moment[group], -1.0, predicted, size)
        self.squares[0] += dot(estimate, predicted) - dot(estimate, moment)

    def restored(self) -> None:
        self.rows.restored()


class HeldRegression(HeldRows):
    """The rows that the poster's regression has been shown since the last plan.

    `commit` adds them all at once, as θ̂ += Λ⁻¹ Σ φ (v − φᵀθ̂).
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.regression = rows, rows.regression
        regression, covariance = self.regression, self.regression.covariance
        steps = int(np.diff(regression.segment_starts).max())
        largest = (steps if regression.stride else steps**2) * covariance.prior_root**2
        self.pending = PendingRows(covariance, LARGEST_RAW_GRAM / largest, rows.is_sparse)
        length = padded(covariance.size) + PACK  # the last step's pack overhangs
        self.moment, self.estimate = (zeros(covariance.groups, length) for _ in range(2))
        self.misfit, self.predicted = zeros(2), zeros(length)
        self.squares, self.row_count = self.misfit[SQUARES:], self.misfit[ROWS:]
        self.panel, self.waiting = self.pending.panel, self.pending.waiting

    def take_row(self, group: int, count: int) -> None:
        self.pending.add_row(group, self.regression.active[group], count)

    def settle(self) -> None:
        for group in range(len(self.moment)):
            self.pending.settle(group, self.regression.active[group])

    def has_grown(self, share: float) -> bool:
        for group in range(len(self.moment)):
            if self.pending.has_grown(group, self.regression.active[group], share):
                return True
        return False

    def commit(self) -> None:
        """Merge the new rows into Λ and θ̂, and empty the sums."""
        regression, covariance = self.regression, self.regression.covariance
        for group in range(len(self.moment)):
            active, first = regression.active[group], regression.group_starts[group]
            self.pending.commit(group, active)
            covariance.set_gain(group, self.moment[group], active)
            for position in range(active):
                self.misfit[SQUARES] -= self.moment[group, position] * covariance.gain[position]
                self.moment[group, position] = 0.0
                self.estimate[group, position] += covariance.gain[position]
                coordinate = regression.order[first + position]
                regression.estimate[coordinate] = self.estimate[group, position]
        for place in (SQUARES, ROWS):
            regression.misfit[place] += self.misfit[place]
            self.misfit[place] = 0.0

    def stored(self) -> Listing:
        yield "pending", self.pending
        yield from self.shortcuts()

    def shortcuts(self) -> Listing:
        yield "misfit", self.misfit
        yield "moment", self.moment[:, : self.regression.covariance.size]

    def restored(self) -> None:
        self.rows.restored()
        regression = self.regression
        for group, order in enumerate(np.split(regression.order, regression.group_starts[1:-1])):
            self.estimate[group, : len(order)] = regression.estimate[order]


class HeldAdaptive(HeldRows):
    """Adds to the sums of an `AdaptiveRegression` at once, since its θ̂ waits for its next fit."""

    def __init__(self, regression: AdaptiveRegression, rows: Rows) -> None:
        self.regression, self.rows, size = regression, rows, regression.covariance.size
        self.estimate, self.moment = regression.ordered, regression.moment
        self.squares, self.row_count = regression.squares, regression.row_count
        self.predicted = regression.product
        self.panel = matrices(regression.covariance.groups, _PANEL_ROWS, size + PACK - 1)
        self.waiting = integers(regression.covariance.groups)
        self.nonzeros = integers(padded(size) * rows.is_sparse)  # scratch

    def take_row(self, group: int, count: int) -> None:
        self.regression.add_movement(group, self.panel[group, self.waiting[group]])
        self.waiting[group] += 1
        if self.waiting[group] == _PANEL_ROWS:
            self.end_segment(group)

    def end_segment(self, group: int) -> None:
        gram, size = self.regression.gram[group], padded(self.regression.active[group])
        add_outer_products(gram, self.panel[group], self.waiting[group], size, self.nonzeros)
        self.waiting[group] = 0

    def has_grown(self, share: float) -> bool:
        """The trace bounds the growth, and is at hand."""
        return has_grown(self.regression.moved[0], share) and self.regression.has_grown(share)


class HeldMeans(HeldEstimator):
    """Adds batches to `Means` at once, since nothing reads those between plans."""

    def __init__(self, means: Means, dynamics: CountDynamics) -> None:
        self.means, self.actions = means, dynamics.actions
        self.planned_precision, self.moved = zeros(means.coordinates), zeros(1)
        if not is_measuring():
            self.planned_precision[:] = self.means.precision

    def add(self, batch: Batch) -> None:
        for column in range(batch.size[0]):
            for step in range(batch.lengths[column]):
                pair = batch.states[step, column] * self.actions + batch.actions[step, column]
                count, summed = batch.counts[column], batch.feedback[step, column]
                self.add_rewards(step * self.means.stride + pair, float(count), summed)
                self.means.misfit[SQUARES] += batch.scatter[step, column]

    def add_rewards(self, coordinate: int, count: float, summed: float) -> None:
        self.means.add_rewards(coordinate, count, summed)
        planned = self.planned_precision[coordinate]
        growth = self.means.precision[coordinate] / planned - 1.0 if planned > 0.0 else math.inf
        self.moved[0] = max(self.moved[0], growth)

    def has_grown(self, share: float) -> bool:
        return has_grown(self.moved[0], share)

    def commit(self) -> None:
        copy_array(self.means.precision, self.planned_precision)
        self.moved[0] = 0.0

    def stored(self) -> Listing:
        precision = self.planned_precision.reshape(-1, self.means.dim)
        yield "planned_precision", Stored(precision, least=0)
        yield "moved", Stored(self.moved, least=0, most=math.inf)
