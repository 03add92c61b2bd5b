"""RE-LSVI: value iteration on several noisy reward estimates, following the most hopeful one."""

from typing import NamedTuple

import numpy as np

from tests.reference.estimators import Estimators
from tests.reference.planning import greedy_plan, offered_mask


class EnsemblePlan(NamedTuple):
    values: np.ndarray  # every member's unclipped start value, [m]
    chosen: int
    q: np.ndarray  # unclipped [m, H, S, A]
    policy: np.ndarray  # the chosen member's, [H, S, A]


class RELSVI:
    def __init__(
        self,
        features,
        horizon,
        *,
        beta_p,
        ridge_r,
        ridge_p,
        beta_clip=None,
        clip="loose",
        tied=False,
        segments=1,
        ended_reward=0.0,
        offered=None,
        centres=False,
    ):
        self.estimators = Estimators(
            features, horizon, ridge_r=ridge_r, ridge_p=ridge_p, tied=tied, segments=segments
        )
        self.beta_p, self.beta_clip, self.clip, self.centres = beta_p, beta_clip, clip, centres
        self.ended_reward, self.offered = ended_reward, offered_mask(features, offered)

    def observe(self, states, actions, sums, count=1):
        self.estimators.observe(states, actions, sums, count)

    def noise_covariance(self, beta_r):
        return beta_r**2 * np.linalg.inv(self.estimators.reward_gram())

    def bonus(self, h):
        return self.beta_p * self.estimators.uncertainty(h)

    def plan(self, start, noise):
        """`noise` is [m, G, d]."""
        theta = self.estimators.reward_estimate()
        members = [self.plan_member(start, theta + zeta) for zeta in noise]
        values = np.array([member.value for member in members])
        chosen = int(values.argmax())
        q = np.array([member.q for member in members])
        return EnsemblePlan(values, chosen, q, members[chosen].policy)

    def plan_member(self, start, theta):
        fit = self.estimators

        def backup(h, next_values):
            mean = fit.mean_next_value(h, next_values) if self.centres else 0.0
            w = theta[fit.group(h)] + fit.transition_estimate(h, next_values - mean)
            return fit.features @ w + mean + self.bonus(h)

        return greedy_plan(
            backup,
            fit.horizon,
            start,
            self.offered,
            clip=self.clip,
            beta_clip=self.beta_clip,
            ended_reward=self.ended_reward,
        )
