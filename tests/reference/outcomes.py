"""Rewards whose features depend on the next state, and the poster's learners on them.

A step's *arrival* is the next state, ENDED, or `ending(x)` if the episode ended in x. An axis of
arrivals has 2S + 2 entries, so that the negative ones index it from its end.
"""

import numpy as np

from tests.reference.estimators import ENDED, Estimators
from tests.reference.relsvi import RELSVI
from tests.reference.repo import REPO

NOWHERE = -2  # stands for the arrival of a pair that has not been tried


def ending(state):
    return -3 - state


def outcome_features(features, form):
    """phi(x, a, x'), [S, A, arrivals, D]. The pairs' columns come before the arrivals'."""
    n_states, n_actions, dimension = features.shape
    arrivals = 2 * n_states + 2
    shape = (n_states, n_actions, arrivals)
    if form == "outcome":
        return np.eye(np.prod(shape)).reshape(*shape, -1)
    of_pair = np.broadcast_to(features[:, :, None], (*shape, dimension))
    of_arrival = np.tile(np.eye(arrivals), (n_states, n_actions, 1, 1))
    of_arrival[:, :, NOWHERE] = 0
    parts = {"pair": [of_pair], "next-state": [of_arrival], "additive": [of_pair, of_arrival]}
    return np.concatenate(parts[form], axis=-1)


class OutcomeEstimators(Estimators):
    """The reward regression has D columns a group. The transitions keep the pairs' features."""

    def __init__(self, features, horizon, *, reward_features, **settings):
        super().__init__(features, horizon, **settings)
        self.outcome_features = outcome_features(self.features, reward_features)
        *outcomes, self.columns = self.outcome_features.shape
        self.reward_rows = np.empty((0, self.groups * self.columns))
        self.arrivals = np.zeros((self.groups, *outcomes))  # counts, [G, S, A, arrivals]

    def trajectory_features(self, states, actions, steps):
        blocks = np.zeros((self.groups, self.columns))
        for h, action in enumerate(actions):
            if h in steps:
                blocks[self.group(h)] += self.outcome_features[states[h], action, states[h + 1]]
        return blocks.ravel()

    def observe_transitions(self, states, actions, count=1):
        super().observe_transitions([max(state, ENDED) for state in states], actions, count)
        for h, action in enumerate(actions):
            self.arrivals[self.group(h), states[h], action, states[h + 1]] += count

    def column_estimate(self):
        """theta-hat, [G, D]."""
        theta = np.linalg.solve(self.reward_gram(), self.reward_rows.T @ self.reward_targets)
        return theta.reshape(self.groups, self.columns)

    def shares(self):
        """counts / n, [G, S, A, arrivals]."""
        counts = self.arrivals.copy()
        counts[..., NOWHERE] = counts.sum(axis=-1) == 0
        return counts / counts.sum(axis=-1, keepdims=True)

    def mean_rewards(self, theta):
        """From weights [..., G, D] to each pair's mean reward, [..., G, S * A]."""
        mean_features = np.einsum("gsan,sanc->gsac", self.shares(), self.outcome_features)
        return np.einsum("gsac,...gc->...gsa", mean_features, theta).reshape(*theta.shape[:-1], -1)

    def reward_estimate(self):
        """r-hat, which takes the place of theta-hat for a learner on one-hot features."""
        return self.mean_rewards(self.column_estimate())


def with_outcomes(fit, reward_features):
    settings = {name: getattr(fit, name) for name in ("ridge_r", "ridge_p", "tied", "segments")}
    return OutcomeEstimators(fit.features, fit.horizon, reward_features=reward_features, **settings)


class OutcomeRELSVI(RELSVI):
    def __init__(self, *arguments, reward_features, **settings):
        super().__init__(*arguments, **settings)
        self.estimators = with_outcomes(self.estimators, reward_features)

    def plan(self, start, noise):
        """`noise` is [m, G, D]."""
        return super().plan(start, self.estimators.mean_rewards(noise))


class OutcomeREPO(REPO):
    def __init__(self, *arguments, reward_features, **settings):
        super().__init__(*arguments, **settings)
        self.estimators = with_outcomes(self.estimators, reward_features)

    def plan(self, start, noise, member):
        """`noise` is the rewards' [m, G, D] and the transitions' [m, G, S * A].

        It is read at every plan, since the shares by which it is averaged move within an epoch.
        """
        of_rewards, of_transitions = noise
        self.noise = self.estimators.mean_rewards(of_rewards) + of_transitions
        return super().plan(start, self.noise, member)
