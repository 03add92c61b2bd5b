"""Reward estimators that learn from batches while a plan is held. Each is a `HeldEstimator`."""

import math

import numpy as np

from ..arrays import Floats, fills_arrays, zeros
from ..exchange.batch import Batch
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..simd.elementary import dot
from ..simd.lanes import fma, full_block, total
from ..simd.layout import BLOCK, padded, unsigned
from ..simd.matrices import add_multiple
from ..simd.memory import load, store
from ..state import Listing, Stored
from .adaptive import AdaptiveRegression
from .count_dynamics import CountDynamics
from .nodes import Nodes
from .pending_rows import LARGEST_RAW_GRAM, PendingRows
from .rewards import Means
from .rows import DenseRows, Rows


class HeldRegression(Part):
    """θ̂ += Λ⁻¹ Σ φ (v − φᵀθ̂), as in `Regression.regress`, for all rows since the plan at once."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.regression = rows, rows.regression
        regression, covariance = self.regression, self.regression.covariance
        steps = int(np.diff(regression.segment_starts).max())
        largest = (steps if regression.stride else steps**2) * covariance.prior_root**2
        self.pending = PendingRows(covariance, LARGEST_RAW_GRAM / largest, rows.is_sparse)
        length = padded(covariance.size) + BLOCK  # the last step's block overhangs
        self.moment = zeros(covariance.groups, length)  # Σ φ (v − φᵀθ̂)
        self.estimate = zeros(covariance.groups, length)  # θ̂ by position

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
                self.moment[group, position] = 0.0
                self.estimate[group, position] += covariance.gain[position]
                coordinate = regression.order[first + position]
                regression.estimate[coordinate] = self.estimate[group, position]

    def stored(self) -> Listing:
        yield "pending", self.pending
        yield "moment", self.moment[:, : self.regression.covariance.size]

    def restored(self) -> None:
        self.copy_estimate()
        self.rows.restored()

    def copy_estimate(self) -> None:
        regression = self.regression
        for group, order in enumerate(np.split(regression.order, regression.group_starts[1:-1])):
            self.estimate[group, : len(order)] = regression.estimate[order]


class HeldDenseRegression(HeldRegression):
    """It also takes the sums of `Paths`."""

    def __init__(self, rows: DenseRows) -> None:
        super().__init__(rows)
        self.store, self.features = rows.store, rows.features

    def takes_raw_sums(self, rows: int) -> bool:
        """Whether the next two methods may be used. They need one untied group."""
        return self.pending.is_raw_best(0, self.regression.active[0], rows)

    def add_totals(self, nodes: Nodes, step: int) -> None:
        """This step's part of Σ φv."""
        for j in range(0, nodes.width, BLOCK):
            place, summed = (0, step * self.store.dim + j), full_block(0.0)
            for node in range(unsigned(nodes.counts[step])):
                summed = fma(load(nodes.features, (node, j)), nodes.totals[node], summed)
            store(self.moment, place, load(self.moment, place) + summed)

    def add_gram_block(self, earlier: int, later: int, block: Floats) -> None:
        """Add Σ φ_earlier φ_laterᵀ to ΔΛ, and take its part of ΔΛθ̂ from the moment."""
        gram, dim = self.pending.raw_gram[0], self.store.dim
        moment, estimate, first = self.moment[0], self.estimate[0], later * dim
        for j in range(0, dim, BLOCK):
            predicted, own = full_block(0.0), load(estimate, (first + j,))
            for i in range(earlier * dim, (earlier + 1) * dim):
                entries = load(block, (i - earlier * dim, j))
                store(gram, (i, first + j), load(gram, (i, first + j)) + entries)
                predicted = fma(entries, estimate[i], predicted)
                if earlier < later:
                    moment[i] -= total(entries * own)
            store(moment, (first + j,), load(moment, (first + j,)) - predicted)


class HeldAdaptive(Part):
    """This regression keeps its new rows itself, and the learner's schedule refits it."""

    def __init__(self, regression: AdaptiveRegression) -> None:
        self.regression = regression

    def add(self, batch: Batch) -> None:
        self.regression.add(batch)

    def movement(self) -> float:
        return self.regression.movement()

    def commit(self) -> None:
        pass


class HeldMeans(Part):
    """Nothing reads the means between plans, so they are kept up at once."""

    def __init__(self, means: Means, dynamics: CountDynamics) -> None:
        self.means, self.actions = means, dynamics.actions
        self.planned_precision, self.moved = zeros(means.coordinates), zeros(1)
        self._begin()

    @fills_arrays
    def _begin(self) -> None:
        self.planned_precision[:] = self.means.precision

    def add(self, batch: Batch) -> None:
        for column in range(batch.size[0]):
            for step in range(batch.lengths[column]):
                pair = batch.states[step, column] * self.actions + batch.actions[step, column]
                coordinate, count = step * self.means.stride + pair, float(batch.counts[column])
                self.moved[0] += count / self.planned_precision[coordinate]
                self.means.add_rewards(coordinate, count, batch.feedback[step, column])

    def movement(self) -> float:
        return self.moved[0]

    def commit(self) -> None:
        copy_array(self.means.precision, self.planned_precision)
        self.moved[0] = 0.0

    def stored(self) -> Listing:
        precision = self.planned_precision.reshape(-1, self.means.dim)
        yield "planned_precision", Stored(precision, least=0)
        yield "moved", Stored(self.moved, least=0, most=math.inf)
