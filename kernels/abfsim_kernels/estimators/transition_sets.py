"""Bounds on each probability of a table: the truth itself, or confidence intervals from counts."""

import math

import numpy as np

from ..arrays import Floats, flags, integers, zeros
from ..exchange.episode import Episode
from ..jit.parts import Part
from ..state import Listing, Stored

Pair = tuple[int, int, int]  # step, state, action


class TransitionSets(Part):
    """A lower and an upper bound on each probability of a table, for `u-po`.

    `lower` and `upper` are [rows, S + 1]. Row 0 bounds the start, and each other row the next state
    of one pair at one step. The last column is the episode's end.
    """

    horizon: int
    layers: int
    states: int
    actions: int
    lower: Floats
    upper: Floats

    def row(self, pair: Pair) -> int:
        step, state, action = pair
        return 1 + (min(step, self.layers - 1) * self.states + state) * self.actions + action

    def add_start(self, lowest: Floats, highest: Floats) -> None:
        self.add_row(0, (1.0, 1.0), lowest, highest)

    def add_arrivals(
        self, pair: Pair, masses: tuple[float, float], lowest: Floats, highest: Floats
    ) -> None:
        """Bounds on a pair's mass, passed on to bounds on that of each next state."""
        self.add_row(self.row(pair), masses, lowest, highest)

    def add_row(
        self, row: int, masses: tuple[float, float], lowest: Floats, highest: Floats
    ) -> None:
        for state in range(self.states):
            lowest[state] += masses[0] * self.lower[row, state]
            highest[state] += masses[1] * self.upper[row, state]

    def least_mean(self, row: int, values: Floats) -> float:
        """The part of P V that the lower bounds of a row account for."""
        mean = 0.0
        for state in range(self.states):
            mean += self.lower[row, state] * values[state]
        return mean

    def largest_mean(self, pair: Pair, values: Floats) -> float:
        """The largest P V in the set, for the `values` that were last ranked. The end has 0."""
        return self.least_mean(self.row(pair), values)

    def rank(self, values: Floats) -> None:
        """Sort the next states by these values [S], for the calls of `largest_mean` that follow."""

    def refresh(self) -> None:
        """Called before each plan."""

    def learn(self, episode: Episode) -> None:
        pass


class KnownTransitions(TransitionSets):
    """Bounds that both equal the truth: the start [S] and `transitions` [H or 1, S, A, S + 1]."""

    def __init__(self, horizon: int, initial: Floats, transitions: Floats) -> None:
        self.horizon, (self.layers, self.states, self.actions, width) = horizon, transitions.shape
        self.lower = self.upper = np.vstack([np.append(initial, 0), transitions.reshape(-1, width)])


class ConfidenceSets(TransitionSets):
    """|P − P̂| ≤ scale · (√(2P̂ι/n) + 7ι/3n) after n visits, with ι = ln(HS²A(1 + n)/δ)."""

    def __init__(self, horizon: int, states: int, actions: int, scale: float, delta: float) -> None:
        self.horizon, self.states, self.actions = horizon, states, actions
        self.layers, self.scale = horizon - 1, scale
        self.log_entries = math.log(horizon * states**2 * actions / delta)
        rows = 1 + self.layers * states * actions
        self.counts, self.lower, self.upper = (zeros(rows, states + 1) for _ in range(3))
        self.is_bounded = flags(1)  # the bounds are not stored
        self.order = integers(states)  # of the values, from the largest down

    def refresh(self) -> None:
        if not self.is_bounded[0]:
            for row in range(len(self.counts)):
                self._bound(row)
        self.is_bounded[0] = True

    def learn(self, episode: Episode) -> None:
        for step in range(min(episode.length[0] + 1, self.horizon)):
            row = 0
            if step > 0:
                row = self.row((step - 1, episode.states[step - 1], episode.actions[step - 1]))
            self.counts[row, episode.states[step]] += 1.0
            self._bound(row)

    def _bound(self, row: int) -> None:
        """Work out a row of `lower` and `upper` from its counts."""
        visits = 0.0
        for count in self.counts[row]:
            visits += count
        rate = (self.log_entries + math.log1p(visits)) / max(visits, 1.0)
        for state in range(self.states + 1):
            share = self.counts[row, state] / max(visits, 1.0)
            width = self.scale * (math.sqrt(2.0 * share * rate) + 7.0 / 3.0 * rate)
            self.lower[row, state] = max(share - width, 0.0)
            self.upper[row, state] = min(share + width, 1.0) if visits > 0.0 else 1.0

    def rank(self, values: Floats) -> None:
        for state in range(self.states):
            place = state
            while place > 0 and values[self.order[place - 1]] < values[state]:
                self.order[place], place = self.order[place - 1], place - 1
            self.order[place] = state

    def largest_mean(self, pair: Pair, values: Floats) -> float:
        """Each outcome has its lower bound, and what is left goes to the best. No value is < 0."""
        row, left = self.row(pair), 1.0
        mean = self.least_mean(row, values)
        for lowest in self.lower[row]:
            left -= lowest
        for state in self.order:
            added = min(self.upper[row, state] - self.lower[row, state], left)
            mean, left = mean + added * values[state], left - added
        return mean

    def stored(self) -> Listing:
        yield "starts", Stored(self.counts[0, :-1], least=0, counts_episodes=True)
        counts = self.counts[1:].reshape(-1, self.states, self.actions, self.states + 1)
        yield "transitions", Stored(counts, least=0, counts_episodes=True)
