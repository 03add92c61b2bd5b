"""UCBVI for binary labels: optimistic planning over the tree of histories."""

import math
from typing import Any

import numpy as np

from ..arrays import zeros
from ..estimators.count_dynamics import CountDynamics
from ..estimators.logistic import LogisticRewards
from ..exchange.episode import ENDED, Episode
from ..exchange.history_tree import HistoryTree
from ..exchange.learner import Forecast, Learner
from ..exchange.policies import HistoryPolicy
from ..simd.copying import copy_array, fill_array
from ..simd.lanes import fma, maximum, minimum, sqrt
from ..simd.layout import PACK, padded, unsigned
from ..simd.memory import load, store
from ..state import Listing


class LabelPlanner(Learner):
    """Learns from one binary label an episode, and plays a policy that depends on the history.

    It scores each trajectory by an optimistic chance of the label 1, adds a bonus for the
    transitions, and maximises the mean of that in P̂. The work is exponential in H.
    """

    def __init__(
        self, rewards: LogisticRewards, dynamics: CountDynamics, beta_r: float, beta_p: float
    ) -> None:
        self.rewards, self.dynamics, self.beta_r, self.beta_p = rewards, dynamics, beta_r, beta_p
        horizon, states, actions = dynamics.horizon, dynamics.states, dynamics.actions
        transitions = zeros(dynamics.groups, states, actions, states + 1)
        # Of P̂, and scored optimistically.
        self.tree = HistoryTree(transitions, horizon, states, actions, scores=None)
        self.forecast, self.policy = Forecast(), HistoryPolicy(self.tree.level_starts)
        self.bonus = zeros(horizon, states, actions)  # scratch
        # Scratch: what a plan needs of Σ⁻¹, and the coordinates of one node.
        width = padded(rewards.size) + PACK
        self.inverse, self.diagonal = zeros(rewards.size, width), zeros(width)
        self.odds_against = zeros(width)  # exp(−ŵ), whose products spare each history an exp
        self.prefix: Any = zeros(horizon + 1, dtype=np.uint32)
        self.node_scores = self.tree.scores.reshape(-1)

    def plan(self, start: int) -> None:
        """Score every history that begins at `start`, and find the best policy on that tree."""
        self._estimate_model()
        self._invert(start)
        horizon, actions = self.dynamics.horizon, self.dynamics.actions
        # Only episodes that can end have a score before the last step, and only they an intercept.
        first_scored = 0 if self.rewards.has_intercept else horizon - 1
        for step in range(first_scored, horizon):
            if step == 0:
                self._score_children(0, 0)
                continue
            first, stop = self.tree.subtree(step - 1, start)
            for node in range(first * actions, stop * actions):
                self._score_children(step, node)
        self.forecast.values[0] = self.tree.maximise(self.bonus, start, self.policy)

    def observe(self, episode: Episode) -> None:
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)

    def _estimate_model(self) -> None:
        """P̂, uniform for an untried pair, and the bonus β_p / √max(n, 1)."""
        dynamics = self.dynamics
        for step in range(dynamics.horizon):
            group = dynamics.store.group(step)
            for state in range(dynamics.states):
                for action in range(dynamics.actions):
                    pair = dynamics.pair(state, action)
                    visits = dynamics.visits[group, pair]
                    row = self.tree.transitions[group, state, action]
                    dynamics.write_counts(group, pair, row)
                    for outcome in range(ENDED, dynamics.states):
                        untried = 0.0 if outcome == ENDED else 1.0 / dynamics.states
                        row[outcome] = row[outcome] / visits if visits > 0.0 else untried
                    bonus = self.beta_p / math.sqrt(max(visits, 1.0))
                    self.bonus[step, state, action] = bonus + dynamics.barrier(step, state, action)

    def _invert(self, start: int) -> None:
        """Σ⁻¹'s diagonal wherever a trajectory can be, and its rows wherever one can go on."""
        rewards, dynamics = self.rewards, self.dynamics
        starting = range(start * dynamics.actions, (start + 1) * dynamics.actions)
        for step in range(dynamics.horizon):
            pairs = starting if step == 0 else range(dynamics.pairs)
            for pair in pairs:
                self._invert_at(step * rewards.stride + pair, step < dynamics.horizon - 1)
        if rewards.has_intercept:
            self._invert_at(rewards.size - 1, True)

    def _invert_at(self, coordinate: int, needs_row: bool) -> None:
        """Work out one diagonal entry of Σ⁻¹, and its whole row if that is needed."""
        rewards, covariance = self.rewards, self.rewards.covariance
        fill_array(rewards.row, 0.0)
        rewards.row[coordinate] = 1.0
        self.odds_against[coordinate] = math.exp(-rewards.estimate[coordinate])
        if needs_row:
            covariance.set_gain(0, rewards.row, rewards.size)
            copy_array(covariance.gain[: rewards.size], self.inverse[coordinate])
            self.diagonal[coordinate] = covariance.gain[coordinate]
        else:
            self.diagonal[coordinate] = covariance.whiten(0, rewards.row, rewards.size)

    def _score_children(self, step: int, node: int) -> None:
        """min(1, σ(ŵᵀφ^τ) + β_r ‖φ^τ‖ in the norm of Σ⁻¹), for each τ that is a node of the step
        before and one more pair. φ^τ has few entries, so its norm is a short sum over Σ⁻¹.
        """
        rewards, pairs = self.rewards, self.dynamics.pairs
        prefix, digits = self.prefix[: step + rewards.has_intercept], unsigned(node)
        self.prefix[step] = rewards.size - 1
        for earlier in range(step - 1, -1, -1):  # in base S·A, a node's digits are its pairs
            prefix[earlier] = earlier * rewards.stride + int(digits % unsigned(pairs))
            digits //= unsigned(pairs)
        place = self.tree.level_starts[step] * self.dynamics.actions + node * pairs
        odds, square = 1.0, 0.0
        for i in prefix:
            odds *= self.odds_against[i]
            for j in prefix:
                square += self.inverse[i, j]
        for first in range(0, pairs, PACK):
            column = step * rewards.stride + first
            squares = load(self.diagonal, (column,)) + square
            for i in prefix:
                squares = fma(load(self.inverse, (i, column)), 2.0, squares)
            chances = 1.0 / fma(load(self.odds_against, (column,)), odds, 1.0)
            scores = fma(sqrt(maximum(squares, 0.0)), self.beta_r, chances)
            # The last pack overhangs, into nodes that are scored later.
            store(self.node_scores, (place + first,), minimum(scores, 1.0))

    def stored(self) -> Listing:
        yield "rewards", self.rewards
        yield "dynamics", self.dynamics
