"""The transition estimate for one-hot features: counts and indices, with no matrix."""

import math
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Ints, integers, is_measuring, zeros
from ..exchange.episode import ENDED, UNKNOWN, Episode, ending
from ..jit.parts import Part
from ..simd.lanes import Lanes, fma, full_row, width
from ..simd.layout import PACK, Items, pack_of, packed, padded, place_of, set_items, unsigned
from ..simd.memory import load, load_row, load_tile, store
from ..state import Listing, Stored, require
from .ensemble import At, Ensemble
from .state_store import FIRST_SLOT, StateStore

NONE = -1
"""In place of an entry or a column."""


class CountDynamics(Part):
    """The `Dynamics` of a table: P̂ = counts / (visits + shrinkage), and Λ_h = ridge + visits.

    Every state is stored, and (x, a) has the number x·A + a. The counts are sparse. Each transition
    seen has an *entry*, and `room` [H or 1, S·A] says how many entries a pair can need.

    Given the true stationary transitions [S, A, S + 1] as `truth`, it holds those, has no
    uncertainty and never changes.

    Attributes
    ----------
    visits : array [G, S·A]
    successors, counts : array [G, entries], each entry's next state, and how often that followed
    """

    def __init__(
        self,
        horizon: int,
        tied: bool,
        offered: Flags,
        room: Ints,
        truth: Floats | None = None,
        *,
        ridge: float = 0.0,
        shrinkage: float = 0.0,
        untried_variance: float = 1.0,
        outcome_columns: int = 0,
    ) -> None:
        self.horizon = horizon
        self.groups = groups = 1 if tied else horizon
        _, self.states, self.actions = offered.shape
        self.pairs = self.states * self.actions
        self.dim = outcome_columns or self.pairs
        self.sees_last_state = groups == 1 or outcome_columns > 0
        self.last_successor = ending(self.states - 1) if outcome_columns else ENDED
        self.weight_rows = padded(self.states) * self.actions
        self.rows = self._weight_row(*np.divmod(np.arange(self.pairs), self.actions))  # by pair
        self.store = StateStore(groups, self.states, offered)
        self.visits = zeros(groups, self.pairs)
        self.firsts = np.pad(room[:groups].cumsum(axis=1), [(0, 0), (1, 0)])  # a pair's first entry
        self.successor_count = integers(groups, self.pairs)
        # Each entry's next state or ENDED, in a pair's order of first arrival, and its count.
        self.capacity = int(self.firsts.max())
        self.successors = zeros(groups, self.capacity, dtype=np.int32)
        self.counts = zeros(groups, self.capacity)
        self.log_det = zeros(groups)
        self.ridge, self.shrinkage, self.learns = ridge, shrinkage, truth is None
        if not is_measuring():
            self._write_prior(untried_variance, truth)

    def _write_prior(self, untried_variance: float, truth: Floats | None) -> None:
        """Give every pair its first variance, or take the true transitions as its counts."""
        self.store.hold_states(slice(None))
        if truth is None:
            self.store.variance[:] = untried_variance
            return
        rows = truth.reshape(self.pairs, self.states + 1)
        pairs, successors = np.nonzero(rows)
        self.visits[:] = 1.0
        self.successor_count[0] = np.count_nonzero(rows, axis=1)
        _, entries = self.seen_transitions()
        self.successors[0, entries] = np.where(successors == self.states, ENDED, successors)
        self.counts[0, entries] = rows[pairs, successors]
        self.store.is_reached[0, self.store.used_slots()] = True
        self.store.list_reached()

    def entries(self, group: int, pair: int) -> range:
        """The entries of the transitions that a pair has shown."""
        first = self.firsts[min(group, len(self.firsts) - 1), pair]
        return range(first, first + self.successor_count[group, pair])

    def pair(self, state: int, action: int) -> int:
        return state * self.actions + action

    def _weight_row(self, state: Items, action: Items) -> Any:
        """A pair's row of weights. Neighbouring states adjoin, so that one vector can span them."""
        return (pack_of(state) * self.actions + action) * PACK + place_of(state)

    def coordinate_rows(self) -> Ints:
        return self.rows

    def add_features(self, state: int, action: int, sign: float, out: Floats, first: int) -> None:
        out[first + self.pair(state, action)] += sign

    def reward_columns(self, group: int, pair: int, next_state: int) -> tuple[int, int]:
        """The one or two coordinates of θ whose sum is this step's reward."""
        return pair, NONE

    def guesses(self, group: int, pair: int, arrival: int) -> int:
        """Among how many next states a step's reward is shared."""
        return 1

    def guess(self, group: int, pair: int, arrival: int, number: int) -> tuple[int, float]:
        """One of those next states, with its share."""
        return arrival, 1.0

    def has_columns(self, group: int, pair: int, next_state: int) -> bool:
        """Whether `reward_columns` can answer without making an entry."""
        return True

    def add_step(self, episode: Episode, step: int, out: Floats, first: int) -> None:
        pair = self.pair(episode.states[step], episode.actions[step])
        group, arrival = self.store.group(step), episode.states[step + 1]
        for guess in range(self.guesses(group, pair, arrival)):
            next_state, share = self.guess(group, pair, arrival, guess)
            for column in self.reward_columns(group, pair, next_state):
                if column != NONE:
                    out[first + column] += share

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
        firsts = self.firsts[min(group, len(self.firsts) - 1)]
        for lane in range(0, ensemble.lanes, width(tile)):
            for pair in range(self.pairs):
                w = load_row(tile, noise, (pair, lane)) + theta[pair]
                if step < self.horizon - 1 and successor_count[pair] > 0:
                    future, first = full_row(tile, 0.0), unsigned(firsts[pair])
                    for entry in range(first, first + unsigned(successor_count[pair])):
                        slot = FIRST_SLOT + successors[entry]
                        value = load_row(tile, ensemble.values, (slot, lane))
                        future = fma(value, counts[entry], future)
                    w = fma(future, 1.0 / (visits[pair] + self.shrinkage), w)
                store(weights, (self.rows[pair], lane), w)

    def refresh_variances(self) -> None:
        """The variances of counts are always up to date."""

    def locate(self, step: int, state: int) -> int:
        return FIRST_SLOT + state

    def add_group_noise(self, ensemble: Ensemble, group: int, scale: float) -> None:
        if group == 0:  # one long draw serves all groups, which come in their order
            ensemble.draw_normals(self.visits.size)
        for coordinate in range(group * self.pairs, (group + 1) * self.pairs):
            deviation = scale / math.sqrt(self.visits.flat[coordinate] + self.ridge)
            ensemble.mix_noise(coordinate, 1.0, coordinate, deviation)

    def learn_transitions(self, episode: Episode) -> None:
        """Count each step of an episode, and set its pair's variance to 1 / (visits + ridge)."""
        if not self.learns:
            return
        for step in range(episode.length[0]):
            group = self.store.group(step)
            state, action = episode.states[step], episode.actions[step]
            pair = self.pair(state, action)
            visits = self.visits[group, pair]
            variance = 1.0 / (visits + 1.0 + self.ridge)
            self.store.variance[packed(group, FIRST_SLOT + state, action)] = variance
            if self.ridge > 0.0:
                self.log_det[group] += math.log1p(1.0 / (visits + self.ridge))
            self.count(group, pair, episode.next_state(step, self.sees_last_state), 1.0)

    def count(self, group: int, pair: int, next_state: int, times: float) -> None:
        """Count a transition so many times. If its next state is unknown, only the visit counts."""
        visits = self.visits[group, pair]
        self.visits[group, pair] = visits + times
        found = self.find(group, pair, next_state)
        if found != NONE:
            self.counts[group, found] += times
            return
        for entry in self.entries(group, pair):  # count the visit and leave P̂ as it is
            self.counts[group, entry] *= 1.0 + times / (visits + self.shrinkage)

    def find(self, group: int, pair: int, next_state: int) -> int:
        """The entry of a transition, which is made if it is new. An unknown one has NONE."""
        entries, successors = self.entries(group, pair), self.successors[group]
        for entry in entries:
            if successors[unsigned(entry)] == next_state:
                return entry
        # Only a damaged state, which lists what the model cannot do, leaves no room.
        is_full = entries.stop == self.firsts[min(group, len(self.firsts) - 1), pair + 1]
        if next_state == UNKNOWN or is_full:
            return NONE
        successors[entries.stop] = next_state
        self.successor_count[group, pair] += 1
        self.store.mark_reached(group, FIRST_SLOT + max(next_state, ENDED))
        self.begin_entry(group, pair, entries.stop)
        return entries.stop

    def begin_entry(self, group: int, pair: int, entry: int) -> None:
        """A transition has been seen for the first time."""

    def freeze_known(self, threshold: float) -> None:
        for group in range(self.groups):
            for slot in range(FIRST_SLOT, self.store.slots, PACK):
                self.store.mark_known(group, slot, threshold)

    def barrier(self, step: int, state: int, action: int) -> float:
        """0, or -∞ for an action that is not offered."""
        return self.store.barrier[self.store.barrier_index(step, FIRST_SLOT + state, action)]

    def write_counts(self, group: int, pair: int, out: Floats) -> None:
        """The counts of one pair as a row over the states, with the episode's end last."""
        for next_state in range(len(out)):
            out[next_state] = 0.0
        for entry in self.entries(group, pair):
            out[self.successors[group, entry]] = self.counts[group, entry]

    def seen_rows(self) -> Ints:
        """group · pairs + pair, of every transition seen."""
        return np.repeat(np.arange(self.visits.size), self.successor_count.ravel())

    def seen_transitions(self) -> tuple[Ints, Ints]:
        """The index of every transition seen into `successors` and `counts`, in the same order."""
        rows, lengths = self.seen_rows(), self.successor_count.ravel()
        offsets = np.broadcast_to(self.firsts[:, :-1], self.visits.shape).ravel()
        offsets = offsets - (lengths.cumsum() - lengths)
        return rows // self.pairs, np.arange(len(rows)) + offsets[rows]

    def stored(self) -> Listing:
        if not self.learns:
            return
        by_pair = (self.groups, self.states, self.actions)
        yield "store", self.store
        yield "visits", Stored(self.visits.reshape(by_pair), least=0)
        yield "log_det", Stored(self.log_det, least=0)
        yield "successor_count", Stored(self.successor_count.reshape(by_pair), least=0)
        is_within = (self.successor_count <= np.diff(self.firsts)).all()
        require(is_within, "it has more transitions than its model")
        seen, least = self.seen_transitions(), self.last_successor
        yield "successors", Stored(self.successors, seen, least=least, most=self.states - 1)
        yield "counts", Stored(self.counts, seen, least=1)

    def restored(self) -> None:
        if not self.learns:
            return
        groups, _ = seen = self.seen_transitions()
        successors = self.successors[seen]
        keys = self.seen_rows() * (self.states - self.last_successor) + successors
        require(len(np.unique(keys)) == len(keys), "it lists a transition twice")
        require((self.visits >= self.successor_count).all(), "it has more transitions than visits")
        self.store.is_reached[groups, FIRST_SLOT + np.maximum(successors, ENDED)] = True
        self.store.list_reached()
        visits = self.visits.reshape(self.groups, self.states, self.actions)
        untried = np.full(visits.shape, self.store.variance.flat[0])
        variance = np.divide(1.0, visits + self.ridge, out=untried, where=visits > 0)
        set_items(self.store.variance, self.store.used_slots(), variance)
