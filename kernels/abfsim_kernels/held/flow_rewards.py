"""Adding a flow to each kind of reward estimator."""

from collections.abc import Callable

from ..arrays import Floats
from ..estimators.growth import LargestEigenvalue, has_grown
from ..estimators.rewards import SQUARES
from ..exchange.flow import Flow
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.matrices import (
    LEFT_LOWER,
    OUT_UPPER,
    REPLACES,
    TRANSPOSED,
    add_multiple,
    add_upper,
    multiply,
)
from .flow_grams import FlowGram
from .flow_transitions import CountForesight
from .rewards import HeldAdaptive, HeldMeans, HeldRegression, HeldRows


class _FlowRegression(Part):
    """Adds a flow to a held regression, or works out how far Λ would grow by it.

    `gram` makes the flow's sums. The class borrows two of its estimator's scratch matrices, which
    are idle between plans: `roots` [groups or 1, D, D] and `whitened` [D, D].
    """

    add_group: Callable[..., None]  # takes in the sums that `gram` has just made

    def __init__(
        self, held: HeldRows, gram: FlowGram, hold: float, roots: Floats, whitened: Floats
    ) -> None:
        self.held, self.gram, self.regression = held, gram, held.regression
        self.hold, self.roots, self.whitened = hold, roots, whitened
        self.eigenvalue = LargestEigenvalue(whitened)

    def growth(self, flow: Flow, threshold: float) -> float:
        """How far the flow would make Λ grow, as `FlowData.growth` defines it.

        A step in a column that was never used counts as a growth of `hold`.
        """
        matrix, largest = self.gram.matrix, self.hold * self.gram.place_columns(flow, False)
        for group in range(len(self.regression.active)):
            size = self.gram.sum_group(flow, group)
            growth = self._whiten(group, size)
            if has_grown(growth, threshold):
                cube = (range(size), range(size), size)
                form = REPLACES + TRANSPOSED + OUT_UPPER + LEFT_LOWER
                multiply(matrix, 1.0, self.whitened, self.whitened, cube, form)
                growth = self.eigenvalue.compare(matrix, size, threshold)
            largest = max(largest, growth)
        return largest

    def add(self, flow: Flow) -> None:
        self.gram.place_columns(flow, True)
        self.held.squares[0] += flow.squares[0]
        self.held.row_count[0] += flow.rows[0]
        for group in range(len(self.regression.active)):
            self.add_group(group, self.gram.sum_group(flow, group))

    def _whiten(self, group: int, size: int) -> float:
        root = self.roots[min(group, len(self.roots) - 1)]
        return self.gram.whiten(group, size, root, self.whitened)


class RegressionFlows(_FlowRegression):
    """Adds flows to the poster's regression, which takes them as D rows."""

    held: HeldRegression

    def __init__(self, held: HeldRegression, gram: FlowGram, hold: float) -> None:
        super().__init__(held, gram, hold, held.pending.root, held.pending.update.lower)

    def add_group(self, group: int, size: int) -> None:
        """Add a group's sums as the rows of U, where UᵀU = Σ φφᵀ.

        Row i gets the total u_i, where Uᵀu = Σ φv. These rows have the same sums as the flow's
        episodes.
        """
        held, factor, moment = self.held, self.gram.matrix, self.gram.moment
        self._whiten(group, size)
        held.pending.add_whitened(group, self.whitened, size)
        for i in range(size):
            if factor[i, i] > 0.0:
                row, total = factor[i], moment[i] / factor[i, i]
                fill_array(row[:i], 0.0)
                add_multiple(moment, -total, row, size)
                held.add_residual(group, row, total)
                held.squares[0] -= total * total


class AdaptiveFlows(_FlowRegression):
    """Adds flows to an adaptive regression, which takes Σ φφᵀ as it is and damps its rounding."""

    def __init__(self, held: HeldAdaptive, gram: FlowGram, hold: float) -> None:
        factor = held.regression.factor
        super().__init__(held, gram, hold, factor[None], held.regression.update.lower)

    def add_group(self, group: int, size: int) -> None:
        regression, gram = self.regression, self.gram.matrix
        add_upper(regression.gram[group], gram, size)
        self.held.add_residuals(group, gram, self.gram.moment)
        if group == len(regression.active) - 1:
            regression.squares[0] = max(regression.squares[0], 0.0)
        if regression.moved[0] < regression.enough:
            regression.moved[0] += self._whiten(group, size)


class MeansFlows(Part):
    """Adds flows to `Means`, which needs only each pair's visits and summed rewards."""

    def __init__(self, held: HeldMeans, hold: float) -> None:
        self.held, self.means = held, held.means
        self.foresight = CountForesight(held.means.precision, 0.0, held.means.stride, hold)

    def growth(self, flow: Flow, threshold: float) -> float:
        return self.foresight.growth(flow)

    def add(self, flow: Flow) -> None:
        """Add each pair's visits and summed rewards, and what they scatter about its mean."""
        scatter = flow.squares[0]
        for step in range(flow.horizon):
            for node in flow.pairs(step):
                visits, summed = flow.visits[node], flow.total_through(node)
                if visits > 0.0:
                    self.held.add_rewards(
                        step * self.means.stride + flow.labels[node], visits, summed
                    )
                    scatter -= summed * summed / visits
        self.means.misfit[SQUARES] += scatter
