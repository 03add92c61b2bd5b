"""The transition estimate for one-hot features: counts and indices, with no matrix."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import BLOCK, Flags, Floats, Ints, blocks, stores, zeros
from .compiling import part
from .ensemble import Ensemble
from .episode import ENDED, UNKNOWN, Episode
from .lanes import Lanes, fma, full_row, load, load_row, load_tile, store, width
from .state_table import ENDED_SLOT, StateTable, list_barriers, new_state_table


@part
@stores("table", "visits", "successor_count", "successors", "counts", "log_det")
class CountDynamics(NamedTuple):
    """P̂ = counts / (visits + shrinkage), and Λ_h = ridge + visits on the diagonal.

    State x has slot BLOCK + x, and (x, a) is pair x·A + a. Rows of weights follow the slots:
    block, then action, then state within the block.
    """

    table: StateTable
    visits: Floats  # [group, pair]
    successor_count: Ints  # [group, pair]
    successors: NDArray[np.int32]  # slots, in the order of first arrival [group, pair, S + 1]
    counts: Floats  # [group, pair, S + 1]
    log_det: Floats  # log (det Λ_h / det λI) [group]
    ridge: float
    shrinkage: float
    learns: bool

    def pair(self, state: int, action: int) -> int:
        return state * len(self.table.bonus) + action

    def add_features(self, state: int, action: int, sign: float, out: Floats, first: int) -> None:
        out[first + self.pair(state, action)] += sign

    def learn_transitions(self, episode: Episode) -> None:
        for step in range(episode.length[0] if self.learns else 0):
            next_state = episode.next_state(step, len(self.visits))
            self.count_transition(step, episode.states[step], episode.actions[step], next_state)

    def count_transition(self, step: int, state: int, action: int, next_state: int) -> None:
        group, pair = self.table.group(step), self.pair(state, action)
        visits = self.visits[group, pair]
        self.visits[group, pair] = visits + 1.0
        variance = 1.0 / (visits + 1.0 + self.ridge)
        self.table.variance[group, 1 + state // BLOCK, action, state % BLOCK] = variance
        if self.ridge > 0.0:
            self.log_det[group] += math.log1p(1.0 / (visits + self.ridge))
        successor_count = self.successor_count[group, pair]
        if next_state == UNKNOWN:  # count the visit and leave P̂ as it is
            for place in range(successor_count):
                self.counts[group, pair, place] *= 1.0 + 1.0 / (visits + self.shrinkage)
            return
        slot = ENDED_SLOT if next_state == ENDED else BLOCK + next_state
        place = 0
        while place < successor_count and self.successors[group, pair, place] != slot:
            place += 1
        if place == successor_count:
            self.successors[group, pair, place] = slot
            self.successor_count[group, pair] += 1
            self.table.mark_reached(group, slot)
        self.counts[group, pair, place] += 1.0

    def fit_weights(self, step: int, estimate: Floats, ensemble: Ensemble) -> None:
        """w = θ̂_h + ζ_h + P̂_h V for every member."""
        tile, actions, pairs = ensemble.tile, len(self.table.bonus), self.visits.shape[1]
        group = self.table.group(step)
        is_last = step == len(ensemble.weights) - 1
        for lane in range(0, ensemble.lanes, width(tile)):
            for state in range(pairs // actions):
                for action in range(actions):
                    pair = state * actions + action
                    coordinate = group * pairs + pair
                    w = load_row(tile, ensemble.noise, (coordinate, lane)) + estimate[coordinate]
                    if not is_last and self.successor_count[group, pair] > 0:
                        future = full_row(tile, 0.0)
                        for place in range(self.successor_count[group, pair]):
                            slot = self.successors[group, pair, place]
                            value = load_row(tile, ensemble.values, (slot, lane))
                            future = fma(value, self.counts[group, pair, place], future)
                        w = fma(future, 1.0 / (self.visits[group, pair] + self.shrinkage), w)
                    row = (state // BLOCK * actions + action) * BLOCK + state % BLOCK
                    store(ensemble.weights, (step, row, lane), w)

    def add_member_products(
        self, addend: Lanes, weights: Floats, slot: int, action: int, lane: int
    ) -> Lanes:
        """addend + φᵀw, with a row for each slot from `slot` on and a lane for each member."""
        row = ((slot // BLOCK - 1) * len(self.table.bonus) + action) * BLOCK + slot % BLOCK
        return addend + load_tile(addend, weights, (row, lane))

    def add_state_products(self, addend: Lanes, weights: Floats, block: int, action: int) -> Lanes:
        """addend + φᵀw for one member, with a lane for each state of a block."""
        return addend + load(weights, (((block - 1) * len(self.table.bonus) + action) * BLOCK,))

    def block_of(self, step: int, state: int) -> int:
        return 1 + state // BLOCK

    def add_noise(self, ensemble: Ensemble, kept: float, scale: float) -> None:
        """ζ ← kept · ζ + N(0, scale² diag(Λ_h)⁻¹)."""
        ensemble.draw_normals(self.visits.size)
        for coordinate in range(self.visits.size):
            deviation = scale / math.sqrt(self.visits.flat[coordinate] + self.ridge)
            ensemble.mix_noise(coordinate, kept, coordinate, deviation)

    def freeze_known(self, threshold: float) -> None:
        for group in range(len(self.visits)):
            for block in range(1, self.table.variance.shape[1]):
                self.table.mark_known(group, block, threshold)

    def write_counts(self, group: int, pair: int, out: Floats) -> None:
        """The counts of one pair as a row over the states, with the episode's end last."""
        for next_state in range(len(out)):
            out[next_state] = 0.0
        for place in range(self.successor_count[group, pair]):
            slot = self.successors[group, pair, place]
            out[ENDED if slot == ENDED_SLOT else slot - BLOCK] = self.counts[group, pair, place]


def new_count_dynamics(
    groups: int, offered: Flags, ridge: float, shrinkage: float, untried_variance: float
) -> CountDynamics:
    layers, states, actions = offered.shape
    table = new_state_table(groups, states, layers, actions)
    table.variance[:] = untried_variance
    list_barriers(table, offered)
    pairs = states * actions
    return CountDynamics(
        table,
        visits=zeros(groups, pairs),
        successor_count=zeros(groups, pairs, dtype=np.int64),
        successors=zeros(groups, pairs, states + 1, dtype=np.int32),
        counts=zeros(groups, pairs, states + 1),
        log_det=zeros(groups),
        ridge=ridge,
        shrinkage=shrinkage,
        learns=True,
    )


def new_known_dynamics(transitions: Floats, offered: Flags) -> CountDynamics:
    """Counts that hold a given stationary model [S, A, S + 1], have no bonus and never change."""
    dynamics = new_count_dynamics(1, offered, 0.0, 0.0, 0.0)
    states = len(transitions)
    slots = np.append(BLOCK + np.arange(states), ENDED_SLOT)
    rows = transitions.reshape(-1, states + 1)
    possible_first = np.argsort(rows == 0, axis=1, kind="stable")
    dynamics.visits[:] = 1.0
    dynamics.successor_count[0] = np.count_nonzero(rows, axis=1)
    dynamics.successors[0] = slots[possible_first]
    dynamics.counts[0] = np.take_along_axis(rows, possible_first, axis=1)
    dynamics.table.reached[0, :states] = slots[:-1]
    dynamics.table.reached_count[0] = states
    return dynamics._replace(learns=False)


def count_weight_rows(states: int, actions: int) -> int:
    return blocks(states) * actions * BLOCK
