"""What a learner keeps for each state that it has stored.

States occupy *slots*, in blocks that one vector spans. Block 0 is reserved: its first slot stands
for "the episode has ended", and states that are not stored pass through it to be evaluated.
A *group* is a step, or all steps if they are tied.
"""

from typing import NamedTuple

import numpy as np

from .arrays import BLOCK, Flags, Floats, Ints, blocks, in_blocks, stores, zeros
from .compiling import part
from .lanes import fma, full_block, load, maximum, sqrt, store, where_greater

ENDED_SLOT = 0


@part
@stores("variance", "barrier", "known", "reached", "reached_count", "is_reached")
class StateTable(NamedTuple):
    variance: Floats  # ‖φ‖² in the norm of Λ_h⁻¹ [group, block, A, BLOCK]
    barrier: Floats  # 0, or -∞ for an action that is not offered [H or 1, block, A, BLOCK]
    known: Floats  # 1, or 0 for a state that the warm-up left unknown [group, slot]
    reached: Ints  # the slots that a group has led to, ascending [group, slot]
    reached_count: Ints  # [group]
    is_reached: Flags  # [group, slot]
    start_slot: Ints  # scratch [1]
    candidates: Ints  # scratch [A]
    bonus: Floats  # scratch for one block [A, BLOCK]

    def group(self, step: int) -> int:
        return min(step, len(self.variance) - 1)

    def layer(self, step: int) -> int:
        """The index into `barrier`."""
        return min(step, len(self.barrier) - 1)

    def mark_reached(self, group: int, slot: int) -> None:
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

    def set_bonus(self, step: int, block: int, beta_p: float) -> None:
        """bonus ← β_p ‖φ‖ in the norm of Λ_h⁻¹, or -∞ where the action is not offered."""
        group, layer = self.group(step), self.layer(step)
        for action in range(len(self.bonus)):
            norm = sqrt(load(self.variance, (group, block, action, 0)))
            barrier = load(self.barrier, (layer, block, action, 0))
            store(self.bonus, (action, 0), fma(norm, beta_p, barrier))

    def mark_known(self, group: int, block: int, threshold: float) -> None:
        """A state is known if every action on offer has an uncertainty within the threshold."""
        self.set_bonus(group, block, 1.0)
        largest = full_block(0.0)
        for action in range(len(self.bonus)):
            largest = maximum(largest, load(self.bonus, (action, 0)))
        store(self.known, (group, block * BLOCK), where_greater(largest, threshold, 0.0, 1.0))


def new_state_table(groups: int, capacity: int, layers: int, actions: int) -> StateTable:
    block_count = 1 + blocks(capacity)
    slots = block_count * BLOCK
    return StateTable(
        variance=zeros(groups, block_count, actions, BLOCK),
        barrier=zeros(layers, block_count, actions, BLOCK),
        known=np.ones((groups, slots)),
        reached=zeros(groups, slots, dtype=np.int64),
        reached_count=zeros(groups, dtype=np.int64),
        is_reached=zeros(groups, slots, dtype=np.bool_),
        start_slot=zeros(1, dtype=np.int64),
        candidates=zeros(actions, dtype=np.int64),
        bonus=zeros(actions, BLOCK),
    )


def list_barriers(table: StateTable, offered: Flags) -> None:
    """Fill in `barrier` where state x has slot BLOCK + x; `offered` is [H or 1, S, A]."""
    if not offered.all():
        for layer, offers in enumerate(offered):
            table.barrier[layer, 1:] = in_blocks(np.where(offers, 0.0, -np.inf))
