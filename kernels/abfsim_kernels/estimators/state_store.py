"""What a learner keeps for each state that it has stored.

Stored state number n occupies *slot* FIRST_SLOT + n of the packed arrays. The pack before it is
reserved: one of its slots stands for "the episode has ended", and states that are not stored pass
through it to be evaluated. A *group* is a step, or all steps if they are tied.
"""

import numpy as np

from ..arrays import Flags, Floats, Ints, flags, full, integers, zeros
from ..exchange.episode import ENDED
from ..jit.parts import Part
from ..simd.lanes import Lanes, full_pack, maximum, sqrt, where_greater
from ..simd.layout import PACK, by_item, packed, packs, padded, set_items
from ..simd.memory import load, store
from ..state import Listing, Stored

FIRST_SLOT = PACK
ENDED_SLOT = FIRST_SLOT + ENDED


class StateStore(Part):
    """The widths, the actions on offer and the reachability of up to `capacity` states.

    `offered` is [H or 1, S, A], and `spare` slots let the last vector overhang.

    Attributes
    ----------
    variance : packed array [G, slots, A], ‖φ‖² in the norm of Λ_h⁻¹
    barrier : packed array [H or 1, slots, A], which is added to Q: 0, or -∞ if not offered
    reached : array [G, slots], the slots that a group's steps have led to, ascending
    """

    def __init__(self, groups: int, capacity: int, offered: Flags, spare: int = 0) -> None:
        self.groups, self.capacity = groups, capacity
        self.layers, _, self.actions = offered.shape
        self.offered = np.ascontiguousarray(offered)
        self.slots = FIRST_SLOT + padded(capacity) + spare
        self.count = integers(1)  # of the states stored
        self.variance = zeros(groups, packs(self.slots), self.actions, PACK)
        self.barrier = zeros(self.layers, packs(self.slots), self.actions, PACK)
        self.known = full(1.0, groups, self.slots)  # or 0 where the warm-up left a state unknown
        self.reached = integers(groups, self.slots)
        self.reached_count = integers(groups)
        self.is_reached = flags(groups, self.slots)
        self.start_slot = integers(1)  # of x₁ in the plan under way

    def group(self, step: int) -> int:
        return min(step, self.groups - 1)

    def stop_slot(self) -> int:
        return FIRST_SLOT + self.count[0]

    def actions_at(self, step: int, slot: int) -> range:
        """The actions that a backup must try at the states from `slot` on."""
        return range(self.actions)

    def variance_place(self, step: int, slot: int, action: int) -> int:
        """Where a pair stands in `variance.flat`."""
        group, pack, _, place = packed(self.group(step), slot, action)
        return ((group * self.variance.shape[1] + pack) * self.actions + action) * PACK + place

    def norms(self, step: int, slot: int, action: int) -> Lanes:
        """‖φ‖ in the norm of Λ_h⁻¹, at the pack of states from `slot` on."""
        return sqrt(load(self.variance, packed(self.group(step), slot, action)))

    def barrier_index(self, step: int, slot: int, action: int) -> tuple[int, int, int, int]:
        return packed(min(step, self.layers - 1), slot, action)

    def barriers(self, step: int, slot: int, action: int) -> Lanes:
        return load(self.barrier, self.barrier_index(step, slot, action))

    def mark_reached(self, group: int, slot: int) -> None:
        """Note that a group has led to a slot, and keep `reached` sorted."""
        if not self.is_reached[group, slot]:
            self.is_reached[group, slot] = True
            place = self.reached_count[group]
            self.reached_count[group] += 1
            while place > 0 and self.reached[group, place - 1] > slot:
                self.reached[group, place] = self.reached[group, place - 1]
                place -= 1
            self.reached[group, place] = slot

    def slots_needed(self, step: int) -> tuple[Ints, int]:
        """Where V_step matters, and how many those are: x₁, or what the step before has reached."""
        if step == 0:
            return self.start_slot, 1
        group = self.group(step - 1)
        first = 1 if self.is_reached[group, ENDED_SLOT] else 0
        return self.reached[group, first:], self.reached_count[group] - first

    def mark_known(self, group: int, slot: int, threshold: float) -> None:
        """A state is known if every action on offer has an uncertainty within the threshold."""
        largest = full_pack(0.0)
        for action in range(self.actions):
            offered = self.norms(group, slot, action) + self.barriers(group, slot, action)
            largest = maximum(largest, offered)
        store(self.known, (group, slot), where_greater(largest, threshold, 0.0, 1.0))

    def used_slots(self) -> Ints:
        return np.arange(FIRST_SLOT, self.stop_slot())

    def variances(self) -> Floats:
        """The variances at the stored states [group, state, A]."""
        view, index = by_item(self.variance, self.used_slots())
        return view[index]

    def hold_states(self, states: Ints | slice) -> None:
        """Let these states occupy the slots, in their order."""
        offered = self.offered[:, states]
        self.count[0] = offered.shape[1]
        if not offered.all():
            set_items(self.barrier, self.used_slots(), np.where(offered, 0.0, -np.inf))

    def list_reached(self) -> None:
        """Work out `reached` from `is_reached`."""
        for group, is_reached in enumerate(self.is_reached):
            slots = np.flatnonzero(is_reached)
            self.reached[group, : len(slots)], self.reached_count[group] = slots, len(slots)

    def stored(self) -> Listing:
        yield "known", Stored(self.known[:, FIRST_SLOT : self.stop_slot()], least=0, most=1)
