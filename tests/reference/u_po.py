"""Policy optimisation on U-functions, from the formulas of docs/other-learners.md."""

import collections

import numpy as np
from scipy.optimize import linprog
from scipy.special import softmax


class UPO:
    """`truth` is the start [S] and the transitions [H, S, A, S], whose rows may lack an end."""

    def __init__(self, offered, truth=None, eta_policy=1.0, beta_p=1.0, delta=0.05):
        self.offered, self.truth, self.factor = offered, truth, eta_policy
        self.scale, self.delta = beta_p, delta
        horizon, states, actions = offered.shape
        self.summed, self.observed = np.zeros(offered.shape), 0
        self.starts = np.zeros(states + 1)
        self.counts = np.zeros((horizon, states, actions, states + 1))
        self.divisors = collections.deque()

    def interval(self, counts):
        horizon, states, actions = self.offered.shape
        visits = counts.sum(axis=-1, keepdims=True)
        n, iota = (
            np.maximum(visits, 1),
            np.log(horizon * states**2 * actions * (1 + visits) / self.delta),
        )
        width = self.scale * (np.sqrt(2 * counts / n * iota / n) + 7 * iota / (3 * n))
        return np.clip(counts / n - width, 0, 1), np.where(
            visits, np.clip(counts / n + width, 0, 1), 1
        )

    def bounds(self):
        """The lower and upper bounds of the start, and of the transitions. The end is last."""
        if self.truth is None:
            return self.interval(self.starts), self.interval(self.counts)
        return [[np.append(p, 1 - p.sum(axis=-1, keepdims=True), axis=-1)] * 2 for p in self.truth]

    def plan(self):
        (horizon, states, actions), k = self.offered.shape, self.observed + 1
        eta = self.factor / (horizon * np.sqrt(states * actions * k) + horizon**2 * np.sqrt(k))
        self.gamma = 2 * horizon * eta
        self.policy = softmax(np.where(self.offered, -eta * self.summed, -np.inf), axis=2)
        starts, self.transitions = self.bounds()
        self.low, self.high = map(self.occupancy, starts, self.transitions)
        self.divisors.append(self.high + self.gamma)
        return self.policy

    def occupancy(self, start, transitions):
        occupancy, mass = np.zeros(self.policy.shape), start
        for h in range(len(occupancy)):
            occupancy[h] = np.minimum(mass[:-1, None], 1) * self.policy[h]
            mass = np.einsum("sa,sat->t", occupancy[h], transitions[h])
        return occupancy

    def largest_means(self, h, values):
        """max P·V within the bounds, for every pair at once, as one linear programme."""
        lower, upper = (bound[h].reshape(-1, len(values) + 1) for bound in self.transitions)
        worth = np.append(values, 0)
        if self.truth is None:
            sums, bounds = (
                np.kron(np.eye(len(lower)), np.ones(len(worth))),
                np.c_[lower.ravel(), upper.ravel()],
            )
            best = linprog(
                -np.tile(worth, len(lower)), A_eq=sums, b_eq=np.ones(len(lower)), bounds=bounds
            )
            lower = best.x.reshape(lower.shape)
        return (lower @ worth).reshape(self.offered.shape[1:])

    def observe(self, states, actions, loss):
        horizon, values = len(self.offered), np.zeros(self.offered.shape[1])
        shares = self.policy / (self.high + self.gamma)
        own = (3 * self.gamma * horizon * shares + horizon * shares * (self.high - self.low)).sum(
            axis=2
        )
        for h in reversed(range(horizon)):
            bonus = own[h, :, None] + (self.largest_means(h, values) if h < horizon - 1 else 0)
            self.summed[h] -= bonus
            values = (self.policy[h] * bonus).sum(axis=1)
        divisors = self.divisors.popleft()
        self.starts[states[0]] += 1
        for h, action in enumerate(actions):
            self.summed[h, states[h], action] += loss / divisors[h, states[h], action]
            self.counts[h, states[h], action, states[h + 1]] += 1
        self.observed += 1
