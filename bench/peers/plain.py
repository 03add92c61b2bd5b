"""What the plain NumPy learners share, and those of them that work on features.

These are what a careful researcher would write: Python loops only over episodes and steps. They
keep their β's fixed, and take only the default form of each algorithm, with Bernoulli rewards and
one start state. Actions lead every layout, since NumPy reduces slowly over a short last axis.
"""

import math
from bisect import bisect_right
from collections import deque

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import expit

from bench.peers import numpy_peers
from bench.peers.common import START_STATE, next_state_thresholds, optimal_value
from bench.peers.numpy_common import potter_step

_NEWTON_STEPS, _NEWTON_TOLERANCE = 50, 1e-6
_LEAST_CURVATURE = 1e-12


def new_rng(seed):
    return np.random.Generator(np.random.SFC64(seed))


class Run:
    def advance(self, episodes):
        """Continue the run, and return the regret of each new episode."""
        return np.array([self.play_episode() for _ in range(episodes)])

    def play_episode(self):
        """Plan, roll out, evaluate exactly and update. Return the regret."""
        raise NotImplementedError


class Ridge:
    """Least squares by rank-one updates of R, with R Rᵀ = Λ⁻¹, so that a draw is one product."""

    def __init__(self, dim, ridge):
        self.estimate, self.root = np.zeros(dim), np.eye(dim) / math.sqrt(ridge)

    def noise(self, rng, scale):
        return self.root.dot(rng.normal(0.0, scale, len(self.root)))

    def add_visits(self, cells, total):
        """Add a row that counts `cells`, which may repeat."""
        direction, growth = potter_step(self.root, np.add.reduce(self.root.take(cells, 0)))
        self.estimate += direction * ((total - sum(self.estimate[cells].tolist())) / growth)


class Logistic(Ridge):
    """One Newton step for each row, and an exact fit whenever the rows have doubled.

    Here Λ is the Hessian.
    """

    def __init__(self, dim):
        super().__init__(dim, ridge=1.0)
        self.rows, self.labels = [], []

    def add(self, row, label):
        self.rows.append(row)
        self.labels.append(label)
        if len(self.rows).bit_count() == 1:
            self._refit()
            return
        chance = 0.5 + 0.5 * math.tanh(0.5 * row.dot(self.estimate))
        weight = math.sqrt(max(chance * (1 - chance), _LEAST_CURVATURE))
        direction, growth = potter_step(self.root, weight * row.dot(self.root))
        self.estimate += direction * ((label - chance) / (weight * growth))

    def _refit(self):
        rows, labels = np.array(self.rows, float), np.array(self.labels, float)
        identity = np.eye(len(self.estimate))

        def gradient(weights):
            return (expit(rows @ weights) - labels) @ rows + weights

        for _ in range(_NEWTON_STEPS):
            chances, slope = expit(rows @ self.estimate), gradient(self.estimate)
            weighted = rows * np.sqrt(chances * (1 - chances))[:, None]
            upper = cholesky(weighted.T @ weighted + identity, check_finite=False)
            step = cho_solve((upper, False), slope, check_finite=False)
            if step @ slope < _NEWTON_TOLERANCE:
                break
            while np.linalg.norm(gradient(self.estimate - step)) > np.linalg.norm(slope):
                step /= 2
            self.estimate -= step
        self.root = np.ascontiguousarray(solve_triangular(upper, identity, check_finite=False))


class Counts:
    """Visits and P̂ = counts / n, for `cells` pairs. Only the rows that were played are touched."""

    def __init__(self, cells, n_states):
        self.visits, self.counts = np.zeros(cells), np.zeros((cells, n_states))
        self.p_hat = np.zeros(self.counts.shape)

    def add(self, cells, next_states):
        """An episode that ended has no last next state. Return the visits of `cells`."""
        np.add.at(self.visits, cells, 1.0)
        np.add.at(self.counts, (cells[: len(next_states)], next_states), 1.0)
        visits = self.visits[cells]
        self.p_hat[cells] = self.counts.take(cells, 0) / visits[:, None]
        return visits


def back_up(q, transitions, n_states, lowest=None, highest=None):
    """Add P V to `q` [H, A * S] or [H, A * S, m], and return it with an axis for the actions.

    `transitions` has a matrix for each step. With limits, V is clipped to them for each step left.
    """
    horizon = len(q)
    by_action = q.reshape(horizon, -1, n_states, *q.shape[2:])
    for step in range(horizon - 2, -1, -1):
        values, steps_left = np.maximum.reduce(by_action[step + 1]), horizon - 1 - step
        if lowest is not None:
            np.maximum(values, lowest * steps_left, out=values)
        if highest is not None:
            np.minimum(values, highest * steps_left, out=values)
        q[step] += transitions[step].dot(values)
    return by_action


def add_outer_products(inverses, rows):
    """Update each Λ_h⁻¹ for its step's row, by subtracting u uᵀ. Return the u's."""
    directions = np.matvec(inverses, rows)
    directions /= np.sqrt(1 + np.vecdot(directions, rows))[:, None]
    inverses -= directions[:, :, None] * directions[:, None, :]
    return directions


