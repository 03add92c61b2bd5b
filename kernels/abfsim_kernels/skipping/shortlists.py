"""The states that need a backup, each with its candidates alone, laid out as a backup expects."""

import math

from ..arrays import Flags, Floats, Ints, integers, zeros
from ..estimators.ensemble import At
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.state_store import ENDED_SLOT, FIRST_SLOT
from ..jit.parts import Part
from ..simd.lanes import Lanes, fma
from ..simd.layout import PACK, pack_start, packed, packs, padded
from ..simd.memory import load, load_row, spread_column, store


class Shortlists(Part):
    """A list, for each step, of the states that need a backup and of their candidates.

    To a backup it looks like a `StateStore`, whose slots are places in the list and whose actions
    are ranks among a state's candidates. The states with most candidates come first, so that those
    of one vector have about as many.
    """

    def __init__(self, dynamics: LinearDynamics) -> None:
        horizon, room = dynamics.horizon, padded(dynamics.states)
        self.states, self.actions = dynamics.store, dynamics.actions
        self.count = integers(horizon)
        self.slots = integers(horizon, room)  # of each place
        self.ascending = integers(horizon, 2 + room)  # ENDED_SLOT, and then the same in order
        self.lengths, self.known = integers(horizon, room), zeros(horizon, room)
        by_rank = (horizon, packs(room), self.actions, PACK)
        self.pairs, self.barrier = integers(*by_rank), zeros(*by_rank)  # a pair is x·A + a

    def write(self, step: int, is_kept: Flags, lengths: Ints) -> None:
        """List each state whose entry in `lengths` is not 0."""
        count, slots = 0, self.slots[step]
        for length in range(self.actions, 0, -1):
            for state in range(len(lengths)):
                if lengths[state] == length:
                    slots[count], count = FIRST_SLOT + state, count + 1
        self.count[step], self.ascending[step, 0], earlier = count, ENDED_SLOT, 0
        for state in range(len(lengths)):
            self.ascending[step, 1 + earlier] = FIRST_SLOT + state
            earlier += lengths[state] > 0
        for place in range(padded(count)):
            slot = slots[place] = slots[min(place, count - 1)]  # the last fills its pack
            self.lengths[step, place] = lengths[slot - FIRST_SLOT]
            self.known[step, place] = self.states.known[self.states.group(step), slot]
            self._write_ranks(step, place, slot, is_kept[slot - FIRST_SLOT])

    def _write_ranks(self, step: int, place: int, slot: int, is_kept: Flags) -> None:
        """Write a state's actions by rank. The ranks beyond its candidates are not offered."""
        states, kept, spare = self.states, 0, self.actions - 1
        for action in range(self.actions):
            index = packed(step, place, kept if is_kept[action] else spare)
            kept, spare = kept + is_kept[action], spare - (not is_kept[action])
            self.pairs[index] = (slot - FIRST_SLOT) * self.actions + action
            barrier = states.barrier[states.barrier_index(step, slot, action)]
            self.barrier[index] = barrier if is_kept[action] else -math.inf

    def arrival_slots(self, step: int) -> tuple[Ints, int]:
        """The slots of the listed states, and the end's if the step before can lead to it."""
        can_end = self.states.is_reached[self.states.group(step - 1), ENDED_SLOT]
        return self.ascending[step, 1 - can_end :], self.count[step] + can_end

    def group(self, step: int) -> int:
        return step

    def actions_at(self, step: int, slot: int) -> range:
        return range(self.lengths[step, slot])

    def barrier_index(self, step: int, slot: int, action: int) -> tuple[int, int, int, int]:
        return packed(step, slot, action)


class ListedDynamics(Part):
    """As much of a `Dynamics` as a backup asks for, on the shortlists.

    Where it `folds`, the members' products are with φ(x, a) − φ(x, a₀), for x's first candidate
    a₀. That leaves the softmax as it is, takes Q(x, a₀) from V, and spares a₀'s products.
    """

    def __init__(self, dynamics: LinearDynamics) -> None:
        self.store, self.dim = Shortlists(dynamics), dynamics.dim
        self.folds = not dynamics.centres  # V's mean needs every value
        self.features = dynamics.store.padded_catalogue().reshape(-1, padded(self.dim))  # by pair
        room = padded(dynamics.states)
        self.ranked = zeros(dynamics.horizon, dynamics.actions, room, padded(self.dim))

    def write(self, step: int, is_kept: Flags, lengths: Ints) -> None:
        """Write the lists, with their features in the order in which they will be read."""
        lists, spared = self.store, int(self.folds)
        lists.write(step, is_kept, lengths)
        for place in range(padded(lists.count[step])):
            first, share = lists.pairs[packed(step, place, 0)], self.scale(step, place, 0) * spared
            for rank in range(spared, lists.lengths[step, pack_start(place)]):
                pair, scale = lists.pairs[packed(step, place, rank)], self.scale(step, place, rank)
                for j in range(0, self.dim, PACK):
                    origin = load(self.features, (first, j)) * share
                    features = load(self.features, (pair, j)) * scale
                    store(self.ranked, (step, rank, place, j), features - origin)

    def scale(self, step: int, place: int, rank: int) -> float:
        """What a listed pair's features are multiplied by."""
        return 1.0

    def dot_members(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        if self.folds and action == 0:
            return addend
        for j in range(self.dim):
            features = spread_column(addend, self.ranked, (at.step, action, at.slot, j))
            addend = fma(features, load_row(addend, weights, (at.step, j, at.lane)), addend)
        if self.folds:
            return addend
        return addend + load_row(addend, weights, (at.step, self.dim, at.lane))
