"""PR-LSVI: randomised value iteration from preferences between pairs of episodes."""

import math
from typing import NamedTuple

from .arrays import BLOCK, Floats, stores
from .compiling import kernel, part
from .dynamics import Dynamics, prepare_backup
from .ensemble import Ensemble, Forecast
from .episode import Comparison
from .lanes import as_integers, full_block, load, maximum, minimum, sqrt, store, where_greater
from .logistic import LogisticRewards
from .policies import Deterministic


@part
@stores("rewards", "dynamics", "immediate", "future", "forecast")
class PreferenceLearner(NamedTuple):
    """Rewards and futures are weighted differently, so each has an ensemble of one member."""

    rewards: LogisticRewards
    dynamics: Dynamics
    immediate: Ensemble  # θ̄ = θ̂ + noise; its values stay 0
    future: Ensemble  # w = ψ̂V + noise
    forecast: Forecast
    policy: Deterministic
    no_rewards: Floats  # zeros, in place of θ̂
    step_weights: Floats  # scratch: θ̄_h and w_h [2, rows]
    block_values: Floats  # scratch [BLOCK]
    beta_r: float
    beta_p: float
    truncation: float  # α
    query_threshold: float  # ε

    def plan(self, start: int) -> None:
        dynamics = self.dynamics
        self.rewards.draw_noise(self.immediate, self.beta_r)
        dynamics.add_noise(self.future, 0.0, self.beta_p)
        for step in range(len(self.policy.actions) - 1, -1, -1):
            prepare_backup(dynamics, self.immediate, step, start, self.rewards.estimate, 0.0)
            prepare_backup(dynamics, self.future, step, start, self.no_rewards, 0.0)
            for row in range(self.step_weights.shape[1]):
                self.step_weights[0, row] = self.immediate.weights[step, row, 0]
                self.step_weights[1, row] = self.future.weights[step, row, 0]
            for first in range(0, self.policy.actions.shape[1], BLOCK):
                _truncated_backup(self, step, first)
        self.forecast.values[0] = self.future.values[BLOCK + start, 0]

    def write_policy(self, steps: range, states: range) -> None:
        """`plan` has written it all."""

    def observe(self, comparison: Comparison) -> None:
        rewards, dynamics = self.rewards, self.dynamics
        rewards.note_episode(dynamics, comparison.new, 0)
        rewards.note_episode(dynamics, comparison.previous, 1)
        rewards.load_row(dynamics, rewards.rows_used[0])
        uncertainty = math.sqrt(rewards.spread.whiten(0, rewards.row, rewards.size))
        # The left side is the mean disagreement of two independent draws of θ̄ on this pair.
        if 2.0 * self.beta_r * uncertainty / math.sqrt(math.pi) > self.query_threshold:
            rewards.learn_label(dynamics, comparison.new.feedback[0])
        for episode in comparison:
            dynamics.learn_transitions(episode)


@kernel
def _truncated_backup(learner: PreferenceLearner, step: int, first: int) -> None:
    """Q = φᵀθ̄ + ρ φᵀw + (1 − ρ)(steps left), where the trust ρ falls from 1 at α/2 to 0 at α."""
    dynamics, table, block = learner.dynamics, learner.dynamics.table, 1 + first // BLOCK
    steps_left = len(learner.policy.actions) - 1.0 - step
    best, choice = full_block(-math.inf), full_block(0.0)
    for action in range(len(table.bonus)):
        norm = sqrt(load(table.variance, (table.group(step), block, action, 0)))
        trust = minimum(maximum(2.0 - norm * (2.0 / learner.truncation), 0.0), 1.0)
        barrier = load(table.barrier, (table.layer(step), block, action, 0))
        reward = dynamics.add_state_products(barrier, learner.step_weights[0], block, action)
        future = dynamics.add_state_products(
            full_block(0.0), learner.step_weights[1], block, action
        )
        q = reward + trust * future + (1.0 - trust) * steps_left
        choice = where_greater(q, best, action, choice)
        best = maximum(q, best)
    store(learner.policy.actions, (step, first), as_integers(choice))
    store(learner.block_values, (0,), best)
    for lane in range(BLOCK):
        learner.future.values[block * BLOCK + lane, 0] = learner.block_values[lane]
