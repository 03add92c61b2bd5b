"""A reward regression that estimates its own noise, and sets its ridge from that."""

import math

import numpy as np

from ..arrays import Floats, full, integers, zeros
from ..exchange.batch import Batch
from ..jit.parts import Part
from ..simd.elementary import dot
from ..simd.layout import BLOCK, block_start, blocked, by_item, padded
from ..simd.matrices import (
    OUT_UPPER,
    TRANSPOSED,
    Algebra,
    add_multiple,
    add_sparse_square,
    matrices,
)
from ..simd.memory import load, store
from ..state import Listing, Stored
from .ensemble import Ensemble
from .root_update import RootUpdate
from .rows import Rows

_PANEL_ROWS = 64
# Added to each diagonal entry of Σ φφᵀ as a share of itself, so that rounding never outweighs the
# ridge. It only shortens θ̂'s step, which the next fit makes up.
_DAMPING = 1e-13


class AdaptiveRegression(Part):
    """A `Rewards` that learns from batches. Only `refit` changes θ̂.

    σ̂² = (`prior_squares` + RSS) / (1 + rows − dof). Each fit has the ridge `precision` · σ̂², with
    the σ̂ of the fit before. Movement is measured only until it reaches `enough`.
    """

    def __init__(self, rows: Rows, prior_squares: float, precision: float, enough: float) -> None:
        self.rows, self.regression, self.estimate = rows, rows.regression, rows.regression.estimate
        covariance = self.regression.covariance
        groups, size = covariance.groups, covariance.size
        self.prior_squares, self.precision, self.enough = prior_squares, precision, enough
        self.update, self.algebra = RootUpdate(covariance), Algebra()
        self.gram = matrices(groups, size, size)  # Σ φφᵀ, in the upper triangle
        self.moment = zeros(groups, padded(size))  # Σ φ (v − φᵀθ̂)
        self.ordered = zeros(groups, padded(size))  # θ̂ by position
        self.squares = zeros(1)  # RSS = Σ (v − φᵀθ̂)²
        self.row_count, self.episodes = zeros(1), integers(1)
        self.variance = full(prior_squares, 1)  # σ̂²
        self.ridge, self.moved = full(1.0, 1), zeros(1)  # of the last fit, and since it
        self.panel = matrices(groups, _PANEL_ROWS, size + BLOCK - 1)  # scratch
        self.factor, self.product = matrices(size, size), zeros(padded(size))  # scratch
        self.nonzeros = integers(padded(size))  # scratch

    def add(self, batch: Batch) -> None:
        starts = self.regression.segment_starts
        self.rows.begin_batch()
        self.episodes[0] += batch.episodes()
        for segment in range(batch.segments):
            group, waiting = segment if self.regression.stride else 0, 0
            for column in range(batch.size[0]):
                steps = range(starts[segment], min(starts[segment + 1], batch.lengths[column]))
                if len(steps) > 0:
                    row, count = self.panel[group, waiting], batch.counts[column]
                    self.rows.write(batch, column, steps, group, row)
                    self._add_row(group, row, batch.feedback[segment, column] / math.sqrt(count))
                    self.squares[0] += batch.scatter[segment, column]
                    self.row_count[0] += count
                    waiting += 1
                if waiting == _PANEL_ROWS or column == batch.size[0] - 1:
                    self._fold(group, waiting)
                    waiting = 0

    def _add_row(self, group: int, row: Floats, target: float) -> None:
        active = self.regression.active[group]
        residual = target - dot(row[: padded(active)], self.ordered[group])
        add_multiple(self.moment[group], residual, row, active)
        self.squares[0] += residual * residual
        if self.moved[0] < self.enough:
            self.moved[0] += self.regression.covariance.whiten(group, row, active)

    def _fold(self, group: int, rows: int) -> None:
        gram, panel, size = (
            self.gram[group],
            self.panel[group],
            padded(self.regression.active[group]),
        )
        if self.rows.is_sparse:
            for row in range(rows):
                add_sparse_square(gram, panel[row], size, self.nonzeros)
        else:
            extent = (range(size), range(size), rows)
            self.algebra.multiply(gram, 1.0, panel, panel, extent, TRANSPOSED + OUT_UPPER)

    def movement(self) -> float:
        return self.moved[0]

    def refit(self) -> None:
        self.ridge[0], self.moved[0], freedom = self.precision * self.variance[0], 0.0, 0.0
        for group in range(len(self.gram)):
            freedom += self._factorise(group, self.ridge[0])
            self._solve(group, self.ridge[0])
        unspent = max(self.row_count[0] - freedom, 0.0)
        self.variance[0] = (self.prior_squares + self.squares[0]) / (1.0 + unspent)

    def _factorise(self, group: int, ridge: float) -> float:
        """Λ ← λI + Σ φφᵀ. Returns the degrees of freedom, D − λ tr Λ⁻¹."""
        gram, active, freedom = self.gram[group], self.regression.active[group], 0.0
        for i in range(padded(active)):
            for j in range(block_start(i), active, BLOCK):
                store(self.factor, (i, j), load(gram, (i, j)) * (1.0 / ridge))
            self.factor[i, i] *= 1.0 + _DAMPING
        self.update.replace(group, self.factor, padded(active), ridge)
        for i in range(active):
            column = self.update.lower[i, : block_start(i) + BLOCK]
            freedom += 1.0 - ridge * dot(column, column)
        return freedom

    def _solve(self, group: int, ridge: float) -> None:
        """θ̂ += δ = Λ⁻¹ (moment − λθ̂). Sums of residuals do not cancel, as sums of totals would."""
        regression, gram, product = self.regression, self.gram[group], self.product
        active, step = regression.active[group], regression.covariance.gain
        moment, ordered, size = self.moment[group], self.ordered[group], padded(active)
        for i in range(size):
            product[i] = moment[i] - ridge * ordered[i]
        regression.covariance.set_gain(group, product, active)
        for i in range(size):
            product[i] = 0.0
        for i in range(active):  # product ← Σ φφᵀδ
            product[i] += gram[i, i] * step[i]
            for j in range(i + 1, active):
                product[i] += gram[i, j] * step[j]
                product[j] += gram[i, j] * step[i]
        for i in range(active):
            self.squares[0] += step[i] * (product[i] - 2.0 * moment[i])
            moment[i] -= product[i]
            ordered[i] += step[i]
            self.estimate[regression.order[regression.group_starts[group] + i]] = ordered[i]
        self.squares[0] = max(self.squares[0], 0.0)

    def deviation(self) -> float:
        return math.sqrt(self.variance[0])

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        """ζ ← N(0, scale² σ̂² Λ⁻¹) for each member."""
        self.regression.draw_noise(ensemble, scale * self.deviation())

    def stored(self) -> Listing:
        """The matrices are stored only as far as the coordinates in use."""
        regression = self.regression
        yield "estimate", self.estimate[: regression.coordinates].reshape(-1, regression.dim)
        yield "order", regression.order
        yield "active", Stored(regression.active, least=0, most=regression.covariance.size)
        for name in ("squares", "row_count", "moved"):
            yield name, Stored(getattr(self, name), least=0)
        yield "episodes", Stored(self.episodes, least=0, counts_episodes=True)
        for name in ("variance", "ridge"):
            yield name, Stored(getattr(self, name), least=1e-100)
        used = int(regression.active.max())
        yield "root", Stored(*by_item(regression.covariance.root[:, :, :used], np.arange(used)))
        yield "gram", Stored(self.gram[:, :used, :used], (slice(None), np.tri(used, dtype=bool).T))
        yield "moment", self.moment[:, :used]

    def restored(self) -> None:
        regression, root = self.regression, self.regression.covariance.root
        regression.restored()
        self.rows.restored()
        for group, order in enumerate(np.split(regression.order, regression.group_starts[1:-1])):
            unused = np.arange(regression.active.max(), len(order))
            root[blocked(group, unused, unused)] = 1.0 / math.sqrt(self.ridge[0])
            self.ordered[group, : len(order)] = self.estimate[order]
        regression.covariance.restored()
