"""Adding a flow to each kind of transition estimator."""

import math

from ..arrays import Floats, zeros
from ..estimators.state_store import ENDED_SLOT, FIRST_SLOT
from ..exchange.episode import UNKNOWN
from ..exchange.flow import MIXED_ROWS, Flow
from ..jit.parts import Part
from ..simd.copying import copy_array, fill_array
from ..simd.elementary import dot
from ..simd.layout import PACK, pack_start, packed, packs, padded, unsigned
from ..simd.matrices import (
    OUT_UPPER,
    REPLACES,
    RIGHT_UPPER,
    TRANSPOSED,
    add_multiple,
    factorise,
    matrices,
    multiply,
)
from ..simd.memory import load, store
from .dynamics import HeldCountDynamics, HeldLinearDynamics


class CountFlows(Part):
    def __init__(self, held: HeldCountDynamics) -> None:
        self.held, self.dynamics = held, held.dynamics
        self.moved = zeros(self.dynamics.groups)  # scratch

    def movement(self, flow: Flow) -> float:
        """The largest tr(Λ_h⁻¹ΔΛ_h) of this flow alone."""
        dynamics, largest = self.dynamics, 0.0
        fill_array(self.moved, 0.0)
        for step in range(flow.horizon if dynamics.learns else 0):
            group = dynamics.store.group(step)
            for node in flow.pairs(step):
                state, action = divmod(flow.labels[node], dynamics.actions)
                variance = dynamics.store.variance[packed(group, FIRST_SLOT + state, action)]
                self.moved[group] += flow.visits[node] * variance
            largest = max(largest, self.moved[group])
        return largest

    def add(self, flow: Flow) -> None:
        dynamics = self.dynamics
        self.movement(flow)
        for group in range(dynamics.groups):
            self.held.moved[group] += self.moved[group]
        for step in range(flow.horizon if dynamics.learns else 0):
            group = dynamics.store.group(step)
            shows_next = step < dynamics.horizon - 1 or dynamics.sees_last_state
            for node in flow.pairs(step):
                for edge in flow.edges(node):
                    if flow.counts[edge] > 0.0:
                        arrival = int(flow.arrivals[edge]) if shows_next else UNKNOWN
                        dynamics.count(group, flow.labels[node], arrival, flow.counts[edge])


class LinearFlows(Part):
    """Sums of w = Rᵀφ, as in `HeldLinearDynamics`. `mixed_rows` is the most in a layer, or 0."""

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

    def movement(self, flow: Flow) -> float:
        largest = moved = 0.0
        for step in range(flow.horizon):
            pairs, moved = self._whiten(flow, step), moved * (self.dynamics.groups == 1)
            for node in pairs:
                whitened = self.whitened[node - pairs.start]
                moved += flow.visits[node] * dot(whitened, whitened)
            largest = max(largest, moved)
        return largest

    def _whiten(self, flow: Flow, step: int) -> range:
        pairs, store = flow.pairs(step), self.dynamics.store
        for node in pairs:
            state, action = divmod(flow.labels[node], store.actions)
            copy_array(store.catalogue[state, action], self.features[node - pairs.start])
        root, extent = (
            self.held.roots[store.group(step)],
            (range(len(pairs)), range(self.size), self.size),
        )
        multiply(self.whitened, 1.0, self.features, root, extent, REPLACES + RIGHT_UPPER)
        return pairs

    def add(self, flow: Flow) -> None:
        held, dynamics, size = self.held, self.dynamics, self.size
        for step in range(flow.horizon):
            group, pairs = dynamics.store.group(step), self._whiten(flow, step)
            for place in range(len(pairs)):
                for j in range(0, size, PACK):
                    visits = flow.visits[pairs.start + place]
                    store(self.weighted, (place, j), load(self.whitened, (place, j)) * visits)
            square, held.is_pending[group] = (range(size), range(size), len(pairs)), True
            gram = held.whitened_gram[group]
            multiply(gram, 1.0, self.whitened, self.weighted, square, TRANSPOSED + OUT_UPPER)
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
