"""Reward estimators that learn from batches while a plan is held."""

import math
from typing import Any

import numpy as np

from ..arrays import integers, is_measuring, zeros
from ..estimators.adaptive import AdaptiveRegression
from ..estimators.count_dynamics import CountDynamics
from ..estimators.rewards import ROWS, SQUARES, Means
from ..exchange.batch import Batch
from ..exchange.sums import RewardSums
from ..simd.copying import copy_array
from ..simd.elementary import dot
from ..simd.layout import PACK, padded, unsigned
from ..simd.matrices import (
    add_multiple,
    add_outer_products,
    matrices,
    symmetric_product,
)
from ..state import Listing, Stored
from .new_data import HeldEstimator
from .pending_rows import LARGEST_RAW_GRAM, PendingRows
from .rows import Rows

_PANEL_ROWS = 64


class HeldRegression(HeldEstimator):
    """θ̂ += Λ⁻¹ Σ φ (v − φᵀθ̂), as in `Regression.regress`, for all rows since the plan at once."""

    def __init__(self, rows: Any) -> None:
        self.rows, self.regression = rows, rows.regression
        regression, covariance = self.regression, self.regression.covariance
        steps = int(np.diff(regression.segment_starts).max())
        largest = (steps if regression.stride else steps**2) * covariance.prior_root**2
        self.pending = PendingRows(covariance, LARGEST_RAW_GRAM / largest, rows.is_sparse)
        length = padded(covariance.size) + PACK  # the last step's pack overhangs
        self.moment = zeros(covariance.groups, length)  # Σ φ (v − φᵀθ̂)
        self.estimate = zeros(covariance.groups, length)  # θ̂ by position
        self.misfit = zeros(2)  # Σ (v − φᵀθ̂)², and the number of rows
        self.predicted = zeros(length)  # scratch

    def add(self, batch: Batch) -> None:
        self.rows.begin_batch()
        regression, starts, pending = self.regression, self.regression.segment_starts, self.pending
        for segment in range(batch.segments):
            group, first = segment if regression.stride else 0, starts[segment]
            panel, moment, estimate = pending.panel[group], self.moment[group], self.estimate[group]
            for column in range(batch.size[0]):
                stop, count = min(starts[segment + 1], batch.lengths[column]), batch.counts[column]
                if first < stop:
                    row = panel[unsigned(pending.waiting[group])]
                    self.rows.write(batch, column, range(first, stop), group, row)
                    active, target = regression.active[group], batch.feedback[segment, column]
                    residual = target / math.sqrt(count) - dot(row[: padded(active)], estimate)
                    add_multiple(moment, residual, row, active)
                    pending.add_row(group, active, count)
                    self.misfit[SQUARES] += residual * residual + batch.scatter[segment, column]
                    self.misfit[ROWS] += count

    def add_sums(self, sums: RewardSums) -> None:
        """For general features, whose positions are their coordinates."""
        self.misfit[SQUARES] += sums.squares[0]
        for group in range(len(self.moment)):
            gram, moment = sums.grams[group], sums.moments[group]
            size = padded(self.regression.active[group])
            symmetric_product(self.predicted, gram, self.estimate[group], size)
            add_multiple(self.predicted, -1.0, moment, size)
            add_multiple(self.moment[group], -1.0, self.predicted, size)
            estimate = self.estimate[group, :size]
            self.misfit[SQUARES] += dot(estimate, self.predicted) - dot(estimate, moment)
            self.misfit[ROWS] += sums.rows[group]
            self.pending.add_gram(group, gram, size, sums.rows[group])

    def settle(self) -> None:
        for group in range(len(self.moment)):
            self.pending.settle(group, self.regression.active[group])

    def movement(self) -> float:
        moved = 0.0
        for group in range(len(self.moment)):
            moved += self.pending.movement(group, self.regression.active[group])
        return moved

    def commit(self) -> None:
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


class HeldAdaptive(HeldEstimator):
    """Adds batches to the sums of an `AdaptiveRegression`, whose θ̂ waits for its next fit."""

    def __init__(self, regression: AdaptiveRegression, rows: Rows) -> None:
        self.regression, self.rows = regression, rows
        size = regression.covariance.size
        self.panel = matrices(regression.covariance.groups, _PANEL_ROWS, size + PACK - 1)
        self.nonzeros = integers(padded(size) * rows.is_sparse)  # scratch, as the panel is

    def add(self, batch: Batch) -> None:
        regression, starts = self.regression, self.regression.segment_starts
        self.rows.begin_batch()
        for segment in range(batch.segments):
            group, waiting = segment if regression.stride else 0, 0
            for column in range(batch.size[0]):
                steps = range(starts[segment], min(starts[segment + 1], batch.lengths[column]))
                if len(steps) > 0:
                    row, count = self.panel[group, waiting], batch.counts[column]
                    self.rows.write(batch, column, steps, group, row)
                    total = batch.feedback[segment, column] / math.sqrt(count)
                    regression.add_residual(group, row, total)
                    regression.squares[0] += batch.scatter[segment, column]
                    regression.row_count[0] += count
                    waiting += 1
                if waiting == _PANEL_ROWS or column == batch.size[0] - 1:
                    gram, size = regression.gram[group], padded(regression.active[group])
                    add_outer_products(gram, self.panel[group], waiting, size, self.nonzeros)
                    waiting = 0

    def movement(self) -> float:
        return self.regression.moved[0]

    def restored(self) -> None:
        self.rows.restored()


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
        self.moved[0] += count / self.planned_precision[coordinate]
        self.means.add_rewards(coordinate, count, summed)

    def movement(self) -> float:
        return self.moved[0]

    def commit(self) -> None:
        copy_array(self.means.precision, self.planned_precision)
        self.moved[0] = 0.0

    def stored(self) -> Listing:
        precision = self.planned_precision.reshape(-1, self.means.dim)
        yield "planned_precision", Stored(precision, least=0)
        yield "moved", Stored(self.moved, least=0, most=math.inf)
