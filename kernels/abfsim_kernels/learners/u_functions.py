"""Policy optimisation on U-functions, for rewards that an adversary may change.

U_h(x, a) is the mean of the episode's total loss L, given (x, a) at step h. It differs from Q by a
term that does not depend on a, so it can stand for Q in a softmax, and totals alone estimate it.
"""

import math

import numpy as np

from ..arrays import Flags, Floats, integers, zeros
from ..estimators.transition_sets import TransitionSets
from ..exchange.episode import Episode
from ..exchange.learner import Forecast, Learner
from ..exchange.policies import Stochastic
from ..simd.copying import fill_array
from ..simd.elementary import NEGLIGIBLE_EXPONENT
from ..state import Listing, Stored


class UFunctionLearner(Learner):
    """`step_factor` multiplies η. A total may come up to `longest_delay` episodes late."""

    def __init__(
        self,
        sets: TransitionSets,
        offered: Flags,
        step_factor: float,
        ended_reward: float,
        longest_delay: int,
    ) -> None:
        self.sets, self.offered = sets, np.array(offered, order="C")
        self.step_factor, self.ended_reward = step_factor, ended_reward
        self.horizon, self.states, self.actions = shape = sets.horizon, *offered.shape[1:]
        self.forecast, self.policy = Forecast(), Stochastic(*shape)
        self.losses = zeros(*shape)  # Σ (Û − B)
        self.planned, self.observed, self.gamma = integers(1), integers(1), zeros(1)
        # The largest and the least chance of each state under the last plan.
        self.highest, self.lowest = (zeros(self.horizon, self.states) for _ in range(2))
        self.divisors = zeros(longest_delay + 1, *shape)  # μ⁺ + γ of the episodes not yet observed
        self.bonus_values = zeros(2, self.states)  # scratch

    def plan(self, start: int) -> None:
        """π_h(a|x) ∝ exp(−η Σ (Û − B)), with η = 1/(H√(SAk) + H²√k) and γ = 2Hη."""
        horizon, root = self.horizon, math.sqrt(self.observed[0] + 1.0)
        eta = self.step_factor / (
            horizon * root * (math.sqrt(self.states * self.actions) + horizon)
        )
        self.gamma[0] = 2.0 * horizon * eta
        divisors = self.divisors[self.planned[0] % len(self.divisors)]
        self.planned[0] += 1
        self.sets.refresh()
        fill_array(self.highest, 0.0)
        fill_array(self.lowest, 0.0)
        self.sets.add_start(self.lowest[0], self.highest[0])
        for step in range(horizon):
            for state in range(self.states):
                self._write_softmax(step, state, eta)
                self.highest[step, state] = min(self.highest[step, state], 1.0)
                for action in range(self.actions):
                    low, high = self._occupancy(step, state, action)
                    divisors[step, state, action] = high + self.gamma[0]
                    if step < horizon - 1 and high > 0.0:
                        later = self.lowest[step + 1], self.highest[step + 1]
                        self.sets.add_arrivals((step, state, action), (low, high), *later)

    def _write_softmax(self, step: int, state: int, eta: float) -> None:
        """π_h(a|x) ∝ exp(−η · the summed losses), over the actions on offer."""
        losses, policy = self.losses[step, state], self.policy.probabilities
        offered, least, mass = self.offered[min(step, len(self.offered) - 1), state], math.inf, 0.0
        for action in range(self.actions):
            least = min(least, losses[action] if offered[action] else math.inf)
        for action in range(self.actions):
            exponent = eta * (least - losses[action])
            has_weight = offered[action] and exponent > NEGLIGIBLE_EXPONENT
            policy[step, action, state] = math.exp(exponent) if has_weight else 0.0
            mass += policy[step, action, state]
        for action in range(self.actions):
            policy[step, action, state] /= mass

    def _occupancy(self, step: int, state: int, action: int) -> tuple[float, float]:
        """μ⁻ and μ⁺, which are both μ if the transitions are known."""
        chance = self.policy.probability(step, state, action)
        return chance * self.lowest[step, state], chance * self.highest[step, state]

    def observe(self, episode: Episode) -> None:
        """Û_h(x, a) = L·1{x_h = x, a_h = a} / (μ⁺ + γ), with the μ⁺ under which it was played."""
        self._subtract_bonuses()
        steps = episode.length[0]
        loss = self.horizon - episode.feedback[0] - (self.horizon - steps) * self.ended_reward
        divisors = self.divisors[self.observed[0] % len(self.divisors)]
        self.observed[0] += 1
        for step in range(steps):
            pair = step, episode.states[step], episode.actions[step]
            self.losses[pair] += loss / divisors[pair]
        self.sets.learn(episode)

    def _subtract_bonuses(self) -> None:
        """B_h(x, a) = b_h(x) + the largest P_h π B in the set."""
        fill_array(self.bonus_values, 0.0)
        for step in range(self.horizon - 1, -1, -1):
            values, later = self.bonus_values[step % 2], self.bonus_values[1 - step % 2]
            self.sets.rank(later)
            for state in range(self.states):
                own, values[state] = self._bonus(step, state), 0.0
                for action in range(self.actions):
                    bonus = own
                    if step < self.horizon - 1:
                        bonus += self.sets.largest_mean((step, state, action), later)
                    self.losses[step, state, action] -= bonus
                    values[state] += self.policy.probability(step, state, action) * bonus

    def _bonus(self, step: int, state: int) -> float:
        """b_h(x) = Σ_a H π (3γ + μ⁺ − μ⁻) / (μ⁺ + γ)."""
        gamma, summed = self.gamma[0], 0.0
        for action in range(self.actions):
            low, high = self._occupancy(step, state, action)
            chance = self.policy.probability(step, state, action)
            summed += chance * (3.0 * gamma + high - low) / (high + gamma)
        return self.horizon * summed

    def stored(self) -> Listing:
        yield "sets", self.sets
        yield "losses", self.losses
        for name in ("planned", "observed"):
            yield name, Stored(getattr(self, name), least=0, counts_episodes=True)
        divisors: Floats = self.divisors[: self.planned[0]]
        yield "divisors", Stored(divisors, least=1e-300)
