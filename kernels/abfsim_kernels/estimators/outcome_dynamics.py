"""Counts, for a learner whose rewards may depend on the next state."""

import math
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Ints, full, zeros
from ..exchange.episode import UNKNOWN
from ..simd.lanes import Lanes, fma, full_row, maximum, width
from ..simd.layout import Items, padded
from ..simd.memory import load_row, store
from ..simd.tiles import choose_tile
from ..state import Listing, Stored
from .count_dynamics import NONE, CountDynamics
from .ensemble import Ensemble
from .transition_list import TransitionList

REWARD_FORMS = ("pair", "next-state", "additive", "outcome")
PAIR, NEXT_STATE, ADDITIVE, OUTCOME = range(4)


class OutcomeDynamics(CountDynamics):
    """A table's `Dynamics`, for rewards whose features φ(x, a, x′) may depend on the next state.

    It plans on r̂(x, a) = Σ P̂(x′ | x, a) φ(x, a, x′)ᵀ(θ̂ + ζ), where θ has `columns` entries for
    each step. `form` is one of `REWARD_FORMS`, and says what those are:

        pair         one for each pair
        next-state   one for each next state
        additive     the pairs', and then the next states'
        outcome      a pair's first outcome takes the pair's column, and later ones those left

    With a `top_reward`, an untried pair pays that much, and leads to the best state seen.
    """

    def __init__(
        self,
        horizon: int,
        tied: bool,
        offered: Flags,
        room: Ints,
        *,
        form: str,
        columns: int,
        members: int,
        top_reward: float | None,
        **prior: Any,
    ) -> None:
        self.form = REWARD_FORMS.index(form)
        outcome_columns = columns * (self.form != PAIR)
        super().__init__(horizon, tied, offered, room, outcome_columns=outcome_columns, **prior)
        self.is_optimistic, self.top_reward = top_reward is not None, top_reward or 0.0
        lanes = padded(choose_tile(members)[1])
        self.columns = zeros(self.groups, self.capacity * (self.form == OUTCOME), dtype=np.int32)
        self.columns_used = full(self.pairs, self.groups)
        self.noise_scales = full(1.0, horizon, self.pairs)  # what multiplies `pair_noise`
        # Scratch, by the weights' row: r̂ and the transitions of the group last fitted.
        self.rewards = zeros(self.weight_rows, lanes)
        self.listed = TransitionList(self.rows, self.weight_rows, self.capacity)

    def begin_entry(self, group: int, pair: int, entry: int) -> None:
        if self.form == OUTCOME:
            is_later = self.successor_count[group, pair] > 1
            takes_new = is_later and self.columns_used[group] < self.dim
            self.columns[group, entry] = self.columns_used[group] if takes_new else pair
            self.columns_used[group] += takes_new

    def _state_column(self, next_state: Items) -> Any:
        return self.dim - self.states + next_state

    def entry_column(self, group: int, entry: int) -> int:
        """The column of the part of a reward that depends on the next state."""
        if self.form == OUTCOME:
            return self.columns[group, entry]
        return self._state_column(self.successors[group, entry])

    def reward_columns(self, group: int, pair: int, next_state: int) -> tuple[int, int]:
        if self.form == OUTCOME:
            entry = self.find(group, pair, next_state)
            return pair if entry == NONE else self.columns[group, entry], NONE
        if self.form == NEXT_STATE:
            return self._state_column(next_state), NONE
        return pair, self._state_column(next_state) if self.form == ADDITIVE else NONE

    def _is_guessed(self, group: int, pair: int, arrival: int) -> bool:
        """An UNKNOWN arrival takes the mean φ of its pair's outcomes, so that it biases none."""
        if arrival != UNKNOWN or self.form == PAIR:
            return False
        entries = self.entries(group, pair)  # one that this episode has made is not counted yet
        return len(entries) > 0 and self.counts[group, entries.start] > 0.0

    def guesses(self, group: int, pair: int, arrival: int) -> int:
        return self.successor_count[group, pair] if self._is_guessed(group, pair, arrival) else 1

    def guess(self, group: int, pair: int, arrival: int, number: int) -> tuple[int, float]:
        if not self._is_guessed(group, pair, arrival):
            return arrival, 1.0
        entries, mass = self.entries(group, pair), 0.0
        for entry in entries:
            mass += self.counts[group, entry]
        entry = entries.start + number
        return int(self.successors[group, entry]), self.counts[group, entry] / mass

    def has_columns(self, group: int, pair: int, next_state: int) -> bool:
        if self.form != OUTCOME:
            return True
        for entry in self.entries(group, pair):
            if self.successors[group, entry] == next_state:
                return True
        return False

    def mean_rewards(self, estimate: Floats) -> Floats:
        """r̂ without ζ [groups, pairs]. For Python only."""
        theta = estimate[: self.groups * self.dim].reshape(self.groups, self.dim)
        by_pair = np.zeros(self.visits.shape) if self.form == NEXT_STATE else theta[:, : self.pairs]
        if self.form == PAIR:
            return by_pair
        rows, seen = self.seen_rows(), self.seen_transitions()
        is_outcome = self.form == OUTCOME
        columns = self.columns[seen] if is_outcome else self._state_column(self.successors[seen])
        shares = self.counts[seen] / np.bincount(rows, self.counts[seen])[rows]
        means: Any = np.bincount(rows, shares * theta[seen[0], columns], self.visits.size)
        is_replaced = is_outcome & (self.successor_count > 0)
        return means.reshape(by_pair.shape) + np.where(is_replaced, 0.0, by_pair)

    def fit_weights(self, step: int, estimate: Floats, ensemble: Ensemble, out: Floats) -> None:
        """w + ζ = r̂_h + P̂_h V, for every member."""
        tile, group, is_last = ensemble.tile, self.store.group(step), step == self.horizon - 1
        listed, weights = self.listed, out[step]
        if is_last or self.groups > 1:
            listed.fill(self, group, estimate[group * self.dim :], self.form != PAIR)
            self._fit_rewards(group, estimate, ensemble)
        for lane in range(0, ensemble.lanes, width(tile)):
            best = self._best_future(step, ensemble, lane)
            for row, mass in enumerate(listed.masses):
                pair = listed.pairs[row]
                if pair == NONE:
                    continue
                w = load_row(tile, self.rewards, (row, lane))
                if ensemble.pair_noise.size:
                    noise = load_row(tile, ensemble.pair_noise, (group, pair, lane))
                    w = fma(noise, self.noise_scales[step, pair], w)
                if mass == 0.0:
                    w = w + best
                elif not is_last:
                    future = full_row(tile, 0.0)
                    for place in listed.of(row):
                        value = load_row(tile, ensemble.values, (listed.slots[place], lane))
                        future = fma(value, listed.counts[place], future)
                    w = fma(future, 1.0 / (self.shrinkage + mass), w)
                store(weights, (row, lane), w)

    def _best_future(self, step: int, ensemble: Ensemble, lane: int) -> Lanes:
        """What follows a pair that has led nowhere yet."""
        group, steps_left = self.store.group(step), self.horizon - 1 - step
        best = full_row(ensemble.tile, steps_left * self.top_reward)
        if self.is_optimistic and steps_left > 0:
            for slot in self.store.reached[group, : self.store.reached_count[group]]:
                best = maximum(load_row(ensemble.tile, ensemble.values, (slot, lane)), best)
        return best

    def _fit_rewards(self, group: int, estimate: Floats, ensemble: Ensemble) -> None:
        """Write each member's r̂ of a group's pairs into `rewards`."""
        tile = ensemble.tile
        theta, zeta = estimate[group * self.dim :], ensemble.noise[group * self.dim :]
        for lane in range(0, ensemble.lanes, width(tile)):
            for pair in range(self.pairs):
                reward, entries = full_row(tile, 0.0), self.entries(group, pair)
                is_seen = self.form != PAIR and len(entries) > 0
                if is_seen:
                    mass = 0.0
                    for entry in entries:
                        column = self.entry_column(group, entry)
                        paid = load_row(tile, zeta, (column, lane)) + theta[column]
                        reward = fma(paid, self.counts[group, entry], reward)
                        mass += self.counts[group, entry]
                    reward = reward / mass
                if self.form == ADDITIVE or not (is_seen or self.form == NEXT_STATE):
                    reward = reward + load_row(tile, zeta, (pair, lane)) + theta[pair]
                if self.is_optimistic and self.visits[group, pair] == 0.0:
                    reward = full_row(tile, self.top_reward)
                store(self.rewards, (self.rows[pair], lane), reward)

    def add_group_noise(self, ensemble: Ensemble, group: int, scale: float) -> None:
        """Add the transitions' noise to `pair_noise`, since it belongs to pairs and not columns."""
        for pair in range(self.pairs):
            deviation = scale / math.sqrt(self.visits[group, pair] + self.ridge)
            ensemble.add_pair_noise(group, pair, deviation, math.inf)

    def stored(self) -> Listing:
        yield from super().stored()
        if self.form == OUTCOME:
            yield "columns_used", Stored(self.columns_used, least=self.pairs, most=self.dim)
            most = self.columns_used.max() - 1
            yield "columns", Stored(self.columns, self.seen_transitions(), least=0, most=most)
