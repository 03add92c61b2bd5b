"""Adding a flow to each kind of transition estimator."""

import math

from ..arrays import Floats, zeros
from ..estimators.state_store import ENDED_SLOT
from ..exchange.episode import UNKNOWN
from ..exchange.flow import MIXED_ROWS, Flow
from ..jit.parts import Part
from ..simd.copying import copy_array, fill_array
from ..simd.layout import PACK, pack_start, packs, padded, unsigned
from ..simd.matrices import (
    OUT_UPPER,
    REPLACES,
    RIGHT_UPPER,
    TRANSPOSED,
    add_multiple,
    clear,
    factorise,
    matrices,
    multiply,
)
from ..simd.memory import load, store
from .dynamics import HeldCountDynamics, HeldLinearDynamics


class CountForesight(Part):
    """Works out the largest share by which a flow would raise any entry of `counts` + `ridge`.

    A step's pairs begin `stride` entries after those of the step before. Where an entry is still 0,
    each visit counts as a growth of `hold`.
    """

    def __init__(self, counts: Floats, ridge: float, stride: int, hold: float) -> None:
        self.counts, self.ridge, self.stride, self.hold = counts.reshape(-1), ridge, stride, hold
        self.visits = zeros(counts.size)  # scratch

    def growth(self, flow: Flow) -> float:
        largest = 0.0
        fill_array(self.visits, 0.0)
        for step in range(flow.horizon):
            for node in flow.pairs(step):
                place = step * self.stride + flow.labels[node]
                self.visits[place] += flow.visits[node]
                before = self.counts[place] + self.ridge
                per_visit = 1.0 / before if before > 0.0 else self.hold
                largest = max(largest, self.visits[place] * per_visit)
        return largest


class CountFlows(Part):
    """Adds flows to a table's transitions, which need only the counts on the edges."""

    def __init__(self, held: HeldCountDynamics, hold: float) -> None:
        self.held, dynamics = held, held.dynamics
        self.dynamics, stride = dynamics, dynamics.pairs * (dynamics.groups > 1)
        self.foresight = CountForesight(dynamics.visits, dynamics.ridge, stride, hold)

    def growth(self, flow: Flow, threshold: float) -> float:
        return self.foresight.growth(flow) if self.dynamics.learns else 0.0

    def add(self, flow: Flow) -> None:
        dynamics = self.dynamics
        if not dynamics.learns:
            return
        for step in range(flow.horizon):
            group = dynamics.store.group(step)
            shows_next = step < dynamics.horizon - 1 or dynamics.sees_last_state
            for node in flow.pairs(step):
                state, action = divmod(flow.labels[node], dynamics.actions)
                for edge in flow.edges(node):
                    if flow.counts[edge] > 0.0:
                        arrival = int(flow.arrivals[edge]) if shows_next else UNKNOWN
                        self.held.count(group, state, action, arrival, flow.counts[edge])


