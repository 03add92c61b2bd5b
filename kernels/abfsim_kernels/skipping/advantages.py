"""What the rivals that pass their test add to the leaders' values, exactly."""

import numpy as np

from ..arrays import Ints, integers, zeros
from ..estimators.state_store import ENDED_SLOT, FIRST_SLOT
from ..jit.parts import Part
from ..planning.sweep import Sweep
from ..simd.lanes import fma, greater_bits, height, lowest_bit, maximum, sqrt, width
from ..simd.layout import PACK, pack_of, padded, place_of, unsigned
from ..simd.memory import load, load_row, spread, spread_column, store
from .leaders import Leaders

_BATCH = 64  # rivals whose features are fetched together, so that their cache misses overlap
_WORD_BITS = 5  # a word of `is_contested` has a bit for each of 2⁵ states


class Advantages(Part):
    """A state's advantage is max(0, max_a Q(x, a) − Q(x, a*)), over the rivals that it is given."""

    def __init__(self, leaders: Leaders, full: Sweep) -> None:
        dynamics, ensemble = full.dynamics, full.ensemble
        self.store, self.ensemble, self.weights = dynamics.store, ensemble, full.weights.array
        horizon, states, actions = dynamics.horizon, dynamics.states, dynamics.actions
        self.leaders, self.dim, self.tile = leaders, dynamics.dim, ensemble.product_tile
        self.features = dynamics.store.padded_catalogue()
        # Of the plan under way: the rivals as (x, a), with a bit for each member for which one
        # took the lead.
        self.counts = integers(horizon)
        self.rivals = zeros(horizon, states * actions, 2, dtype=np.int32)
        tiles = ensemble.lanes // sum(self.tile.pieces)
        self.wins = zeros(horizon, tiles, states * actions, dtype=np.int32)
        # The slots that have an advantage at the step last backed up, ascending.
        self.slots, self.slot_count = integers(1 + states), integers(1)
        self.is_contested = integers((states >> _WORD_BITS) + 1)  # scratch, as are the rest
        self.differences = zeros(_BATCH, padded(self.dim))
        self.leads = zeros(PACK, ensemble.columns)
        self.variances, self.bonuses, self.is_later = zeros(_BATCH), zeros(_BATCH), zeros(_BATCH)

    def write(self, step: int) -> None:
        """Put the advantages in `ensemble.values`, for the step's `rivals`."""
        for first in range(0, self.counts[step], _BATCH):
            batch = range(first, min(first + _BATCH, self.counts[step]))
            self._fetch(step, batch)
            self._compare(step, batch)
        self.slots[0] = ENDED_SLOT
        count = int(self.store.is_reached[self.store.group(step - 1), ENDED_SLOT])
        for word in range(len(self.is_contested)):
            bits, self.is_contested[word] = self.is_contested[word], 0
            while bits:
                self.slots[unsigned(count)] = FIRST_SLOT + (word << _WORD_BITS) + lowest_bit(bits)
                count, bits = count + 1, bits & bits - 1
        self.slot_count[0] = count

    def _fetch(self, step: int, batch: range) -> None:
        """Each rival's features and bonus, less its leader's."""
        rivals, leading, bonuses = self.rivals[step], self.leaders.actions[step], self.bonuses
        variances = self.store.variance[self.store.group(step), pack_of(FIRST_SLOT) :]
        for place in range(len(batch)):
            row, rival = unsigned(place), unsigned(batch.start + place)
            state, action = rivals[rival, 0], rivals[rival, 1]
            leader = leading[unsigned(state)]
            for j in range(0, self.dim, PACK):
                features = load(self.features, (state, action, j))
                store(
                    self.differences, (row, j), features - load(self.features, (state, leader, j))
                )
            self.variances[row] = variances[
                unsigned(pack_of(state)), unsigned(action), place_of(state)
            ]
            bonuses[row] = self.leaders.bonuses[unsigned(state)]
            word, bit = unsigned(state >> _WORD_BITS), state & (1 << _WORD_BITS) - 1
            self.is_later[row] = self.is_contested[word] >> bit & 1
            self.is_contested[word] |= 1 << bit
        for place in range(0, len(batch), PACK):
            bonus = self.leaders.bonus.of(step, sqrt(load(self.variances, (place,))))
            store(bonuses, (place,), bonus - load(bonuses, (place,)))

    def _compare(self, step: int, batch: range) -> None:
        """Work out each rival's lead for all members, and keep the largest of each state."""
        tile, values, rivals = self.tile, self.ensemble.values, self.rivals[step]
        for number, lane in enumerate(range(0, self.ensemble.lanes, width(tile))):
            wins = self.wins[step, number]
            for first in range(0, len(batch), height(tile)):
                leads = spread(tile, self.bonuses, (first,))
                for j in range(self.dim):
                    differences = spread_column(tile, self.differences, (first, j))
                    leads = fma(differences, load_row(tile, self.weights, (step, j, lane)), leads)
                store(self.leads, (0, 0), leads)
                for row in range(min(height(tile), len(batch) - first)):
                    rival = unsigned(batch.start + first + row)
                    lead = load_row(tile, self.leads, (row, 0))
                    place = (FIRST_SLOT + rivals[rival, 0], lane)
                    advantage = load_row(tile, values, place) * self.is_later[unsigned(first + row)]
                    store(values, place, maximum(lead, advantage))
                    wins[rival] = greater_bits(lead, advantage)

    def write_choices(self, step: int, member: int, choices: Ints) -> None:
        """Write a member's actions: the leader, or the last rival that took the lead for it."""
        for first in range(0, len(choices), PACK):
            store(choices, (first,), load(self.leaders.actions, (step, first)))
        number, bit = divmod(member, width(self.tile))
        rivals, wins = self.rivals[step], self.wins[step, number]
        for place in range(self.counts[step]):
            state, action = unsigned(rivals[unsigned(place), 0]), rivals[unsigned(place), 1]
            choices[state] += (action - choices[state]) * (wins[unsigned(place)] >> bit & 1)
