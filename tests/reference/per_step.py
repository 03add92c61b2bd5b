"""The textbook learners, which see every step's reward: their `sums` have H entries."""

from typing import NamedTuple

import numpy as np

from tests.reference.estimators import Estimators, one_hot_features
from tests.reference.planning import greedy_plan, offered_mask


class PerStepLearner:
    def __init__(
        self, features, horizon, *, ridge_p=1.0, tied=False, ended_reward=0.0, offered=None
    ):
        # With a segment for each step and equal ridges, Lambda is the Lambda_h's side by side.
        self.estimators = Estimators(
            features, horizon, ridge_r=ridge_p, ridge_p=ridge_p, tied=tied, segments=horizon
        )
        self.ended_reward, self.offered = ended_reward, offered_mask(features, offered)
        self.reward_sums = np.zeros((self.estimators.groups, *self.offered.shape))

    def observe(self, states, actions, sums, count=1):
        self.estimators.observe(states, actions, sums, count)
        for h, action in enumerate(actions):
            self.reward_sums[self.estimators.group(h), states[h], action] += sums[h]

    def ridge_fit(self, h, next_values):
        """The weights [d] that predict r + V_{h+1}."""
        fit = self.estimators
        return fit.reward_estimate()[fit.group(h)] + fit.transition_estimate(h, next_values)

    def greedy(self, backup, start, clip):
        horizon = self.estimators.horizon
        return greedy_plan(
            backup, horizon, start, self.offered, clip=clip, ended_reward=self.ended_reward
        )


class LSVIUCB(PerStepLearner):
    def __init__(self, features, horizon, *, beta_p, **options):
        super().__init__(features, horizon, **options)
        self.beta_p = beta_p

    def plan(self, start):
        fit = self.estimators

        def backup(h, next_values):
            return fit.features @ self.ridge_fit(h, next_values) + self.beta_p * fit.uncertainty(h)

        return self.greedy(backup, start, clip="tight")


class UCBVI(PerStepLearner):
    def __init__(self, n_states, n_actions, horizon, *, beta_p, **options):
        super().__init__(one_hot_features(n_states, n_actions), horizon, **options)
        self.beta_p = beta_p

    def plan(self, start):
        fit = self.estimators

        def backup(h, next_values):
            visits = fit.visits(h)
            rewards = self.reward_sums[fit.group(h)] / np.maximum(visits, 1)
            bonus = np.where(visits > 0, self.beta_p * fit.count_uncertainty(h), np.inf)
            return rewards + bonus + fit.empirical_transitions(h) @ next_values

        return self.greedy(backup, start, clip="tight")


class RLSVI(PerStepLearner):
    def unit_covariance(self):
        """The inverse of every Lambda_h, [G, d, d]."""
        return np.linalg.inv(self.estimators.transition_grams())

    def plan(self, start, noise):
        """`noise` is [G, d]."""
        fit = self.estimators

        def backup(h, next_values):
            return fit.features @ (self.ridge_fit(h, next_values) + noise[fit.group(h)])

        return self.greedy(backup, start, clip="none")


class Posterior(NamedTuple):
    dirichlet: np.ndarray  # [G, S, A, S + 1], with ENDED last
    reward_mean: np.ndarray  # [G, S, A]
    reward_deviation: np.ndarray  # [G, S, A]


class PSRL(PerStepLearner):
    def __init__(self, n_states, n_actions, horizon, *, beta_r, prior, can_end=False, **options):
        super().__init__(one_hot_features(n_states, n_actions), horizon, **options)
        possible = np.append(np.ones(n_states), can_end)
        self.beta_r, self.prior_counts = beta_r, prior * possible / possible.sum()

    def posterior(self):
        fit = self.estimators
        counts = np.array([fit.transition_counts(h) for h in range(fit.groups)])
        visits = counts.sum(axis=-1)
        return Posterior(
            dirichlet=self.prior_counts + counts,
            reward_mean=(0.5 + self.reward_sums) / (visits + 1),
            reward_deviation=self.beta_r / np.sqrt(visits + 1),
        )

    def plan(self, start, transitions, rewards):
        """Solve the sampled model: `transitions` [G, S, A, S + 1] and `rewards` [G, S, A]."""

        def backup(h, next_values):
            group = self.estimators.group(h)
            return rewards[group] + transitions[group] @ next_values

        return self.greedy(backup, start, clip="none")
