"""seg-ts: Thompson sampling on a logistic fit of each segment's label."""

import numpy as np

from tests.reference.estimators import Estimators, one_hot_features
from tests.reference.logistic import LogisticFit
from tests.reference.planning import greedy_plan


class SegTS:
    """All is in the user's units."""

    def __init__(self, offered, horizon, top_reward, *, beta_p, segments, tied):
        features = one_hot_features(*offered.shape)
        self.estimators = fit = Estimators(features, horizon, tied=tied, segments=segments)
        self.logistic = LogisticFit(fit.groups * fit.dimension)
        self.offered, self.beta_p = offered, beta_p
        self.untried_bonus = max(beta_p, horizon * top_reward)

    def observe(self, states, actions, labels):
        fit = self.estimators
        fit.observe_transitions(states, actions)
        for segment, label in enumerate(labels):
            row = fit.trajectory_features(states, actions, fit.segment_steps(segment))
            self.logistic.observe(row, label)

    def reward_estimate(self):
        return self.logistic.weights.reshape(self.estimators.groups, -1)

    def noise_covariance(self, beta_r):
        return beta_r**2 * np.linalg.inv(self.logistic.hessian)

    def plan(self, start, noise):
        fit, theta = self.estimators, self.reward_estimate() + noise

        def backup(h, next_values):
            bonus = self.beta_p * fit.count_uncertainty(h)
            bonus[fit.visits(h) == 0] = self.untried_bonus
            rewards = fit.features @ theta[fit.group(h)] + bonus
            return rewards + fit.empirical_transitions(h) @ next_values

        return greedy_plan(backup, fit.horizon, start, self.offered)
