"""Which slot stands for a state that has no number.

A state shares the slot of an identical one, or else takes a new slot. Once the store is full it
shares that of the nearest. The first states would then be the only ones for ever, and a way to fail
that the learner finds later would look like the safe states nearest to it. So a state that lies far
from all stored ones takes the slot of one that has a close neighbour, which inherits its data.
"""

from typing import Any

from ..exchange.episode import Episode
from ..jit.compiling import entry_point
from .feature_store import NOT_STORED
from .linear_dynamics import LinearDynamics
from .state_store import FIRST_SLOT

_FAR = 4.0  # in squared distances. Every exchange blurs some data, so it must gain much.
_STRIDE = 1_000_003  # a prime, so that short episodes try every slot too


@entry_point
def place_states(dynamics: LinearDynamics, sums: Any, episode: Episode, number: int) -> None:
    """Set `slot_of` for the states that an episode reached. `sums` has the data of each slot."""
    store = dynamics.store
    for step in range(1, episode.length[0] + 1):
        state = episode.states[step]
        if state < 0:
            continue
        store.slot_of[state], distance = store.nearest(store.catalogue[state], NOT_STORED)
        if distance == 0.0:
            continue
        if store.count[0] < store.capacity:
            dynamics.add_state(state)
            continue
        slot = FIRST_SLOT + (number * _STRIDE + step) % store.capacity
        heir, spacing = store.neighbour(slot)
        if distance > _FAR * spacing:
            sums.move_arrivals(slot, heir)
            dynamics.replace_state(slot, heir, state)
