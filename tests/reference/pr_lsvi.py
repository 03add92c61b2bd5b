"""PR-LSVI: randomised value iteration that learns its rewards from preferences."""

import numpy as np

from tests.reference.estimators import Estimators, gram_matrix, norm
from tests.reference.logistic import LogisticFit
from tests.reference.planning import greedy_plan, offered_mask


class PRLSVI:
    def __init__(
        self,
        features,
        horizon,
        *,
        beta_r,
        alpha,
        ridge_p,
        epsilon=0.0,
        ridge_r=1.0,
        tied=False,
        offered=None,
    ):
        self.estimators = Estimators(features, horizon, ridge_p=ridge_p, tied=tied)
        self.logistic = LogisticFit(self.estimators.groups * self.estimators.dimension)
        self.beta_r, self.alpha, self.epsilon, self.ridge_r = beta_r, alpha, epsilon, ridge_r
        self.offered = offered_mask(features, offered)

    def reward_gram(self):
        """Sigma over the rounds that asked, [G * d, G * d]."""
        return gram_matrix(self.logistic.rows, self.ridge_r)

    def reward_estimate(self):
        """theta-hat, [G, d]."""
        return self.logistic.weights.reshape(self.estimators.groups, -1)

    def observe(self, new, previous, preferred_new):
        """Take two (states, actions) trajectories. Returns whether it asked for the preference."""
        fit = self.estimators
        difference = fit.trajectory_features(*new) - fit.trajectory_features(*previous)
        uncertainty = norm(difference, np.linalg.inv(self.reward_gram()))
        asked = bool(2 * self.beta_r * uncertainty / np.sqrt(np.pi) > self.epsilon)
        if asked:
            self.logistic.observe(difference, preferred_new)
        fit.observe_transitions(*new)
        fit.observe_transitions(*previous)
        return asked

    def trust(self, h):
        """rho [S, A]: it falls from 1 to 0 as the uncertainty goes from alpha/2 to alpha."""
        return np.clip(2 - 2 * self.estimators.uncertainty(h) / self.alpha, 0, 1)

    def plan(self, start, reward_noise, transition_noise):
        """Both noises are [G, d]."""
        fit = self.estimators
        theta = self.reward_estimate() + reward_noise

        def backup(h, next_values):
            w = fit.transition_estimate(h, next_values) + transition_noise[fit.group(h)]
            rho, steps_after = self.trust(h), fit.horizon - 1 - h
            future = rho * (fit.features @ w) + (1 - rho) * steps_after
            return fit.features @ theta[fit.group(h)] + future

        return greedy_plan(backup, fit.horizon, start, self.offered)
