"""Transition estimators that learn from batches while a plan is held."""

import math

import numpy as np

from ..arrays import Floats, flags, full, integers, is_measuring, zeros
from ..estimators.count_dynamics import CountDynamics
from ..estimators.feature_store import NOT_STORED
from ..estimators.growth import LargestEigenvalue, has_grown
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.root_update import RootUpdate
from ..estimators.state_store import ENDED_SLOT, FIRST_SLOT
from ..exchange.batch import Batch, Moves
from ..exchange.episode import UNKNOWN
from ..simd.copying import copy_array, fill_array
from ..simd.lanes import fma
from ..simd.layout import PACK, by_item, pack_of, pack_start, packed, padded, unsigned
from ..simd.matrices import (
    OUT_UPPER,
    REPLACES,
    RIGHT_UPPER,
    TRANSPOSED,
    add_multiple,
    clear,
    matrices,
    multiply,
    set_identity,
    solve,
)
from ..simd.memory import load, store
from ..state import Listing, Stored, require
from .new_data import HeldEstimator
from .nodes import Nodes

_MOST_PAIRS_LISTED = 512
_NOT_LISTED = -1


class HeldLinearDynamics(HeldEstimator):
    """The transitions that a `LinearDynamics` has been shown since the last plan.

    `commit` adds them all at once, as ψ̂ += Λ⁻¹ Σ φ (e(x′) − φᵀψ̂)ᵀ.

    The sums are of the whitened features w = Rᵀφ. Sums of φ itself would have rounding errors as
    large as the ridge, in the directions that no feature spans. A pair is listed and whitened when
    it is first seen, and after that it is only counted.

    Attributes
    ----------
    whitened_gram, mixed_gram : array [G, d, d], Σ wwᵀ and Σ φwᵀ
    arrivals : array [G, slots, d], Σ w over the transitions into each next state
    """

    def __init__(self, dynamics: LinearDynamics) -> None:
        groups, dim, slots = dynamics.groups, dynamics.dim, padded(dynamics.store.slots)
        self.dynamics, self.size = dynamics, padded(dim)
        self.update = RootUpdate(dynamics.covariance)
        self.eigenvalue = LargestEigenvalue(self.update.lower)
        self.capacity = padded(min(dynamics.states * dynamics.actions, _MOST_PAIRS_LISTED))
        # The pairs seen, each with its φ, w, visits, and visits whose x′ nobody recorded.
        self.listed, self.pairs = integers(groups), integers(groups, self.capacity)
        self.places = full(_NOT_LISTED, groups, dynamics.states * dynamics.actions)
        self.features = zeros(groups, self.capacity, self.size)
        self.whitened = zeros(groups, self.capacity, self.size)
        self.visits, self.blind_visits = zeros(groups, self.capacity), zeros(groups, self.capacity)
        self.whitened_gram = matrices(groups, dim, dim)
        self.mixed_gram = matrices(groups, dim, dim)
        self.arrivals = zeros(groups, slots, self.size)
        self.arrival_counts, self.is_pending = zeros(groups, slots), flags(groups)
        self.weighted = zeros(max(self.capacity, self.size), self.size)  # scratch
        self.gain, self.residuals = matrices(dim, dim), zeros(self.size, PACK)  # scratch
        self.roots = zeros(groups, self.size, self.size)  # R, by rows
        if not is_measuring():
            self.restored()

    def add_gram(self, group: int, gram: Floats) -> None:
        """Add one step's Σ φφᵀ [d, d], from `PathSums`. `add_arrivals` says where they led."""
        root, product, size = self.roots[group], self.weighted, self.size
        cube, form = (range(size), range(size), size), TRANSPOSED + OUT_UPPER
        multiply(product, 1.0, gram, root, cube, REPLACES)
        multiply(self.whitened_gram[group], 1.0, root, product, cube, form)
        for i in range(size):
            add_multiple(self.mixed_gram[group, i], 1.0, product[i], size)
        self.is_pending[group] = True

    def add_arrivals(self, group: int, nodes: Nodes, sums: Floats) -> None:
        """Add where a step's paths led. `sums` [nodes, d] is Σ φ by the next step's node."""
        arrivals, count = self.arrivals[group], nodes.counts[group + 1]
        whitened, form = self.weighted, REPLACES + RIGHT_UPPER
        for first in range(0, count, len(whitened)):
            some = range(min(count - first, len(whitened)))
            extent = (some, range(self.size), self.size)
            multiply(whitened, 1.0, sums[first:], self.roots[group], extent, form)
            for place in some:
                node = unsigned(first + place)
                state = unsigned(nodes.taken_pairs[node]) // unsigned(self.dynamics.actions)
                slot = unsigned(self.dynamics.store.slot_of[state])
                self.arrival_counts[group, slot] += nodes.visits[node]
                add_multiple(arrivals[slot], 1.0, whitened[place], self.size)

    def add(self, batch: Batch) -> None:
        """Count the transitions of a batch."""
        dynamics = self.dynamics
        for step in range(batch.horizon):
            moves = batch.moves(step)
            column = self._add_visits(moves, step, 0)
            while column < len(moves.counts):
                self._list_pairs(moves, step, column)
                column = self._add_visits(moves, step, column)
        if not dynamics.store.is_numbered:
            for group in range(dynamics.groups):
                self._forget_places(group)  # the next episode's states take the same numbers

    def _add_visits(self, moves: Moves, step: int, first: int) -> int:
        """Count the moves from this column on, up to one with a new pair or next state.

        Returns that column.
        """
        group, slot_of = self.dynamics.store.group(step), self.dynamics.store.slot_of
        places, visits, whitened = self.places[group], self.visits[group], self.whitened[group]
        counts, lengths, states, actions, next_states = moves
        arrivals, arrival_counts = self.arrivals[group], self.arrival_counts[group]
        shows_next = step < self.dynamics.horizon - 1 or self.dynamics.sees_last_state
        for index in range(first, len(counts)):
            column = unsigned(index)
            if step >= lengths[column]:
                continue
            place = places[unsigned(states[column] * self.dynamics.actions + actions[column])]
            next_state = next_states[column] if shows_next else UNKNOWN
            count = float(counts[column])
            slot = slot_of[unsigned(next_state)] if next_state >= 0 else ENDED_SLOT
            if place == _NOT_LISTED or slot == NOT_STORED:
                return index
            visits[unsigned(place)] += count
            if next_state == UNKNOWN:
                self.blind_visits[group, place] += count
                continue
            arrival_counts[unsigned(slot)] += count
            for j in range(0, self.size, PACK):
                summed = fma(load(whitened, (place, j)), count, load(arrivals, (slot, j)))
                store(arrivals, (slot, j), summed)
        return len(counts)

    def _list_pairs(self, moves: Moves, step: int, first: int) -> None:
        """List the new pairs from this column on, as far as there is room, and store new states."""
        dynamics, states = self.dynamics, self.dynamics.store
        group = states.group(step)
        if self.listed[group] == self.capacity:
            self._fold(group)
        before, features, whitened = self.listed[group], self.features[group], self.whitened[group]
        shows_next = step < dynamics.horizon - 1 or dynamics.sees_last_state
        for column in range(first, len(moves.counts)):
            if step >= moves.lengths[column]:
                continue
            state, action, place = moves.states[column], moves.actions[column], self.listed[group]
            pair, next_state = state * dynamics.actions + action, moves.next_states[column]
            if self.places[group, pair] == _NOT_LISTED:
                if place == self.capacity:
                    break
                self.listed[group], self.is_pending[group] = place + 1, True
                self.places[group, pair], self.pairs[group, place] = place, pair
                self.visits[group, place] = self.blind_visits[group, place] = 0.0
                copy_array(states.catalogue[state, action], features[place])
            if shows_next and next_state >= 0 and states.slot_of[next_state] == NOT_STORED:
                dynamics.add_state(next_state)
        extent = (range(pack_start(before), self.listed[group]), range(self.size), self.size)
        multiply(whitened, 1.0, features, self.roots[group], extent, REPLACES + RIGHT_UPPER)

    def move_arrivals(self, slot: int, heir: int) -> None:
        """Count all that led to one stored state, also since the plan, as having led to another."""
        self.dynamics.move_arrivals(slot, heir)
        for group in range(self.dynamics.groups):
            add_multiple(self.arrivals[group, heir], 1.0, self.arrivals[group, slot], self.size)
            fill_array(self.arrivals[group, slot], 0.0)
            self.arrival_counts[group, heir] += self.arrival_counts[group, slot]
            self.arrival_counts[group, slot] = 0.0

    def _forget_places(self, group: int) -> None:
        for pair in self.pairs[group, : self.listed[group]]:
            self.places[group, pair] = _NOT_LISTED

    def _fold(self, group: int) -> None:
        """Empty the list into the two Gram matrices."""
        whitened, weighted, listed = self.whitened[group], self.weighted, self.listed[group]
        square = (range(self.size), range(self.size), listed)
        for place in range(listed):
            for j in range(0, self.size, PACK):
                store(weighted, (place, j), load(whitened, (place, j)) * self.visits[group, place])
        gram = self.whitened_gram[group]
        multiply(gram, 1.0, whitened, weighted, square, TRANSPOSED + OUT_UPPER)
        for place in range(listed):
            if self.blind_visits[group, place] > 0.0:
                seen = self.visits[group, place] - self.blind_visits[group, place]
                for j in range(0, self.size, PACK):
                    store(weighted, (place, j), load(whitened, (place, j)) * seen)
        features = self.features[group]
        multiply(self.mixed_gram[group], 1.0, features, weighted, square, TRANSPOSED)
        self._forget_places(group)
        self.listed[group] = 0

    def has_grown(self, share: float) -> bool:
        for group in range(self.dynamics.groups):
            self._fold(group)
            growth = self.eigenvalue.compare(self.whitened_gram[group], self.size, share)
            if has_grown(growth, share):
                return True
        return False

    def settle(self) -> None:
        for group in range(self.dynamics.groups):
            self._fold(group)

    def commit(self) -> None:
        """Merge the sums into Λ_h and ψ̂_h, empty them, and measure the widths again."""
        dynamics = self.dynamics
        for group in range(dynamics.groups):
            if self.is_pending[group]:
                self._fold(group)
                self.update.merge(group, self.whitened_gram[group], self.size)
                dynamics.covariance.write_root(group, range(self.size), self.roots[group])
                if group < dynamics.horizon - 1 or group == 0:
                    self._update_psi(group)
                clear(self.whitened_gram[group], self.size, self.size)
                clear(self.mixed_gram[group], self.size, self.size)
        if not dynamics.is_frozen[0]:
            self._measure_pending()
        fill_array(self.is_pending, False)

    def _measure_pending(self) -> None:
        """The states' loop is outermost, so that their features stay in cache."""
        for slot in range(FIRST_SLOT, self.dynamics.store.stop_slot(), PACK):
            for group in range(self.dynamics.groups):
                if self.is_pending[group]:
                    self.dynamics.measure(group, slot)

    def _update_psi(self, group: int) -> None:
        """Update ψ̂. The new Λ⁻¹φ is (RU⁻¹)U⁻ᵀw, whose factors `RootUpdate.merge` has left."""
        size, residuals, gain, inverse = self.size, self.residuals, self.gain, self.weighted
        set_identity(inverse, size, 1.0)
        solve(self.whitened_gram[group], size, inverse)
        cube, extent = (range(size), range(size), size), (range(size), range(PACK), size)
        multiply(gain, 1.0, inverse, self.update.lower, cube, TRANSPOSED + REPLACES)
        for first in range(0, self.dynamics.store.stop_slot(), PACK):
            psi = self.dynamics.psi[group, pack_of(first)]
            self._take_arrivals(group, first)
            multiply(residuals, -1.0, self.mixed_gram[group], psi, extent, TRANSPOSED)
            multiply(psi, 1.0, gain, residuals, extent, TRANSPOSED)

    def _take_arrivals(self, group: int, first: int) -> None:
        """Move those of a pack of slots into the columns of `residuals`."""
        arrivals, counts = self.arrivals[group, first:], self.arrival_counts[group, first:]
        for place in range(PACK):
            if counts[place] > 0.0:
                self.dynamics.note_arrivals(group, first + place, counts[place])
                counts[place] = 0.0
            for j in range(unsigned(self.size)):
                self.residuals[j, place], arrivals[place, j] = arrivals[place, j], 0.0

    def stored(self) -> Listing:
        dim, stop = self.dynamics.dim, self.dynamics.store.stop_slot()
        yield "is_pending", self.is_pending
        upper = (slice(None), np.tri(dim, dtype=bool).T)
        yield "whitened_gram", Stored(self.whitened_gram[:, :dim, :dim], upper)
        yield "mixed_gram", self.mixed_gram[:, :dim, :dim]
        yield "arrivals", self.arrivals[:, ENDED_SLOT:stop, :dim]
        yield "arrival_counts", Stored(self.arrival_counts[:, ENDED_SLOT:stop], least=0)

    def shortcuts(self) -> Listing:
        yield from self.stored()
        dim = self.dynamics.dim
        yield "listed", Stored(self.listed, least=0, most=self.capacity)
        is_listed = np.arange(self.capacity) < self.listed[:, None]
        yield "pairs", Stored(self.pairs, is_listed, least=0, most=self.places.shape[1] - 1)
        for name in ("features", "whitened"):
            yield name, Stored(getattr(self, name)[:, :, :dim], is_listed)
        for name in ("visits", "blind_visits"):
            yield name, Stored(getattr(self, name), is_listed, least=0)

    def restored(self) -> None:
        self.roots[:] = self.dynamics.covariance.root.swapaxes(2, 3).reshape(self.roots.shape)
        if not self.dynamics.store.is_numbered:
            return
        for group, listed in enumerate(self.listed):
            pairs = self.pairs[group, :listed]
            require(len(np.unique(pairs)) == listed, "it lists a pair twice")
            self.places[group, pairs] = np.arange(listed)


