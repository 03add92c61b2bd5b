"""The transition estimate for one-hot features: counts and indices, with no matrix."""

import math
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Ints, fills_arrays, integers, zeros
from ..exchange.episode import ENDED, UNKNOWN, Episode
from ..jit.parts import Part
from ..simd.lanes import Lanes, fma, full_row, load, load_row, load_tile, store, width
from ..simd.layout import BLOCK, block_of, blocked, padded, place_of, set_items
from ..state import Listing, Stored, require
from .ensemble import At, Ensemble
from .state_store import FIRST_SLOT, StateStore


class CountDynamics(Part):
    """P̂ = counts / (visits + shrinkage), and Λ_h = ridge + visits. It is a `Dynamics`.

    Every state is stored, and (x, a) is pair x·A + a. Given the true stationary transitions
    [S, A, S + 1] as `truth`, it holds those, has no uncertainty and never changes.
    """

    def __init__(
        self,
        horizon: int,
        tied: bool,
        offered: Flags,
        truth: Floats | None = None,
        *,
        ridge: float = 0.0,
        shrinkage: float = 0.0,
        untried_variance: float = 1.0,
    ) -> None:
        self.horizon = horizon
        self.groups = groups = 1 if tied else horizon
        _, self.states, self.actions = offered.shape
        self.dim = self.states * self.actions
        self.weight_rows = padded(self.states) * self.actions
        self.rows = self._weight_row(*np.divmod(np.arange(self.dim), self.actions))  # of each pair
        self.store = StateStore(groups, self.states, offered)
        self.visits = zeros(groups, self.dim)
        self.successor_count = integers(groups, self.dim)
        # Each pair's next states or ENDED, in the order of first arrival, and how often each came.
        self.successors = zeros(groups, self.dim, self.states + 1, dtype=np.int32)
        self.counts = zeros(groups, self.dim, self.states + 1)
        self.log_det = zeros(groups)
        self.ridge, self.shrinkage, self.learns = ridge, shrinkage, truth is None
        self._write_prior(untried_variance, truth)

    @fills_arrays
    def _write_prior(self, untried_variance: float, truth: Floats | None) -> None:
        self.store.hold_states(slice(None))
        if truth is None:
            self.store.variance[:] = untried_variance
            return
        rows = truth.reshape(self.dim, self.states + 1)
        possible_first = np.argsort(rows == 0, axis=1, kind="stable")
        self.visits[:] = 1.0
        self.successor_count[0] = np.count_nonzero(rows, axis=1)
        self.successors[0] = np.where(possible_first == self.states, ENDED, possible_first)
        self.counts[0] = np.take_along_axis(rows, possible_first, axis=1)
        self.store.is_reached[0, self.store.used_slots()] = True
        self.store.list_reached()

    def pair(self, state: int, action: int) -> int:
        return state * self.actions + action

    def _weight_row(self, state: Any, action: Any) -> Any:
        """Neighbouring states have neighbouring rows, so that one vector can span them."""
        return (block_of(state) * self.actions + action) * BLOCK + place_of(state)

    def coordinate_rows(self) -> Ints:
        return self.rows

    def add_features(self, state: int, action: int, sign: float, out: Floats, first: int) -> None:
        out[first + self.pair(state, action)] += sign

    def dot_members(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        row = self._weight_row(at.slot - FIRST_SLOT, action)
        return addend + load_tile(addend, weights, (at.step, row, at.lane))

    def dot_states(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        return addend + load(weights, (at.step, self._weight_row(at.slot - FIRST_SLOT, action)))

    def fit_weights(self, step: int, estimate: Floats, ensemble: Ensemble, out: Floats) -> None:
        """w + ζ = θ̂_h + ζ_h + P̂_h V, for every member."""
        tile, group = ensemble.tile, self.store.group(step)
        theta, noise = estimate[group * self.dim :], ensemble.noise[group * self.dim :]
        successor_count, visits = self.successor_count[group], self.visits[group]
        successors, counts, weights = self.successors[group], self.counts[group], out[step]
        for lane in range(0, ensemble.lanes, width(tile)):
            for pair in range(self.dim):
                w = load_row(tile, noise, (pair, lane)) + theta[pair]
                if step < self.horizon - 1 and successor_count[pair] > 0:
                    future = full_row(tile, 0.0)
                    for place in range(successor_count[pair]):
                        slot = FIRST_SLOT + successors[pair, place]
                        value = load_row(tile, ensemble.values, (slot, lane))
                        future = fma(value, counts[pair, place], future)
                    w = fma(future, 1.0 / (visits[pair] + self.shrinkage), w)
                store(weights, (self.rows[pair], lane), w)

    def locate(self, step: int, state: int) -> int:
        return FIRST_SLOT + state

    def add_noise(self, ensemble: Ensemble, kept: float, scale: float) -> None:
        ensemble.draw_normals(self.visits.size)
        for coordinate in range(self.visits.size):
            deviation = scale / math.sqrt(self.visits.flat[coordinate] + self.ridge)
            ensemble.mix_noise(coordinate, kept, coordinate, deviation)

    def learn_transitions(self, episode: Episode) -> None:
        for step in range(episode.length[0] if self.learns else 0):
            group, state, action = (
                self.store.group(step),
                episode.states[step],
                episode.actions[step],
            )
            pair = self.pair(state, action)
            visits = self.visits[group, pair]
            variance = 1.0 / (visits + 1.0 + self.ridge)
            self.store.variance[blocked(group, FIRST_SLOT + state, action)] = variance
            if self.ridge > 0.0:
                self.log_det[group] += math.log1p(1.0 / (visits + self.ridge))
            self.count(group, pair, episode.next_state(step, self.groups), 1.0)

    def count(self, group: int, pair: int, next_state: int, times: float) -> None:
        visits = self.visits[group, pair]
        self.visits[group, pair] = visits + times
        successor_count = self.successor_count[group, pair]
        if next_state == UNKNOWN:  # count the visit and leave P̂ as it is
            for place in range(successor_count):
                self.counts[group, pair, place] *= 1.0 + times / (visits + self.shrinkage)
            return
        place = 0
        while place < successor_count and self.successors[group, pair, place] != next_state:
            place += 1
        if place == successor_count:
            self.successors[group, pair, place] = next_state
            self.successor_count[group, pair] += 1
            self.store.mark_reached(group, FIRST_SLOT + next_state)
        self.counts[group, pair, place] += times

    def freeze_known(self, threshold: float) -> None:
        for group in range(self.groups):
            for slot in range(FIRST_SLOT, self.store.slots, BLOCK):
                self.store.mark_known(group, slot, threshold)

    def barrier(self, step: int, state: int, action: int) -> float:
        """0, or -∞ for an action that is not offered."""
        return self.store.barrier[self.store.barrier_index(step, FIRST_SLOT + state, action)]

    def write_counts(self, group: int, pair: int, out: Floats) -> None:
        """The counts of one pair as a row over the states, with the episode's end last."""
        for next_state in range(len(out)):
            out[next_state] = 0.0
        for place in range(self.successor_count[group, pair]):
            out[self.successors[group, pair, place]] = self.counts[group, pair, place]

    def seen_transitions(self) -> tuple[Ints, Ints, Ints]:
        """The index into `successors` and `counts` of every transition seen, pair after pair."""
        lengths = self.successor_count.ravel()
        rows = np.repeat(np.arange(len(lengths)), lengths)
        groups, pairs = np.divmod(rows, self.dim)
        return groups, pairs, np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]

    def stored(self) -> Listing:
        if not self.learns:
            return
        by_pair = (self.groups, self.states, self.actions)
        yield "store", self.store
        yield "visits", Stored(self.visits.reshape(by_pair), least=0)
        yield "log_det", Stored(self.log_det, least=0)
        lengths = self.successor_count.reshape(by_pair)
        yield "successor_count", Stored(lengths, least=0, most=self.states + 1)
        seen = self.seen_transitions()
        yield "successors", Stored(self.successors, seen, least=ENDED, most=self.states - 1)
        yield "counts", Stored(self.counts, seen, least=1)

    def restored(self) -> None:
        if not self.learns:
            return
        groups, pairs, _ = seen = self.seen_transitions()
        slots = FIRST_SLOT + self.successors[seen]
        keys = (groups * self.dim + pairs) * self.store.slots + slots
        require(len(np.unique(keys)) == len(keys), "it lists a transition twice")
        require((self.visits >= self.successor_count).all(), "it has more transitions than visits")
        self.store.is_reached[groups, slots] = True
        self.store.list_reached()
        visits = self.visits.reshape(self.groups, self.states, self.actions)
        untried = np.full(visits.shape, self.store.variance.flat[0])
        variance = np.divide(1.0, visits + self.ridge, out=untried, where=visits > 0)
        set_items(self.store.variance, self.store.used_slots(), variance)
