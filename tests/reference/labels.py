"""Learning from one binary label an episode, in tabular models that never end early.

A history is a tuple of (state, action) pairs. A history-dependent policy is a dict from
(history, state) to action probabilities [A]; a Markov policy is an array [H, S, A].
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tests.reference.estimators import Estimators, gram_matrix, norm, one_hot_features
from tests.reference.logistic import LogisticFit
from tests.reference.planning import greedy_plan, offered_mask


class TreePlan(NamedTuple):
    policy: dict  # (history, state) -> probabilities [A]
    q: dict  # (history, state) -> expected score of the whole trajectory, past included, [A]
    value: float


def plan_on_tree(transitions, score, start, offered=True):
    """Maximise the expected score(trajectory) over all histories, impossible ones included."""
    horizon, n_states, n_actions, _ = transitions.shape
    offered = np.broadcast_to(offered, (n_states, n_actions))
    q = {}

    def action_value(history, state, action):
        extended = (*history, (state, action))
        if len(extended) == horizon:
            return score(extended)
        next_values = [state_value(extended, following) for following in range(n_states)]
        return transitions[len(history), state, action] @ next_values

    def state_value(history, state):
        values = [action_value(history, state, action) for action in range(n_actions)]
        q[history, state] = np.where(offered[state], values, -np.inf)
        return q[history, state].max()

    value = state_value((), start)
    policy = {node: np.eye(n_actions)[values.argmax()] for node, values in q.items()}
    return TreePlan(policy, q, value)


class LabelModel(NamedTuple):
    transitions: np.ndarray  # [H, S, A, S]
    rewards: np.ndarray  # means, [H, S, A]
    scale: float
    offset: float

    def label_probability(self, trajectory):
        total = sum(self.rewards[h, state, action] for h, (state, action) in enumerate(trajectory))
        return expit(self.scale * (total - self.offset))

    def policy_value(self, policy, state, history=()):
        """Pr(y = 1) from `state` on. The policy is asked only about histories it can reach."""
        h = len(history)
        if h == len(self.rewards):
            return self.label_probability(history)
        choice = policy[history, state] if isinstance(policy, dict) else policy[h, state]
        outcomes = choice[:, None] * self.transitions[h, state]
        return sum(
            outcomes[action, following]
            * self.policy_value(policy, following, (*history, (state, action)))
            for action, following in np.argwhere(outcomes > 0).tolist()
        )

    def best_plan(self, start, offered=True):
        return plan_on_tree(self.transitions, self.label_probability, start, offered)


def brute_force_markov(model, start):
    """The largest Pr(y = 1) among all deterministic Markov policies."""
    horizon, n_states, n_actions = model.rewards.shape
    tables = product(np.eye(n_actions), repeat=horizon * n_states)
    return max(model.policy_value(np.reshape(t, model.rewards.shape), start) for t in tables)


def brute_force_history_dependent(model, start):
    """The largest Pr(y = 1) among all deterministic policies.

    Such a policy's earlier actions follow from the states, so it maps state paths to actions.
    """
    horizon, _, n_actions = model.rewards.shape
    paths = list(possible_paths(model, (start,)))
    complete = [path for path in paths if len(path) == horizon]

    def contribution(path, action_after):
        actions = [action_after[path[: h + 1]] for h in range(horizon)]
        moves = [model.transitions[h, path[h], actions[h], path[h + 1]] for h in range(horizon - 1)]
        return np.prod(moves) * model.label_probability(zip(path, actions, strict=True))

    choices = product(range(n_actions), repeat=len(paths))
    policies = (dict(zip(paths, actions, strict=True)) for actions in choices)
    return max(sum(contribution(path, policy) for path in complete) for policy in policies)


def possible_paths(model, path):
    """`path`, and each way of continuing it up to H states that some actions allow."""
    yield path
    if len(path) < len(model.rewards):
        for following in np.flatnonzero(model.transitions[len(path) - 1, path[-1]].any(axis=0)):
            yield from possible_paths(model, (*path, following))


def gamble_when_behind():
    """A model (S = 2, A = 2, H = 4, start 0) in which no Markov policy is optimal.

    A coin pays 0 or 1 at step 1, and then the state forgets it. At step 2, action 0 takes a sure
    1/2 and action 1 tosses a second such coin. It is best to gamble only after losing the first.
    """
    transitions, rewards = np.zeros((4, 2, 2, 2)), np.zeros((4, 2, 2))
    transitions[..., 0] = 1
    transitions[0] = transitions[2, :, 1] = 0.5
    rewards[1, 1] = rewards[3, 1] = 1
    rewards[2, :, 0] = 0.5
    return LabelModel(transitions, rewards, scale=4.0, offset=1.0)


class LabelLearner:
    def __init__(
        self, n_states, n_actions, horizon, *, beta_p, ridge_r=1.0, tied=False, offered=None
    ):
        features = one_hot_features(n_states, n_actions)
        self.estimators = Estimators(features, horizon, tied=tied)
        self.logistic = LogisticFit(self.estimators.groups * n_states * n_actions)
        self.beta_p, self.ridge_r, self.offered = beta_p, ridge_r, offered_mask(features, offered)

    def observe(self, states, actions, label):
        self.logistic.observe(self.estimators.trajectory_features(states, actions), label)
        self.estimators.observe_transitions(states, actions)

    def reward_gram(self):
        """Sigma, [G * d, G * d]."""
        return gram_matrix(self.logistic.rows, self.ridge_r)

    def reward_estimate(self):
        """w-hat, [G, d]."""
        return self.logistic.weights.reshape(self.estimators.groups, -1)


class LabelUCBVI(LabelLearner):
    def __init__(self, n_states, n_actions, horizon, *, beta_r, **options):
        super().__init__(n_states, n_actions, horizon, **options)
        self.beta_r = beta_r

    def plan(self, start):
        fit = self.estimators
        inverse_gram = np.linalg.inv(self.reward_gram())
        bonuses = [self.beta_p * fit.count_uncertainty(h) for h in range(fit.horizon)]

        def score(trajectory):
            phi = fit.trajectory_features(*zip(*trajectory, strict=True))
            hope = expit(self.logistic.weights @ phi) + self.beta_r * norm(phi, inverse_gram)
            return min(1, hope) + sum(bonuses[h][pair] for h, pair in enumerate(trajectory))

        transitions = np.array([self.transitions(h) for h in range(fit.horizon)])
        return plan_on_tree(transitions, score, start, self.offered)

    def transitions(self, h):
        """P-hat [S, A, S], uniform where untried: the score comes only at the end of a path."""
        fit = self.estimators
        tried = fit.visits(h)[..., None] > 0
        return np.where(tried, fit.empirical_transitions(h)[..., :-1], 1 / fit.n_states)


class LabelTS(LabelLearner):
    def noise_covariance(self, beta_r):
        return beta_r**2 * np.linalg.inv(self.reward_gram())

    def plan(self, start, noise):
        """`noise` is [G, d]."""
        fit = self.estimators
        weights = self.reward_estimate() + noise

        def backup(h, next_values):
            rewards = fit.features @ weights[fit.group(h)] + self.beta_p * fit.count_uncertainty(h)
            return rewards + fit.empirical_transitions(h) @ next_values

        return greedy_plan(backup, fit.horizon, start, self.offered)
