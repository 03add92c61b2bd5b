"""The sums Σ φφᵀ and Σ φv that a flow adds to the rewards' regression.

A flow says how many episodes took each edge, but not which episodes. So Σ φφᵀ is replaced by its
mean over all the ways to match arrivals with departures at the nodes. That mean is the Gram matrix
of a Markov chain whose probabilities are counts / visits. It is therefore positive semidefinite,
and 0 in any direction that no trajectory has.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Floats, zeros
from ..estimators.count_dynamics import NONE
from ..exchange.flow import MIXED_ROWS, NOWHERE, PAIRS, STATES, Flow
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.lanes import fma, full_pack
from ..simd.layout import PACK, pack_start, padded, unsigned
from ..simd.matrices import (
    LEFT_UPPER,
    OUT_UPPER,
    REPLACES,
    RIGHT_UPPER,
    TRANSPOSED,
    add_multiple,
    clear,
    factorise,
    matrices,
    multiply,
    squared_norm,
)
from ..simd.memory import load, store
from .rows import DenseRows, OneHotRows, Rows

# `factorise` drops a pivot below 10⁻¹⁵. On this diagonal, that is 10⁻¹³ of it, which is rounding.
_DIAGONAL = 0.01


class FlowGram(Part):
    """Works out a flow's sums for one group of the regression at a time.

    It goes backwards through the layers. Each node gets its *future*: the mean of Σ φ from there to
    the end of the segment. `widest` is the most nodes in a layer.

    Attributes
    ----------
    matrix : array [D, D], Σ φφᵀ by position
    moment : array [D], Σ φv by position
    """

    place_columns: Callable[..., float]  # finds where each edge's features stand in a row
    # The first position that this step of a segment, or a later one, can have.
    offset: Callable[..., int]
    # Adds a pair's part of A and of Σ φv, and its φ to a row that holds the later steps'.
    add_pair: Callable[..., None]

    def __init__(self, rows: Rows, widest: int) -> None:
        self.rows, self.regression = rows, rows.regression
        size = self.regression.covariance.size
        self.matrix, self.moment = matrices(size, size + PACK - 1), zeros(padded(size) + PACK)
        # For two layers' nodes: the mean of Σ φ from there to the end of the segment.
        self.futures = zeros(2, widest, padded(size) + PACK)
        self.scales = zeros(padded(size))  # scratch

    def sum_group(self, flow: Flow, group: int) -> int:
        """Fill in the upper triangle of `matrix`, and `moment`. Returns their padded size."""
        regression, matrix, starts = self.regression, self.matrix, self.regression.segment_starts
        size = padded(regression.active[group])
        clear(matrix, size, size)
        fill_array(self.moment, 0.0)
        for segment in range(len(starts) - 1):
            if segment == group or regression.stride == 0:
                self.sum_segment(flow, range(starts[segment], starts[segment + 1]), size)
        for i in range(size):
            for j in range(i, size):
                matrix[i, j] += matrix[j, i]
        return size

    def sum_segment(self, flow: Flow, steps: range, size: int) -> None:
        """Add A to `matrix`, where Σ φφᵀ = A + Aᵀ: A = Σ φ_h (φ_h / 2 + the later φ's)ᵀ."""
        first, stop = flow.layer(steps.start, STATES), flow.layer(steps.stop, STATES)
        for layer in range(stop - 1, first, -1):
            place, kind = divmod(layer - first, flow.kinds)
            columns = range(pack_start(self.offset(place)), size)
            later, later_start = self.futures[(layer + 1) % 2], flow.layer_starts[layer + 1]
            for node in flow.nodes(layer):
                row, visits = (
                    self.futures[layer % 2, node - flow.layer_starts[layer]],
                    flow.visits[node],
                )
                fill_array(row[pack_start(self.offset(max(place - 1, 0))) : size], 0.0)
                if visits == 0.0:
                    continue
                goes_on = layer < stop - 1
                if goes_on:
                    for edge in flow.edges(node):
                        target, count = flow.targets[edge], flow.counts[edge]
                        if target != NOWHERE and count > 0.0:
                            _add_columns(row, count / visits, later[target - later_start], columns)
                if kind == PAIRS:
                    self.add_pair(flow, node, row, (place, layer, goes_on), columns)

    def whiten(self, group: int, size: int, root: Floats, out: Floats) -> float:
        """`matrix` ← U with UᵀU = Σ φφᵀ, and out ← UR. Returns tr(Λ⁻¹ΔΛ); `root` is scratch.

        The sums round by more than the ridge after 10¹⁵ rows. U leaves that rounding out, since its
        rows span only what the trajectories span.
        """
        matrix, scales = self.matrix, self.scales
        for i in range(size):
            scales[i] = math.sqrt(matrix[i, i] / _DIAGONAL) if matrix[i, i] > 1e-200 else 1.0
        for i in range(size):
            for j in range(pack_start(i), size, PACK):
                store(matrix, (i, j), load(matrix, (i, j)) / (load(scales, (j,)) * scales[i]))
        factorise(matrix, size, 0.0)
        for i in range(size):
            for j in range(pack_start(i), size, PACK):
                store(matrix, (i, j), load(matrix, (i, j)) * load(scales, (j,)))
            fill_array(matrix[i, pack_start(i) : i], 0.0)
        self.regression.covariance.write_root(group, range(size), root)
        clear(out, size, size)
        cube = (range(size), range(size), size)
        multiply(out, 1.0, matrix, root, cube, OUT_UPPER + LEFT_UPPER + RIGHT_UPPER)
        return squared_norm(out, size, size)


@kernel
def _add_columns(out: Floats, scale: float, row: Floats, columns: range) -> None:
    for j in range(columns.start, columns.stop, PACK):
        store(out, (j,), fma(load(row, (j,)), scale, load(out, (j,))))


class DenseFlowGram(FlowGram):
    """The sums for general features, where a pair's φ fills its step's d positions."""

    rows: DenseRows

    def place_columns(self, flow: Flow, may_add: bool) -> float:
        return 0.0

    def offset(self, place: int) -> int:
        return place * self.regression.stride

    def add_pair(
        self, flow: Flow, node: int, row: Floats, where: tuple[int, int, bool], columns: range
    ) -> None:
        """Add a pair's terms to A and to Σ φv, and its φ to `row` [D], which holds its future.

        `where` is its step within the segment, its layer, and whether the segment goes on after it.
        """
        features, dim = self.rows.features[flow.labels[node]], self.regression.dim
        first = self.offset(where[0])
        add_multiple(row[first:], 0.5, features, dim)
        for i in range(dim):
            _add_columns(self.matrix[first + i], flow.visits[node] * features[i], row, columns)
        add_multiple(row[first:], 0.5, features, dim)
        add_multiple(self.moment[first:], flow.total_through(node), features, dim)


class MixedFlowGram(DenseFlowGram):
    """The same sums in less time, for a flow in which every step passes through a few rows of ψ.

    Only those rows need a whole future [D]. That of a pair or a state is short: its step's mean φ,
    and the weights with which it mixes the rows' futures.
    """

    def __init__(self, rows: DenseRows, widest: int, mixed_rows: int) -> None:
        super().__init__(rows, padded(mixed_rows))
        self.width, self.mixed = rows.features.shape[1], padded(mixed_rows)
        self.mixing = zeros(padded(widest), self.mixed)
        # The φ and the mixture, side by side: of each pair, each state and each row before those.
        both = self.width + self.mixed
        self.of_pairs, self.of_states = zeros(padded(widest), both), zeros(widest, both)
        self.of_rows, self.products = zeros(self.mixed, both), zeros(self.width, both)
        self.weighted = zeros(padded(widest), self.width)  # φ times the visits

    def sum_segment(self, flow: Flow, steps: range, size: int) -> None:
        """Add a segment's A to `matrix`, going backwards with the futures of the rows of ψ."""
        width, both = self.width, self.width + self.mixed
        for step in range(steps.stop - 1, steps.start - 1, -1):
            first, pairs = self.offset(step - steps.start), flow.pairs(step)
            rows = len(flow.nodes(flow.layer(step, MIXED_ROWS))) * (step < steps.stop - 1)
            later, earlier = self.futures[step % 2], self.futures[1 - step % 2]
            self._list_pairs(flow, step, first)
            extent = (range(width), range(both), len(pairs))
            multiply(
                self.products, 1.0, self.weighted, self.of_pairs, extent, TRANSPOSED + REPLACES
            )
            for i in range(self.regression.dim):
                self._expand(
                    self.matrix[first + i], 0.5, self.products[i], later[:rows], range(first, size)
                )
            if step == steps.start:
                break
            self._average(flow, flow.layer(step, STATES), self.of_pairs, self.of_states)
            self._average(flow, flow.layer(step - 1, MIXED_ROWS), self.of_states, self.of_rows)
            for row in range(len(flow.nodes(flow.layer(step - 1, MIXED_ROWS)))):
                fill_array(earlier[row], 0.0)
                self._expand(earlier[row], 1.0, self.of_rows[row], later[:rows], range(first, size))

    def _list_pairs(self, flow: Flow, step: int, first: int) -> None:
        """Write the φ and the mixture of a step's pairs, and add their part of Σ φv."""
        pairs = flow.pairs(step)
        flow.write_mixing(step, self.mixing)
        for node in pairs:
            place, visits = node - pairs.start, flow.visits[node]
            features = self.rows.features[flow.labels[node]]
            for j in range(0, self.width, PACK):
                store(self.of_pairs, (place, j), load(features, (j,)))
                store(self.weighted, (place, j), load(features, (j,)) * visits)
            for j in range(0, self.mixed, PACK):
                shares = load(self.mixing, (place, j)) / (visits or 1.0)
                store(self.of_pairs, (place, self.width + j), shares)
            add_multiple(self.moment[first:], flow.total_through(node), features, self.width)

    def _average(self, flow: Flow, layer: int, later: Floats, out: Floats) -> None:
        """Give each node of a layer the mean, by its edges' counts, of the next layer's rows."""
        nodes = flow.nodes(layer)
        for node in nodes:
            for j in range(0, out.shape[1], PACK):
                summed = full_pack(0.0)
                for edge in flow.edges(node):
                    target = unsigned(flow.targets[unsigned(edge)] - nodes.stop)
                    summed = fma(load(later, (target, j)), flow.counts[unsigned(edge)], summed)
                store(out, (node - nodes.start, j), summed / (flow.visits[node] or 1.0))

    def _expand(
        self, out: Floats, own: float, short: Floats, later: Floats, columns: range
    ) -> None:
        """out += `own` times the φ in `short`, and its mixture of the `later` futures."""
        dim, whole = self.regression.dim, range(pack_start(columns.start), columns.stop)
        add_multiple(out[columns.start :], own, short, dim)
        for row in range(len(later)):
            _add_columns(out, short[self.width + row], later[row], whole)


class OneHotFlowGram(FlowGram):
    """The sums for a table, where each edge of a pair has a 1 at one or two positions.

    Those positions depend on where the edge leads, if the rewards do.
    """

    rows: OneHotRows

    def __init__(self, rows: OneHotRows, widest: int, edges: int) -> None:
        super().__init__(rows, widest)
        self.positions = zeros(edges, 2, dtype=np.int32)

    def place_columns(self, flow: Flow, may_add: bool) -> float:
        """Find the `positions`. Returns the count on edges that lack one and may not get it."""
        regression, dynamics, unplaced, segment = self.regression, self.rows.dynamics, 0.0, 0
        for step in range(flow.horizon):
            segment += step == regression.segment_starts[segment + 1]
            group, steps = segment if regression.stride else 0, dynamics.store.group(step)
            for node in flow.pairs(step):
                for edge in flow.edges(node):
                    pair, arrival, count = flow.labels[node], flow.arrivals[edge], flow.counts[edge]
                    self.positions[edge, 0] = self.positions[edge, 1] = NONE
                    if count == 0.0 or not (may_add or dynamics.has_columns(steps, pair, arrival)):
                        unplaced += count
                        continue
                    columns = dynamics.reward_columns(steps, pair, arrival)
                    for which in range(1 + (columns[1] != NONE)):
                        coordinate = step * regression.stride + columns[which]
                        if may_add or self.rows.is_placed(group, coordinate):
                            self.positions[edge, which] = self.rows.position(group, coordinate)
                        else:
                            unplaced += count
        return unplaced

    def offset(self, place: int) -> int:
        return 0

    def add_pair(
        self, flow: Flow, node: int, row: Floats, where: tuple[int, int, bool], columns: range
    ) -> None:
        """As `DenseFlowGram.add_pair`, edge by edge, since each has positions of its own."""
        _, layer, goes_on = where
        later, later_start = self.futures[(layer + 1) % 2], flow.layer_starts[layer + 1]
        for edge in flow.edges(node):
            count, target = flow.counts[edge], flow.targets[edge]
            for i in self.positions[edge]:
                if i == NONE:
                    continue
                row[i] += count / flow.visits[node]
                self.moment[i] += flow.totals[edge]
                for j in self.positions[edge]:
                    self.matrix[i, max(j, 0)] += count / 2 * (j != NONE)
                if goes_on and target != NOWHERE:
                    _add_columns(self.matrix[i], count, later[target - later_start], columns)
