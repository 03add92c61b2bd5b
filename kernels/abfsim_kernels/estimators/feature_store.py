"""The stored states of a learner with general features, and their uncertainties."""

import math
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Ints, full, integers, is_measuring, zeros
from ..simd.lanes import Lanes, add_squares, fma, full_pack, full_tile, height
from ..simd.layout import PACK, STACK, by_item, pack_start, packed, packs, padded
from ..simd.memory import load, spread_column, store
from ..simd.tiles import HALF_PACK_TILE
from ..state import Listing, Stored, require
from .covariance import Covariance
from .state_store import ENDED_SLOT, FIRST_SLOT, StateStore

NOT_STORED = -1


class FeatureStore(StateStore):
    """A store of states with features, which are rows of the `catalogue`, φ [S, A, d].

    Without a `capacity`, all are stored from the start. With one, a state is stored when it is
    first reached, and the work of an episode does not depend on the others. Where states have no
    numbers (`is_numbered` is false), the catalogue holds only those of the episode at hand.

    With `adds_constant`, products with weights have one more term, whose feature is 1.
    """

    def __init__(
        self,
        groups: int,
        catalogue: Floats,
        offered: Flags,
        capacity: int | None,
        is_numbered: bool,
        adds_constant: bool = False,
    ) -> None:
        self.states, _, self.dim = catalogue.shape
        self.terms = self.dim + adds_constant
        super().__init__(groups, capacity or self.states, offered, spare=STACK - PACK)
        self.catalogue = np.ascontiguousarray(catalogue)
        self.holds_all, self.is_numbered = capacity is None, is_numbered
        self.features = zeros(self.actions, packs(self.slots), self.terms, PACK)
        self.features[:, :, self.dim :] = 1.0
        self.slot_of = full(NOT_STORED, self.states)
        self.state_of = integers(self.capacity)
        self.distances, self.copied = zeros(PACK), zeros(self.actions, self.dim)  # scratch
        if self.holds_all and not is_measuring():
            self._hold_rows(np.arange(self.states))

    def _hold_rows(self, states: Ints) -> None:
        self.hold_states(states)
        self.slot_of[states] = self.used_slots()
        view, index = self._used_features()
        view[index] = self.catalogue[states]

    def _used_features(self) -> tuple[Floats, Any]:
        """A view and an index, for [state, A, d]."""
        by_pack = self.features.swapaxes(0, 1)[None, :, :, : self.dim]
        return by_item(by_pack, self.used_slots(), 0)

    def padded_catalogue(self) -> Floats:
        """A copy in which each pair's features are whole packs."""
        rows = zeros(self.states, self.actions, padded(self.dim))
        if not is_measuring():
            rows[..., : self.dim] = self.catalogue
        return rows

    def feature(self, slot: int, action: int, j: int) -> Lanes:
        """φ_j at the pack of states from `slot` on."""
        return load(self.features, packed(action, slot, j))

    def copy_state(self, state: int, slot: int) -> None:
        for action in range(self.actions):
            for j in range(self.dim):
                self.features[packed(action, slot, j)] = self.catalogue[state, action, j]
            for layer in range(self.layers):
                barrier = 0.0 if self.offered[layer, state, action] else -math.inf
                self.barrier[packed(layer, slot, action)] = barrier

    def add_state(self, state: int) -> int:
        """Store a state, and return its slot."""
        slot = self.slot_of[state] = self.stop_slot()
        self.state_of[self.count[0]] = state
        self.count[0] += 1
        self.copy_state(state, slot)
        return slot

    def replace_state(self, slot: int, heir: int, state: int) -> None:
        """Store a state in a used slot. The states that shared it now share the `heir`."""
        for other in range(self.states):
            if self.slot_of[other] == slot:
                self.slot_of[other] = heir
        self.slot_of[state] = slot
        self.copy_state(state, slot)

    def neighbour(self, slot: int) -> tuple[int, float]:
        """The nearest other slot, and its squared distance."""
        for action in range(self.actions):
            for j in range(self.dim):
                self.copied[action, j] = self.features[packed(action, slot, j)]
        return self.nearest(self.copied, slot)

    def pass_through(self, state: int) -> int:
        """Copy a state and its neighbours into the reserved pack, and return its slot there."""
        first = pack_start(state)
        for neighbour in range(first, min(first + PACK, self.states)):
            self.copy_state(neighbour, neighbour - first)
        return state - first

    def measure(self, covariance: Covariance, group: int, slot: int) -> None:
        """Compute afresh the variances of the pack of states from `slot` on."""
        tile, root = HALF_PACK_TILE, covariance.root
        for action in range(0, self.actions, 2):  # two actions share each load from the root
            other = min(action + 1, self.actions - 1)
            variance = other_variance = full_pack(0.0)
            for first in range(0, self.dim, height(tile)):
                whitened = other_whitened = full_tile(tile, 0.0)
                for pack in range(packs(first + height(tile))):
                    stop = min(first + height(tile), self.dim) - pack * PACK
                    for place in range(min(stop, PACK)):
                        i = pack * PACK + place
                        entries = spread_column(tile, root, (group, pack, first, place))
                        whitened = fma(entries, self.feature(slot, action, i), whitened)
                        other_whitened = fma(entries, self.feature(slot, other, i), other_whitened)
                variance = add_squares(whitened, variance)
                other_variance = add_squares(other_whitened, other_variance)
            store(self.variance, packed(group, slot, action), variance)
            store(self.variance, packed(group, slot, other), other_variance)

    def nearest(self, features: Floats, left_out: int) -> tuple[int, float]:
        """The slot whose features are nearest to these, and their squared distance."""
        nearest, smallest = 0, math.inf
        for first in range(FIRST_SLOT, self.stop_slot(), PACK):
            squares = full_pack(0.0)
            for action in range(self.actions):
                for j in range(self.dim):
                    difference = self.feature(first, action, j) - features[action, j]
                    squares = fma(difference, difference, squares)
            store(self.distances, (0,), squares)
            for slot in range(first, min(first + PACK, self.stop_slot())):
                if self.distances[slot - first] < smallest and slot != left_out:
                    nearest, smallest = slot, self.distances[slot - first]
        return nearest, smallest

    def stored(self) -> Listing:
        if not self.holds_all:
            yield "count", Stored(self.count, least=0, most=self.capacity)
            if self.is_numbered:
                states = self.state_of[: self.count[0]]
                yield "states", Stored(states, least=0, most=self.states - 1)
            else:
                yield "features", Stored(*self._used_features())
        yield from super().stored()
        # They are kept up by small steps, whose rounding a resumed run must repeat.
        yield "variance", Stored(*by_item(self.variance, self.used_slots()), least=0)
        yield "is_reached", self.is_reached[:, ENDED_SLOT : self.stop_slot()]

    def restored(self) -> None:
        if self.is_numbered and not self.holds_all:
            states = self.state_of[: self.count[0]]
            require(len(np.unique(states)) == len(states), "it stores a state twice")
            self._hold_rows(states)
        self.list_reached()
