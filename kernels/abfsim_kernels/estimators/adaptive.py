"""A reward regression that estimates its own noise, and sets its ridge from that."""

import math

import numpy as np

from ..arrays import Floats, full, zeros
from ..simd.elementary import dot
from ..simd.layout import PACK, by_item, pack_start, packed, padded
from ..simd.matrices import add_multiple, add_square, factorise, matrices, symmetric_product
from ..simd.memory import load, store
from ..state import Listing, Stored
from .growth import TOLERANCE
from .protocols import Dynamics
from .rewards import Regression
from .root_update import RootUpdate

# Added to each diagonal entry of Σ φφᵀ as a share of itself, so that rounding never outweighs the
# ridge. It only shortens θ̂'s step, which the next fit makes up.
DAMPING = 1e-13


class AdaptiveRegression(Regression):
    """A regression of the totals that measures their noise σ̂, and sets its ridge from that.

    The ridge changes, so Λ cannot be kept up row by row. New rows are only summed, in `gram`
    [groups, D, D] and `moment` [groups, D], and θ̂ changes when `refit` is called. With RSS the sum
    of the squared residuals, a fit has

        λ  = `precision` · σ̂², with the σ̂ of the fit before
        σ̂² = (`prior_squares` + RSS) / (1 + rows − degrees of freedom) + `unseen_variance`

    `moved` is tr(Λ⁻¹ΔΛ) since the last fit. It costs a product for each row, so it is measured only
    until it reaches `enough`. A regression that `remembers` keeps the last fit's Σ φφᵀ, which
    `has_grown` needs.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        tied: bool,
        segments: int,
        *,
        prior_squares: float,
        unseen_variance: float,
        precision: float,
        enough: float,
        remembers: bool,
    ) -> None:
        ridge = precision * prior_squares
        super().__init__(dynamics, tied, segments, ridge)
        groups, size = self.covariance.groups, self.covariance.size
        self.prior_squares, self.precision, self.enough = prior_squares, precision, enough
        self.unseen_variance = unseen_variance
        self.update = RootUpdate(self.covariance)
        self.gram = matrices(groups, size, size)  # Σ φφᵀ, in the upper triangle
        self.fitted = matrices(groups * remembers, size, size)  # that of the last fit
        self.moment = zeros(groups, padded(size))  # Σ φ (v − φᵀθ̂)
        self.ordered = zeros(groups, padded(size))  # θ̂ by position
        self.squares = zeros(1)  # RSS = Σ (v − φᵀθ̂)²
        self.row_count = zeros(1)
        self.variance = full(prior_squares, 1)  # σ̂²
        self.ridge, self.moved = full(ridge, 1), zeros(1)  # of the last fit, and since it
        self.factor, self.product = matrices(size, size), zeros(padded(size))  # scratch

    def regress(self, group: int, total: float) -> None:
        """Add `row`, whose segment paid `total`, to the sums. θ̂ stays as it is."""
        row, active = self.row, self.active[group]
        size = padded(active)
        residual = total - dot(row[:size], self.ordered[group])
        add_multiple(self.moment[group], residual, row, active)
        self.squares[0] += residual * residual
        self.row_count[0] += 1
        self.add_movement(group, row)
        add_square(self.gram[group], row, size)

    def add_movement(self, group: int, row: Floats) -> None:
        """Add a new row's ‖φ‖² in the norm of Λ⁻¹ to `moved`."""
        if self.moved[0] < self.enough:
            self.moved[0] += self.covariance.whiten(group, row, self.active[group])

    def total_log_det(self) -> float:
        """tr(Λ⁻¹ΔΛ) since the last fit, which stands in for log det Λ since the ridge changes."""
        return self.moved[0]

    def refit(self) -> None:
        """Fit θ̂ and σ̂ to all rows so far, under the ridge that the last σ̂ gives."""
        self.ridge[0] = self.precision * self.variance[0]
        for group in range(len(self.gram)):
            self.factorise(group)
        self.conclude_fit()

    def factorise(self, group: int) -> None:
        """Λ ← λI + Σ φφᵀ."""
        gram, active, ridge = self.gram[group], self.active[group], self.ridge[0]
        for i in range(padded(active)):
            for j in range(pack_start(i), active, PACK):
                store(self.factor, (i, j), load(gram, (i, j)) * (1.0 / ridge))
            self.factor[i, i] *= 1.0 + DAMPING
        self.update.replace(group, self.factor, padded(active), ridge)
        if len(self.fitted) > 0:
            for i in range(active):
                for j in range(pack_start(i), active, PACK):
                    store(self.fitted, (group, i, j), load(gram, (i, j)))

    def has_grown(self, share: float) -> bool:
        """Whether Λ has grown by this share in some direction since the last fit.

        It has not if share · Λ − ΔΛ has a Cholesky factor. The diagonal may show that sooner.
        """
        room, scale, share = self.factor, 1.0 / self.ridge[0], share - TOLERANCE
        for group, active in enumerate(self.active):
            gram, fitted = self.gram[group], self.fitted[group]
            for i in range(active):
                if gram[i, i] - fitted[i, i] > share * (self.ridge[0] + fitted[i, i]):
                    return True
            for i in range(active):
                for j in range(pack_start(i), active, PACK):
                    before = load(fitted, (i, j))
                    store(room, (i, j), (before * share - (load(gram, (i, j)) - before)) * scale)
                room[i, i] += share * (1.0 + DAMPING * scale * fitted[i, i])
            if factorise(room, active, 0.0) <= 0.0:
                return True
        return False

    def conclude_fit(self) -> None:
        """From Λ to θ̂ and σ̂. The degrees of freedom are D − λ tr Λ⁻¹."""
        self.moved[0], ridge, freedom = 0.0, self.ridge[0], 0.0
        for group, active in enumerate(self.active):
            freedom += active - ridge * self.covariance.trace(group, active)
            self._solve(group, ridge)
        unspent = max(self.row_count[0] - freedom, 0.0)
        measured = (self.prior_squares + self.squares[0]) / (1.0 + unspent)
        self.variance[0] = measured + self.unseen_variance

    def _solve(self, group: int, ridge: float) -> None:
        """θ̂ += δ = Λ⁻¹ (moment − λθ̂). Sums of residuals do not cancel, as sums of totals would."""
        active, step, product = self.active[group], self.covariance.gain, self.product
        moment, ordered, size = self.moment[group], self.ordered[group], padded(active)
        for i in range(size):
            product[i] = moment[i] - ridge * ordered[i]
        self.covariance.set_gain(group, product, active)
        symmetric_product(product, self.gram[group], step, size)
        for i in range(active):
            self.squares[0] += step[i] * (product[i] - 2.0 * moment[i])
            moment[i] -= product[i]
            ordered[i] += step[i]
            self.estimate[self.order[self.group_starts[group] + i]] = ordered[i]
        self.squares[0] = max(self.squares[0], 0.0)

    def noise_variance(self) -> float:
        return self.variance[0]

    def lasting_variance(self) -> float:
        """That of untied steps, each of whose estimates bears the noise of all the others.

        A table needs none, since its widths retry a neglected pair.
        """
        if self.unseen_variance == 0.0 or self.coordinates == self.dim:
            return 0.0
        return self.squares[0] / (self.row_count[0] + self.coordinates) + self.unseen_variance

    def deviation(self) -> float:
        return math.sqrt(self.variance[0])

    def stored(self) -> Listing:
        """The sums and the fit. The matrices reach only as far as the coordinates in use."""
        yield "estimate", self.estimate[: self.coordinates].reshape(-1, self.dim)
        yield "order", self.order
        yield "active", Stored(self.active, least=0, most=self.covariance.size)
        for name in ("squares", "row_count", "moved"):
            yield name, Stored(getattr(self, name), least=0)
        for name in ("variance", "ridge"):
            yield name, Stored(getattr(self, name), least=1e-100)
        used = int(self.active.max())
        yield "root", Stored(*by_item(self.covariance.root[:, :, :used], np.arange(used)))
        yield "gram", Stored(self.gram[:, :used, :used], (slice(None), np.tri(used, dtype=bool).T))
        yield "moment", self.moment[:, :used]

    def shortcuts(self) -> Listing:
        """Without them all data seem new, and so the trace alone says when to fit again."""
        used = int(self.active.max())
        upper = (slice(None), np.tri(used, dtype=bool).T)
        if len(self.fitted) > 0:
            yield "fitted", Stored(self.fitted[:, :used, :used], upper)

    def restored(self) -> None:
        super().restored()
        root = self.covariance.root
        for group, order in enumerate(np.split(self.order, self.group_starts[1:-1])):
            unused = np.arange(self.active.max(), len(order))
            root[packed(group, unused, unused)] = 1.0 / math.sqrt(self.ridge[0])
            self.ordered[group, : len(order)] = self.estimate[order]
        self.covariance.restored()
