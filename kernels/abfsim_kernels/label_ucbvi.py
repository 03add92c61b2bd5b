"""UCBVI for binary labels: optimistic planning over the tree of histories."""

import math
from typing import NamedTuple

from .arrays import BLOCK, Floats, stores
from .compiling import kernel, part
from .copying import fill_array
from .count_dynamics import CountDynamics
from .elementary import dot
from .ensemble import Forecast
from .episode import ENDED, Episode
from .history_tree import HistoryTree
from .logistic import LogisticRewards, sigmoid
from .policies import HistoryPolicy


@part
@stores("rewards", "dynamics", "forecast", "policy")
class LabelPlanner(NamedTuple):
    rewards: LogisticRewards
    dynamics: CountDynamics
    forecast: Forecast
    policy: HistoryPolicy
    tree: HistoryTree  # of P̂, scored optimistically
    bonus: Floats  # scratch [H, S, A]
    beta_r: float
    beta_p: float

    def plan(self, start: int) -> None:
        _estimate_model(self)
        horizon = len(self.bonus)
        # Only episodes that can end have a score before the last step, and only they an intercept.
        for step in range(0 if self.rewards.has_intercept else horizon - 1, horizon):
            first, stop = self.tree.subtree(step, start)
            for history in range(first, stop):
                for action in range(self.bonus.shape[2]):
                    score = _optimistic_score(self, step, history, action)
                    self.tree.scores[self.tree.level_starts[step] + history, action] = score
        self.forecast.values[0] = self.tree.maximise(self.bonus, start, self.policy)

    def write_policy(self, steps: range, states: range) -> None:
        """`plan` has written it all."""

    def observe(self, episode: Episode) -> None:
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)


@kernel
def _estimate_model(learner: LabelPlanner) -> None:
    """P̂, uniform for an untried pair, and the bonus β_p / √max(n, 1)."""
    dynamics, table = learner.dynamics, learner.dynamics.table
    horizon, states, actions = learner.bonus.shape
    for step in range(horizon):
        group, layer = table.group(step), table.layer(step)
        for state in range(states):
            for action in range(actions):
                pair = dynamics.pair(state, action)
                visits = dynamics.visits[group, pair]
                row = learner.tree.transitions[group, state, action]
                dynamics.write_counts(group, pair, row)
                for outcome in range(ENDED, states):
                    untried = 0.0 if outcome == ENDED else 1.0 / states
                    row[outcome] = row[outcome] / visits if visits > 0.0 else untried
                barrier = table.barrier[layer, 1 + state // BLOCK, action, state % BLOCK]
                bonus = learner.beta_p / math.sqrt(max(visits, 1.0))
                learner.bonus[step, state, action] = bonus + barrier


@kernel
def _optimistic_score(learner: LabelPlanner, last_step: int, history: int, action: int) -> float:
    """min(1, σ(ŵᵀφ^τ) + β_r ‖φ^τ‖ in the norm of Σ⁻¹) for the trajectory of one node."""
    rewards = learner.rewards
    _, states, actions = learner.bonus.shape
    fill_array(rewards.row, 0.0)
    rewards.row[rewards.size - 1] = rewards.has_intercept
    # Written in base S·A, a node's digits are its state-action pairs.
    node = history * actions + action
    for step in range(last_step, -1, -1):
        rewards.row[step * rewards.stride + node % (states * actions)] += 1.0
        node //= states * actions
    uncertainty = math.sqrt(rewards.spread.whiten(0, rewards.row, rewards.size))
    return min(1.0, sigmoid(dot(rewards.row, rewards.estimate)) + learner.beta_r * uncertainty)
