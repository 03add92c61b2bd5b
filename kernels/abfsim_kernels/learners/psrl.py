"""PSRL: draw a whole tabular model from the posterior, and play its optimal policy."""

import math

import numpy as np

from ..arrays import zeros
from ..estimators.count_dynamics import CountDynamics
from ..estimators.rewards import Means
from ..exchange.episode import ENDED, Episode
from ..exchange.learner import Forecast
from ..exchange.policies import Deterministic
from ..planning.betas import Betas
from ..simd.copying import fill_array
from ..simd.dirichlets import Dirichlets
from ..simd.elementary import dot
from ..simd.layout import PACK, padded
from ..simd.memory import load, store
from ..simd.streams import new_stream
from ..state import Listing, Stored, require
from .estimating import EstimatingLearner


class PosteriorSampling(EstimatingLearner):
    """Draws a table from its posterior in each plan, and solves it by value iteration.

    Each row of transitions has a Dirichlet prior, whose whole mass is `prior`. The draw stands in
    `drawn_transitions` [G, S·A, S + 1], whose last column ends the episode, and `drawn_rewards`
    [G, S·A].
    """

    rewards: Means
    dynamics: CountDynamics

    def __init__(
        self,
        rewards: Means,
        dynamics: CountDynamics,
        seed: np.random.SeedSequence,
        *,
        betas: Betas,
        prior: float,
        can_end: bool,
        ended_reward: float,
        is_held: bool,
    ) -> None:
        self.rewards, self.dynamics, self.stream = rewards, dynamics, new_stream(seed)
        self.betas, self.ended_reward = betas, ended_reward
        self.is_held, self.began_epoch = is_held, np.ones(1, bool)
        self.forecast = Forecast()
        self.policy = Deterministic(dynamics.horizon, dynamics.states, dynamics.actions)
        outcomes = padded(dynamics.states + 1)  # the last ends the episode
        self.prior, self.dirichlets = np.zeros(outcomes), Dirichlets(outcomes)
        self.prior[: dynamics.states] = prior / (dynamics.states + can_end)
        self.prior[ENDED] = self.prior[0] * can_end
        self.drawn_transitions = zeros(dynamics.groups, dynamics.dim, outcomes)
        self.drawn_rewards = zeros(dynamics.groups, dynamics.dim)
        self.values = zeros(2, outcomes)  # scratch

    def plan(self, start: int) -> None:
        """Draw a table, and solve it: V_h(x) = max_a (r_h(x, a) + P_h V_{h+1})."""
        self.betas.begin_plan(self.rewards)
        self._draw_model()
        dynamics = self.dynamics
        fill_array(self.values, 0.0)
        for step in range(dynamics.horizon - 1, -1, -1):
            group = dynamics.store.group(step)
            values, next_values = self.values[step % 2], self.values[1 - step % 2]
            values[ENDED] = (dynamics.horizon - step) * self.ended_reward
            for state in range(dynamics.states):
                values[state] = -math.inf
                for action in range(dynamics.actions):
                    pair = dynamics.pair(state, action)
                    q = dynamics.barrier(step, state, action) + self.drawn_rewards[group, pair]
                    q += dot(self.drawn_transitions[group, pair], next_values)
                    if q > values[state]:
                        values[state], self.policy.choices[step, state] = q, action
        self.forecast.values[0] = self.values[0, start]

    def observe(self, episode: Episode) -> None:
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)
        self.improve(1)

    def improve(self, episodes: int) -> None:
        self.betas.episodes[0] += episodes

    def _draw_model(self) -> None:
        """Draw each mean reward from a normal law, and each row from Dirichlet(prior + counts)."""
        dynamics = self.dynamics
        self.dirichlets.reseed(self.stream)
        for group in range(dynamics.groups):
            for pair in range(dynamics.dim):
                coordinate = group * dynamics.dim + pair
                deviation = self.betas.reward[0] / math.sqrt(self.rewards.precision[coordinate])
                noise = deviation * self.dirichlets.normals.draw()
                self.drawn_rewards[group, pair] = self.rewards.estimate[coordinate] + noise
                if 0 < group == dynamics.horizon - 1:
                    continue  # nothing follows the last step
                row = self.drawn_transitions[group, pair]
                for first in range(0, len(row), PACK):
                    store(row, (first,), load(self.prior, (first,)))
                for entry in dynamics.entries(group, pair):
                    row[dynamics.successors[group, entry]] += dynamics.counts[group, entry]
                self.dirichlets.draw(row)

    def stored(self) -> Listing:
        yield "betas", self.betas
        yield "rewards", self.rewards
        yield "dynamics", self.dynamics
        yield "stream", self.stream
        if self.is_held:
            choices = self.policy.choices[:, : self.policy.states]
            yield "actions", Stored(choices, least=0, most=self.policy.actions - 1)
            yield "forecast", self.forecast

    def restored(self) -> None:
        is_offered = (self.policy.as_probabilities() <= self.dynamics.store.offered).all()
        require(is_offered or not self.is_held, "its policy plays an action that is not offered")