class LinearFlows(Part):
    """Adds flows to the sums of a `HeldLinearDynamics`, which are of w = Rᵀφ.

    `widest` is the most nodes in a layer. `mixed_rows` is the most rows of ψ in one, or 0 if pairs
    lead straight to states.
    """

    def __init__(self, held: HeldLinearDynamics, widest: int, mixed_rows: int) -> None:
        self.held, self.dynamics, self.size = held, held.dynamics, held.size
        # For a step's pairs: φ, w, and w times the visits.
        self.features, self.whitened, self.weighted = (
            zeros(padded(widest), self.size) for _ in range(3)
        )
        # For its rows of ψ: the episodes from each pair, and the mean of their w.
        self.mixing = zeros(padded(widest), padded(mixed_rows))
        self.means = zeros(padded(mixed_rows), self.size)
        # Scratch for one row: Σ (w − mean)(w − mean)ᵀ, normals, and what they become.
        self.scatter, self.drift = matrices(self.size, self.size), zeros(self.size)
        self.normals, self.drawn = (zeros(padded(widest), self.size) for _ in range(2))
        self.normal_packs = self.normals.reshape(-1, PACK)

    def growth(self, flow: Flow, threshold: float) -> float:
        """How far the flow would make any Λ_h grow, as `FlowData.growth` defines it."""
        largest, gram = 0.0, self.scatter
        for step in range(flow.horizon):
            if step == 0 or self.dynamics.groups > 1:
                clear(gram, self.size, self.size)
            self._add_whitened(flow, step, gram)
            if step == flow.horizon - 1 or self.dynamics.groups > 1:
                largest = max(largest, self.held.eigenvalue.compare(gram, self.size, threshold))
        return largest

    def _add_whitened(self, flow: Flow, step: int, gram: Floats) -> None:
        """List a step's pairs, and add their Σ wwᵀ to `gram`."""
        pairs, states, size = flow.pairs(step), self.dynamics.store, self.size
        for node in pairs:
            state, action = divmod(flow.labels[node], states.actions)
            copy_array(states.catalogue[state, action], self.features[node - pairs.start])
        root, extent = self.held.roots[states.group(step)], (range(len(pairs)), range(size), size)
        multiply(self.whitened, 1.0, self.features, root, extent, REPLACES + RIGHT_UPPER)
        for place in range(len(pairs)):
            visits = flow.visits[pairs.start + place]
            for j in range(0, size, PACK):
                store(self.weighted, (place, j), load(self.whitened, (place, j)) * visits)
        square = (range(size), range(size), len(pairs))
        multiply(gram, 1.0, self.whitened, self.weighted, square, TRANSPOSED + OUT_UPPER)

    def add(self, flow: Flow) -> None:
        """Add each step's Σ wwᵀ and Σ φwᵀ, and Σ w of each next state."""
        held, dynamics, size = self.held, self.dynamics, self.size
        for step in range(flow.horizon):
            group, pairs = dynamics.store.group(step), flow.pairs(step)
            self._add_whitened(flow, step, held.whitened_gram[group])
            square, held.is_pending[group] = (range(size), range(size), len(pairs)), True
            if step == flow.horizon - 1 and not (dynamics.sees_last_state and flow.shows_last):
                continue
            multiply(held.mixed_gram[group], 1.0, self.features, self.weighted, square, TRANSPOSED)
            if flow.kinds > MIXED_ROWS:
                self._add_through_rows(flow, step)
                continue
            for node in pairs:
                for edge in flow.edges(node):
                    self._arrive(flow, group, edge, self.whitened[node - pairs.start])

    def _slot(self, state: int) -> int:
        return self.dynamics.store.slot_of[state] if state >= 0 else ENDED_SLOT

    def _arrive(self, flow: Flow, group: int, edge: int, whitened: Floats) -> None:
        """Add an edge's episodes, each with these whitened features, to its next state's sums."""
        slot = self._slot(flow.arrivals[edge])
        self.held.arrival_counts[group, slot] += flow.counts[edge]
        add_multiple(self.held.arrivals[group, slot], flow.counts[edge], whitened, self.size)

    def _add_through_rows(self, flow: Flow, step: int) -> None:
        """Σ w of each next state, where the counts say only which row of ψ each pair drew.

        Matching the episodes of a row at random gives that sum a mean and a covariance. It is drawn
        from the normal law with those.
        """
        rows, size, pairs = (
            flow.nodes(flow.layer(step, MIXED_ROWS)),
            self.size,
            len(flow.pairs(step)),
        )
        group, drift = self.dynamics.store.group(step), self.drift
        flow.write_mixing(step, self.mixing)
        extent = (range(len(rows)), range(size), pairs)
        multiply(self.means, 1.0, self.mixing, self.whitened, extent, TRANSPOSED + REPLACES)
        for node in rows:
            visits, edges, mean = (
                max(flow.visits[node], 1.0),
                flow.edges(node),
                self.means[node - rows.start],
            )
            for j in range(0, size, PACK):
                store(mean, (j,), load(mean, (j,)) / visits)
            self._sum_scatter(node - rows.start, pairs)
            scale = self._factorise(self.scatter) / math.sqrt(max(visits - 1.0, 1.0))
            flow.normals.fill(self.normal_packs, packs(len(edges) * size))
            extent = (range(len(edges)), range(size), size)
            multiply(self.drawn, scale, self.normals, self.scatter, extent, REPLACES + RIGHT_UPPER)
            fill_array(drift, 0.0)
            for edge in edges:
                drawn, root = self.drawn[edge - edges.start], math.sqrt(flow.counts[edge])
                add_multiple(
                    self.held.arrivals[group, self._slot(flow.arrivals[edge])], root, drawn, size
                )
                add_multiple(drift, root, drawn, size)
            add_multiple(mean, -1.0 / visits, drift, size)  # the draws must sum to 0
            for edge in edges:
                self._arrive(flow, group, edge, mean)

    def _sum_scatter(self, row: int, pairs: int) -> None:
        """`scatter` ← Σ (w − mean)(w − mean)ᵀ, over the episodes that drew one row of ψ."""
        distances, size = self.drawn, self.size
        for place in range(unsigned(pairs)):
            for j in range(0, size, PACK):
                distance = load(self.whitened, (place, j)) - load(self.means, (row, j))
                store(distances, (place, j), distance)
                store(self.weighted, (place, j), distance * self.mixing[place, row])
        square = (range(size), range(size), pairs)
        multiply(self.scatter, 1.0, distances, self.weighted, square, TRANSPOSED + REPLACES)

    def _factorise(self, scatter: Floats) -> float:
        """Replace it by U, and return c with c²UᵀU equal to it. Rounding is dropped from U."""
        largest = 1e-200
        for i in range(self.size):
            largest = max(largest, 100.0 * scatter[i, i])
        for i in range(self.size):
            for j in range(pack_start(i), self.size, PACK):
                store(scatter, (i, j), load(scatter, (i, j)) / largest)
        factorise(scatter, self.size, 0.0)
        for i in range(self.size):
            fill_array(scatter[i, :i], 0.0)
        return math.sqrt(largest)