class HeldCountDynamics(HeldEstimator):
    """The transitions that a `CountDynamics` has been shown since the last plan.

    The counts go up at once. The pairs' variances wait for `commit`, since the held policy reads
    them.
    """

    def __init__(self, dynamics: CountDynamics) -> None:
        self.dynamics = dynamics
        self.moved = zeros(dynamics.groups)  # the largest growth of any pair's visits + ridge

    def add(self, batch: Batch) -> None:
        dynamics = self.dynamics
        if not dynamics.learns:
            return
        for step in range(batch.horizon):
            group, moves = dynamics.store.group(step), batch.moves(step)
            shows_next = step < dynamics.horizon - 1 or dynamics.sees_last_state
            for column in range(len(moves.counts)):
                if step < moves.lengths[column]:
                    state, action = moves.states[column], moves.actions[column]
                    next_state = moves.next_states[column] if shows_next else UNKNOWN
                    self.count(group, state, action, next_state, float(moves.counts[column]))

    def count(self, group: int, state: int, action: int, next_state: int, times: float) -> None:
        """Count a transition so many times, and note by what share its pair's visits have grown."""
        dynamics, pair = self.dynamics, self.dynamics.pair(state, action)
        before = dynamics.visits[group, pair] + dynamics.ridge
        planned = dynamics.store.variance[packed(group, FIRST_SLOT + state, action)]
        growth = (before + times) * planned - 1.0 if before > 0.0 else math.inf
        self.moved[group] = max(self.moved[group], growth)
        dynamics.count(group, pair, next_state, times)

    def has_grown(self, share: float) -> bool:
        largest = 0.0
        for moved in self.moved:
            largest = max(largest, moved)
        return has_grown(largest, share)

    def commit(self) -> None:
        """Bring the pairs' variances and ln det Λ_h up to date with their visits."""
        dynamics, variances = self.dynamics, self.dynamics.store.variance
        if not dynamics.learns:
            return
        for group in range(dynamics.groups):
            self.moved[group] = 0.0
            for state in range(dynamics.states):
                for action in range(dynamics.actions):
                    visits = dynamics.visits[group, dynamics.pair(state, action)]
                    place = packed(group, FIRST_SLOT + state, action)
                    variance = 1.0 / (visits + dynamics.ridge)
                    if visits > 0.0 and variance != variances[place]:
                        if dynamics.ridge > 0.0:
                            dynamics.log_det[group] += math.log(variances[place] / variance)
                        variances[place] = variance

    def stored(self) -> Listing:
        states = self.dynamics.store
        variances = by_item(states.variance, states.used_slots())
        yield "variance", Stored(*variances, least=0, most=math.inf)
        yield "moved", Stored(self.moved, least=0, most=math.inf)
