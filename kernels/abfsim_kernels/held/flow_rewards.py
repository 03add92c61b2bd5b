"""Adding a flow to each kind of reward estimator."""

from typing import Any

from ..arrays import Floats
from ..estimators.rewards import ROWS, SQUARES
from ..exchange.flow import Flow
from ..jit.parts import Part
from ..simd.elementary import dot
from ..simd.layout import pack_start
from ..simd.matrices import add_multiple, add_upper, symmetric_product
from .rewards import HeldAdaptive, HeldMeans, HeldRegression


class _FlowRegression(Part):
    """`roots` [groups or 1] and `whitened` are matrices that its estimator can spare."""

    def __init__(self, gram: Any, hold: float, roots: Floats, whitened: Floats) -> None:
        self.gram, self.hold, self.roots, self.whitened = gram, hold, roots, whitened
        self.regression = gram.regression

    def movement(self, flow: Flow) -> float:
        """tr(Λ⁻¹ΔΛ) of this flow alone. A step in a column never used counts as `hold`."""
        moved = self.hold * self.gram.place_columns(flow, False)
        for group in range(len(self.regression.active)):
            moved += self._whiten(group, self.gram.sum_group(flow, group))
        return moved

    def _whiten(self, group: int, size: int) -> float:
        root = self.roots[min(group, len(self.roots) - 1)]
        return self.gram.whiten(group, size, root, self.whitened)


class RegressionFlows(_FlowRegression):
    def __init__(self, held: HeldRegression, gram: Any, hold: float) -> None:
        super().__init__(gram, hold, held.pending.root, held.pending.update.lower)
        self.held = held

    def add(self, flow: Flow) -> None:
        """The rows of U stand for the episodes, each with the total u_i, where Uᵀu = Σ φv."""
        held, factor, moment = self.held, self.gram.matrix, self.gram.moment
        self.gram.place_columns(flow, True)
        held.misfit[SQUARES] += flow.squares[0]
        held.misfit[ROWS] += flow.rows[0]
        for group in range(len(self.regression.active)):
            size = self.gram.sum_group(flow, group)
            self._whiten(group, size)
            held.pending.add_whitened(group, self.whitened, size)
            for i in range(size):
                if factor[i, i] > 0.0:
                    first, total = pack_start(i), moment[i] / factor[i, i]
                    row = factor[i, first:size]
                    add_multiple(moment[first:], -total, row, len(row))
                    residual = total - dot(row, held.estimate[group, first:])
                    add_multiple(held.moment[group, first:], residual, row, len(row))
                    held.misfit[SQUARES] += residual * residual - total * total


class AdaptiveFlows(_FlowRegression):
    """Its regression sums raw rows, and damps their rounding itself."""

    def __init__(self, held: HeldAdaptive, gram: Any, hold: float) -> None:
        factor = held.regression.factor
        super().__init__(gram, hold, factor[None], held.regression.update.lower)

    def add(self, flow: Flow) -> None:
        regression, gram, moment = self.regression, self.gram.matrix, self.gram.moment
        self.gram.place_columns(flow, True)
        regression.squares[0] += flow.squares[0]
        regression.row_count[0] += flow.rows[0]
        for group in range(len(regression.active)):
            size, product = self.gram.sum_group(flow, group), regression.product
            estimate = regression.ordered[group, :size]
            add_upper(regression.gram[group], gram, size)
            symmetric_product(product, gram, estimate, size)
            add_multiple(product, -1.0, moment, size)
            add_multiple(regression.moment[group], -1.0, product, size)
            regression.squares[0] += dot(estimate, product) - dot(estimate, moment)
            if regression.moved[0] < regression.enough:
                regression.moved[0] += self._whiten(group, size)
        regression.squares[0] = max(regression.squares[0], 0.0)


class MeansFlows(Part):
    def __init__(self, held: HeldMeans) -> None:
        self.held, self.means = held, held.means

    def movement(self, flow: Flow) -> float:
        moved = 0.0
        for step in range(flow.horizon):
            for node in flow.pairs(step):
                coordinate = step * self.means.stride + flow.labels[node]
                if flow.visits[node] > 0.0:
                    moved += flow.visits[node] / self.held.planned_precision[coordinate]
        return moved

    def add(self, flow: Flow) -> None:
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
