"""The example variants, each as one change to a reference."""

import numpy as np
from scipy.special import expit

from tests.reference.planning import with_ended
from tests.reference.relsvi import RELSVI
from tests.reference.repo import REPO


def block_noise_covariances(fit, marginal):
    """Of each group's noise, for beta = 1: [G, d, d]."""
    if not marginal:
        return np.linalg.inv(fit.transition_grams())
    whole = np.linalg.inv(fit.reward_gram()).reshape((fit.groups, fit.dimension) * 2)
    return np.array([whole[group, :, group] for group in range(fit.groups)])


class TwoTermRELSVI(RELSVI):
    def __init__(self, *arguments, gamma, **options):
        super().__init__(*arguments, **options)
        self.gamma = gamma

    def bonus(self, h):
        width = self.estimators.uncertainty(h)
        return (1 - h / self.estimators.horizon) * self.beta_p * width * (1 + self.gamma * width)


class GeometricREPO(REPO):
    def __init__(self, *arguments, share, shortest, **options):
        super().__init__(*arguments, **options)
        self.share, self.shortest, self.next_epoch = share, shortest, 0

    def epoch_is_due(self):
        return self.episodes >= self.next_epoch

    def start_epoch(self, noise):
        super().start_epoch(noise)
        earlier = self.episodes - self.warmup
        self.next_epoch = self.episodes + max(self.shortest, self.share * earlier)


class ContractedREPO(REPO):
    def __init__(self, *arguments, sharpness, threshold, **options):
        super().__init__(*arguments, **options)
        self.sharpness, self.threshold = sharpness, threshold

    def start_epoch(self, noise):
        super().start_epoch(noise)
        widths = np.array([self.estimators.uncertainty(h) for h in range(self.horizon)])
        self.rho = expit(self.sharpness * (1 - widths / self.threshold))

    def evaluate(self, policy, theta):
        fit, q = self.estimators, np.empty_like(policy)
        values = np.zeros(fit.n_states + 1)
        for h in reversed(range(self.horizon)):
            linear = fit.features @ theta[fit.group(h)] + self.expected_next(h, values)
            q[h] = self.rho[h] * linear + (1 - self.rho[h]) * (self.horizon - h)
            values = with_ended((policy[h] * q[h]).sum(axis=1), self.horizon - h, self.ended_reward)
        return q
