"""PR-LSVI: randomised value iteration from preferences between pairs of episodes."""

import math
from typing import Any

import numpy as np

from ..arrays import zeros
from ..estimators.ensemble import At, Ensemble
from ..estimators.logistic import LogisticRewards
from ..estimators.rewards import new_estimate
from ..estimators.state_store import FIRST_SLOT
from ..exchange.episode import Comparison
from ..exchange.learner import Forecast, Learner
from ..exchange.policies import Deterministic
from ..planning.weights import MemberWeights, PlayedWeights
from ..simd.copying import fill_array
from ..simd.lanes import full_pack, maximum, minimum, where_greater
from ..simd.layout import PACK
from ..simd.memory import store
from ..state import Listing


class PreferenceLearner(Learner):
    """Learns from which of two episodes was preferred.

    Its Q weights the rewards and the future differently, so each of those has an ensemble of one
    member. `dynamics` must store every state. `truncation` is α, and `query_threshold` is ε.
    """

    def __init__(
        self,
        rewards: LogisticRewards,
        dynamics: Any,
        seed: np.random.SeedSequence,
        *,
        beta_r: float,
        beta_p: float,
        truncation: float,
        query_threshold: float,
    ) -> None:
        self.rewards, self.dynamics, self.beta_r, self.beta_p = rewards, dynamics, beta_r, beta_p
        self.truncation, self.query_threshold = truncation, query_threshold
        # The values of `immediate` stay 0, so that its weights are θ̄ = θ̂ + noise.
        self.immediate, self.future = (
            Ensemble(1, dynamics.dim, dynamics.store, child) for child in seed.spawn(2)
        )
        self.fitted = MemberWeights(dynamics, self.future)  # scratch
        self.reward_weights = PlayedWeights(dynamics)  # θ̄
        self.future_weights = PlayedWeights(dynamics)  # w = ψ̂V + noise
        self.no_rewards = new_estimate(rewards.size)
        self.pack_values = zeros(PACK)  # scratch
        self.forecast = Forecast()
        self.policy = Deterministic(dynamics.horizon, dynamics.states, dynamics.actions)

    def plan(self, start: int) -> None:
        """Draw θ̄ and each step's w around their estimates, and plan backwards on them."""
        dynamics, fitted = self.dynamics, self.fitted
        self.rewards.draw_noise(self.immediate, self.beta_r)
        fill_array(self.future.noise, 0.0)
        for group in range(dynamics.groups):
            dynamics.add_group_noise(self.future, group, self.beta_p)
        for step in range(dynamics.horizon - 1, -1, -1):
            dynamics.fit_weights(step, self.rewards.estimate, self.immediate, fitted.array)
            self.reward_weights.copy_member(fitted, 0, range(step, step + 1))
            dynamics.fit_weights(step, self.no_rewards, self.future, fitted.array)
            self.future_weights.copy_member(fitted, 0, range(step, step + 1))
            for first in range(0, dynamics.states, PACK):
                self._back_up(At(step, FIRST_SLOT + first, 0), first)
        self.forecast.values[0] = self.future.values[FIRST_SLOT + start, 0]

    def observe(self, comparison: Comparison) -> None:
        """Learn both episodes' transitions, and their preference if it is worth asking for."""
        rewards, dynamics = self.rewards, self.dynamics
        rewards.note_episode(dynamics, comparison.new, 0)
        rewards.note_episode(dynamics, comparison.previous, 1)
        rewards.load_row(dynamics, rewards.rows_used[0])
        # The left side is the mean disagreement of two independent draws of θ̄ on this pair.
        if 2.0 * self.beta_r * rewards.uncertainty() / math.sqrt(math.pi) > self.query_threshold:
            rewards.learn_outcome(dynamics, comparison.new.feedback[0])
        dynamics.learn_transitions(comparison.new)
        dynamics.learn_transitions(comparison.previous)

    def _back_up(self, at: At, first: int) -> None:
        """Q = φᵀθ̄ + ρ φᵀw + (1 − ρ)(steps left), where the trust ρ is 1 at α/2 and 0 at α."""
        dynamics, steps_left = self.dynamics, self.dynamics.horizon - 1.0 - at.step
        best, choice = full_pack(-math.inf), full_pack(0.0)
        for action in range(dynamics.actions):
            norm = dynamics.store.norms(at.step, at.slot, action)
            trust = minimum(maximum(2.0 - norm * (2.0 / self.truncation), 0.0), 1.0)
            barrier = dynamics.store.barriers(at.step, at.slot, action)
            reward = self.reward_weights.dot(dynamics, at, action, barrier)
            future = self.future_weights.dot(dynamics, at, action, full_pack(0.0))
            q = reward + trust * future + (1.0 - trust) * steps_left
            choice = where_greater(q, best, action, choice)
            best = maximum(q, best)
        self.policy.set_choices(at.step, first, choice)
        store(self.pack_values, (0,), best)
        for place in range(PACK):
            self.future.values[at.slot + place, 0] = self.pack_values[place]

    def stored(self) -> Listing:
        yield "rewards", self.rewards
        yield "dynamics", self.dynamics
        yield "immediate", self.immediate
        yield "future", self.future
