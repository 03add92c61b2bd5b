"""UCBVI for binary labels: optimistic planning over the tree of histories."""

import math

from ..arrays import zeros
from ..estimators.count_dynamics import CountDynamics
from ..estimators.logistic import LogisticRewards
from ..exchange.episode import ENDED, Episode
from ..exchange.history_tree import HistoryTree
from ..exchange.learner import Forecast, Learner
from ..exchange.policies import HistoryPolicy
from ..simd.copying import fill_array
from ..simd.elementary import dot, sigmoid
from ..state import Listing


class LabelPlanner(Learner):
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

    def plan(self, start: int) -> None:
        self._estimate_model()
        horizon = self.dynamics.horizon
        # Only episodes that can end have a score before the last step, and only they an intercept.
        for step in range(0 if self.rewards.has_intercept else horizon - 1, horizon):
            first, stop = self.tree.subtree(step, start)
            for history in range(first, stop):
                for action in range(self.dynamics.actions):
                    score = self._optimistic_score(step, history, action)
                    self.tree.scores[self.tree.level_starts[step] + history, action] = score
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

    def _optimistic_score(self, last_step: int, history: int, action: int) -> float:
        """min(1, σ(ŵᵀφ^τ) + β_r ‖φ^τ‖ in the norm of Σ⁻¹) for the trajectory of one node."""
        rewards, pairs = self.rewards, self.dynamics.dim
        fill_array(rewards.row, 0.0)
        rewards.row[rewards.size - 1] = rewards.has_intercept
        # Written in base S·A, a node's digits are its state-action pairs.
        node = history * self.dynamics.actions + action
        for step in range(last_step, -1, -1):
            rewards.row[step * rewards.stride + node % pairs] += 1.0
            node //= pairs
        bonus = self.beta_r * rewards.uncertainty()
        return min(1.0, sigmoid(dot(rewards.row, rewards.estimate)) + bonus)

    def stored(self) -> Listing:
        yield "rewards", self.rewards
        yield "dynamics", self.dynamics
