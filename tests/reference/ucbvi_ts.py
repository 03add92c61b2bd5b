"""UCBVI-TS: Thompson sampling for the rewards and a count bonus for the transitions."""

import numpy as np

from tests.reference.estimators import Estimators, has_grown, log_det, one_hot_features
from tests.reference.planning import greedy_plan, offered_mask


class UCBVITS:
    def __init__(
        self,
        n_states,
        n_actions,
        horizon,
        *,
        beta_p,
        ridge_r,
        known_model=None,
        switch_factor=1.0,
        segments=1,
        ended_reward=0.0,
        offered=None,
    ):
        """`known_model` is [S, A, S]. A `switch_factor` of 1 refreshes after every episode."""
        features = one_hot_features(n_states, n_actions)
        self.estimators = Estimators(
            features, horizon, ridge_r=ridge_r, tied=True, segments=segments
        )
        self.beta_p, self.known_model, self.switch_factor = beta_p, known_model, switch_factor
        self.ended_reward, self.offered = ended_reward, offered_mask(features, offered)
        self.publish()

    def publish(self):
        self.gram = self.estimators.reward_gram()
        self.rewards = self.estimators.reward_estimate()[0]

    def observe(self, states, actions, sums):
        self.estimators.observe(states, actions, sums)
        return self.refresh()

    def refresh(self):
        """Returns whether the published G and r-hat were refreshed."""
        log_det_now = log_det(self.estimators.reward_gram())
        refresh = bool(has_grown(log_det_now, log_det(self.gram), self.switch_factor))
        if refresh:
            self.publish()
        return refresh

    def noise_covariance(self, beta_r):
        return beta_r**2 * np.linalg.inv(self.gram)

    def plan(self, start, noise):
        """`noise` is [S * A]."""
        fit = self.estimators
        rewards = fit.features @ (self.rewards + noise)
        transitions, bonus = self.transitions_and_bonus()

        def backup(_, next_values):
            return rewards + bonus + transitions @ next_values

        return greedy_plan(backup, fit.horizon, start, self.offered, ended_reward=self.ended_reward)

    def transitions_and_bonus(self):
        if self.known_model is not None:
            ending = 1 - self.known_model.sum(axis=2)
            return np.dstack([self.known_model, ending]), 0
        fit = self.estimators
        return fit.empirical_transitions(0), self.beta_p * fit.count_uncertainty(0)
