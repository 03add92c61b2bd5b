"""For each step, a measure of how far the members' weights lie from where they were expected."""

import math

from ..arrays import zeros
from ..estimators.ensemble import Ensemble
from ..estimators.linear_dynamics import LinearDynamics
from ..jit.parts import Part
from ..planning.weights import MemberWeights
from ..simd.lanes import add_squares, fma, full_row, full_tile, height, width
from ..simd.layout import padded
from ..simd.memory import load_row, spread_column, store

# A product with a weight is trusted to this share of the weight's size.
_ROUNDING = 1e-11


class Ellipsoids(Part):
    """An ellipsoid around each member's expected weights, for each step.

    Member i has the weights w = c_i + Lz, where L is lower triangular. If ‖z‖ ≤ r, then vᵀw is
    within r‖Lᵀv‖ of vᵀc_i, for every v. `centres` [H, d, m] holds c and `shapes` [H, d, d] holds L.
    Whoever sets them also stores them.
    """

    def __init__(self, dynamics: LinearDynamics, ensemble: Ensemble) -> None:
        horizon, self.terms = dynamics.horizon, dynamics.store.terms
        self.tile, self.lanes, self.members = ensemble.tile, ensemble.lanes, ensemble.members
        self.centres = MemberWeights(dynamics, ensemble)
        self.shapes = zeros(horizon, self.terms, self.terms)  # L
        self.whiteners = zeros(horizon, padded(self.terms), self.terms)  # L⁻¹
        self.whitened = zeros(padded(self.terms), ensemble.columns)  # z of the last `distance`
        self.deviations = zeros(self.terms, ensemble.columns)  # scratch: w − c
        self.squares = zeros(ensemble.columns)  # scratch: ‖z‖²
        # A resumed run has other numbers in the spare columns, so they must decide nothing.
        self.is_member = zeros(ensemble.columns)
        self.is_member[: self.members] = 1.0

    def distance(self, step: int, weights: MemberWeights, scale: float) -> float:
        """The largest ‖z‖ among the members, with `scale` times their weights."""
        tile, deviations, farthest = self.tile, self.deviations, 0.0
        for lane in range(0, self.lanes, width(tile)):
            is_member = load_row(tile, self.is_member, (lane,))
            for j in range(self.terms):
                centre = load_row(tile, self.centres.array, (step, j, lane))
                w = load_row(tile, weights.array, (step, j, lane))
                store(deviations, (j, lane), (w * scale - centre) * is_member)
            squares = full_row(tile, 0.0)
            for j in range(0, self.terms, height(tile)):
                z = full_tile(tile, 0.0)
                for k in range(min(j + height(tile), self.terms)):
                    entries = spread_column(tile, self.whiteners, (step, j, k))
                    z = fma(entries, load_row(tile, deviations, (k, lane)), z)
                store(self.whitened, (j, lane), z)
                squares = add_squares(z, squares)
            store(self.squares, (lane,), squares)
        for member in range(self.members):
            farthest = max(farthest, self.squares[member])
        return math.sqrt(farthest)

    def rounding(self, step: int, radius: float) -> float:
        """More than the rounding error of φᵀw or of its bound, for any w within this radius."""
        size = 0.0
        for j in range(self.terms):
            for member in range(self.members):
                size = max(size, abs(self.centres.array[step, j, member]))
            for k in range(j + 1):
                size = max(size, radius * abs(self.shapes[step, j, k]))
        return _ROUNDING * self.terms * size