class _LinearRun(Run):
    """A linear model's simulator, and the regression of each step's next states."""

    def __init__(self, features, psi, theta, parameters, seed):
        self.features, self.psi, self.theta = features, psi, theta
        self.parameters, self.rng = parameters, new_rng(seed)
        self.horizon, self.dim, self.n_states = psi.shape
        self.steps, self.all_states = np.arange(self.horizon), np.arange(self.n_states)
        self.rows = features.transpose(1, 0, 2).reshape(-1, self.dim)  # [A * S, d]
        self.columns = np.ascontiguousarray(self.rows.T)
        self.thresholds = next_state_thresholds(psi)
        self.optimal_value = optimal_value(features, psi, theta)

        ridge = parameters["ridge_p"]
        self.inverses = np.tile(np.eye(self.dim) / ridge, (self.horizon, 1, 1))
        self.squared_widths = np.tile(np.vecdot(self.rows, self.rows) / ridge, (self.horizon, 1))
        self.moments = np.zeros(psi.shape)  # ψ̂_h is Λ_h⁻¹ times this

    def _plan(self, q, trust=None, is_clipped=False):
        """Add φᵀψ̂V, times any `trust`, to `q` [H, A * S]. Return the greedy actions [H, S]."""
        psi_hat = self.inverses @ self.moments
        by_action = q.reshape(self.horizon, -1, self.n_states)
        for step in range(self.horizon - 2, -1, -1):
            values = np.maximum.reduce(by_action[step + 1])
            if is_clipped:
                np.minimum(np.maximum(values, 0.0, out=values), self.horizon - 1 - step, out=values)
            future = psi_hat[step].dot(values).dot(self.columns)
            q[step] += future if trust is None else trust[step] * future
        return by_action.argmax(axis=1)

    def _regret(self, policy):
        chosen = self.rows.take(policy * self.n_states + self.all_states, 0)
        weights = self.theta[-1]
        for step in range(self.horizon - 2, -1, -1):
            weights = self.theta[step] + self.psi[step].dot(chosen[step + 1].dot(weights))
        return self.optimal_value - chosen[0, START_STATE].dot(weights)

    def _roll_out(self, policy):
        """Play an episode and count its next states. Return its features [H, d]."""
        state, visited, next_states = START_STATE, [], []
        for step, draw in enumerate(self.rng.random(self.horizon).tolist()):
            visited.append(row := self.features[state, policy.item(step, state)])
            next_states.append(state := bisect_right(row.dot(self.thresholds[step]), draw))
        visited = np.array(visited)
        self.moments[self.steps, :, next_states] += visited
        return visited

    def _narrow_widths(self, visited):
        self.squared_widths -= np.square(add_outer_products(self.inverses, visited) @ self.columns)

    def _transition_noise(self, scale):
        normals = self.rng.normal(0.0, scale, self.theta.shape)
        return np.matvec(np.linalg.cholesky(self.inverses), normals)


class _PerStepRun(_LinearRun):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.reward_moments = np.zeros(self.theta.shape)

    def _add_rewards(self, visited):
        rewards = self.rng.random(self.horizon) < np.vecdot(visited, self.theta)
        self.reward_moments += visited * rewards[:, None]


class LSVIUCB(_PerStepRun):
    def play_episode(self):
        q = np.matvec(self.inverses, self.reward_moments) @ self.columns
        q += self.parameters["beta_p"] * np.sqrt(self.squared_widths)
        policy = self._plan(q, is_clipped=True)
        self._add_rewards(visited := self._roll_out(policy))
        self._narrow_widths(visited)
        return self._regret(policy)


class RLSVI(_PerStepRun):
    def play_episode(self):
        weights = np.matvec(self.inverses, self.reward_moments)
        weights += self._transition_noise(self.parameters["beta_r"])
        policy = self._plan(weights @ self.columns)
        self._add_rewards(visited := self._roll_out(policy))
        add_outer_products(self.inverses, visited)
        return self._regret(policy)


class PRLSVI(_LinearRun):
    """A round plays the new policy and the previous one, whose regret is already known."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.logistic = Logistic(self.theta.size)
        self.gram = Ridge(self.theta.size, self.parameters["ridge_r"])
        self.steps_after = self.steps[::-1, None].astype(float)
        self.previous = np.zeros((self.horizon, self.n_states), int)
        self.previous_regret = self._regret(self.previous)

    def play_episode(self):
        parameters = self.parameters
        theta = self.logistic.estimate + self.gram.noise(self.rng, parameters["beta_r"])
        trust = (2 - 2 / parameters["truncation"] * np.sqrt(self.squared_widths)).clip(0.0, 1.0)
        q = trust * (self._transition_noise(parameters["beta_p"]) @ self.columns - self.steps_after)
        q += theta.reshape(self.theta.shape) @ self.columns + self.steps_after
        policy = self._plan(q, trust)

        new, old = self._roll_out(policy), self._roll_out(self.previous)
        self._narrow_widths(new)
        self._narrow_widths(old)
        difference = (new - old).ravel()
        if difference.any():
            prefers_new = self.rng.logistic() < difference.dot(self.theta.ravel())
            self.logistic.add(difference, prefers_new)
            potter_step(self.gram.root, difference.dot(self.gram.root))
        regrets = self._regret(policy), self.previous_regret
        self.previous, self.previous_regret = policy, regrets[0]
        return sum(regrets) / 2


def greedy(features, psi, theta, parameters, seed):
    unexploring = {"ensemble_size": 1, "beta_r": 0.0, "beta_p": 0.0}
    return numpy_peers.RELSVI(features, psi, theta, parameters | unexploring, seed)


class DelayedRELSVI(numpy_peers.RELSVI):
    def __init__(self, *arguments, delay):
        super().__init__(*arguments)
        # An episode whose features are all 0 changes no estimate.
        states = np.zeros(self.horizon + 1, int)
        self.waiting = deque([(states, states[1:], np.zeros(self.theta.shape), 0)] * delay)

    def _roll_out(self, choose_action):
        self.waiting.append(super()._roll_out(choose_action))
        return self.waiting.popleft()
