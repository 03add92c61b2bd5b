"""RE-LSVI and REPO for tables in NumPy and BLAS: counts and indices in place of one-hot features.

On a small table a call costs more than its arithmetic. So the loops over steps walk through views
that are made once, write into buffers, and never broadcast.
"""

import math
from bisect import bisect_right

import numpy as np
from scipy.linalg.blas import dgemm, dtrmm
from scipy.linalg.lapack import dpotrf

from bench.peers.common import (
    LOG_DOUBLING,
    LOGIT_FLOOR,
    START_STATE,
    Episode,
    TableRecords,
    as_table,
)
from bench.peers.numpy_common import action_sampler, draw_normals, potter_step

PENDING_UPDATES = 16  # of rank one, which REPO applies to Λ⁻¹ in one product


class _Peer(TableRecords):
    """The simulator and the counts, which both algorithms use."""

    def __init__(self, features, psi, theta, parameters, seed):
        self.table, self.feature_pairs = table, _ = as_table(features, psi, theta)
        self.horizon, self.n_pairs, self.n_states = horizon, n_pairs, n_states = psi.shape
        self.n_members = parameters["ensemble_size"]
        self.beta_r, self.beta_p = parameters["beta_r"], parameters["beta_p"]
        self.rng = np.random.Generator(np.random.SFC64(seed))

        # A cell is a pair at a step, and has the index h * A * S + a * S + s.
        self.first_cells = range(0, horizon * n_pairs, n_pairs)
        self.thresholds = table.thresholds.reshape(horizon * n_pairs, -1).tolist()
        self.mean_rewards = table.rewards.ravel().tolist()

        self.theta_hat = np.zeros(horizon * n_pairs)
        self.ridged_visits = np.full(horizon * n_pairs, float(parameters["ridge_p"]))
        self.counts = np.zeros(psi.shape)
        self.count_of = memoryview(self.counts.ravel())  # indexes faster than an array
        self.p_hat = np.zeros(psi.shape)
        self.q = np.empty((horizon, n_pairs // n_states, n_states, self.n_members))
        self.q_rows = self.q.reshape(-1, self.n_members)

        # The reward is one more column, whose value is 1, so that a backup is a single product.
        self.outcomes = np.concatenate([table.transitions, table.rewards[..., None]], axis=2)
        self.policy_outcomes = np.empty((horizon, n_states, n_states + 1))
        self.policy_values = values = np.zeros((horizon + 1, n_states + 1))
        values[:, -1] = 1
        self.evaluations = [
            (self.policy_outcomes[step].dot, values[step + 1], values[step, :-1])
            for step in reversed(range(horizon))
        ]

    def advance(self, episodes):
        """Continue the run, and return the regret of each new episode."""
        return np.array([self._play()[-1] for _ in range(episodes)])

    def play_episode(self):
        """Continue the run by one episode, and return its `Episode` record."""
        theta_hat = self.theta_hat.reshape(self.horizon, -1).copy()
        noise, values, member, policy, cells, last_state, total_reward, regret = self._play()
        noise = noise.reshape(*theta_hat.shape, -1)
        actions, states = np.divmod(cells % self.n_pairs, self.n_states)
        states = np.append(states, last_state)
        return self._in_feature_order(
            Episode(theta_hat, noise, values, member, policy, states, actions, total_reward, regret)
        )

    def _play(self):
        """Play one episode, and return what `play_episode` makes its record from."""
        raise NotImplementedError

    def _regret(self):
        """Return the exact regret of the policy whose rows are in `policy_outcomes`."""
        for multiply, later_values, values in self.evaluations:
            multiply(later_values, values)
        return self.table.optimal_value - self.policy_values.item(0, START_STATE)

    def _roll_out(self, choose_action):
        """Play and count an episode; return its cells, its last state and its total reward."""
        n_states, thresholds, means = self.n_states, self.thresholds, self.mean_rewards
        state, cells, total_reward, count_of = START_STATE, [], 0, self.count_of
        draws = self.rng.random((self.horizon, 2)).tolist()
        for step, (transition_draw, reward_draw) in enumerate(draws):
            cell = step * self.n_pairs + choose_action(step, state) * n_states + state
            state = bisect_right(thresholds[cell], transition_draw)
            total_reward += reward_draw < means[cell]
            count_of[cell * n_states + state] += 1.0
            cells.append(cell)
        cells = np.array(cells)
        self.ridged_visits[cells] += 1.0
        np.divide(self.counts, self.ridged_visits.reshape(self.horizon, -1, 1), self.p_hat)
        return cells, state, total_reward

    def _update_theta(self, cells, total_reward, direction, growth):
        error = total_reward - sum(self.theta_hat[cells].tolist())
        self.theta_hat += direction * (error / growth)


class RELSVI(_Peer):
    """Randomised-ensemble least-squares value iteration, with the loose clip."""

    def __init__(self, features, psi, theta, parameters, seed):
        super().__init__(features, psi, theta, parameters, seed)
        # R with R Rᵀ = Λ⁻¹, in C order so that an episode's rows are contiguous.
        self.factor = np.eye(len(self.theta_hat)) / math.sqrt(parameters["ridge_r"])
        self.ones = np.ones(self.horizon)
        self.noise = np.empty_like(self.q_rows)
        self.state_cells = np.add.outer(self.first_cells, np.arange(self.n_states))
        self.outcome_rows = self.outcomes.reshape(-1, self.n_states + 1)

        self.values = np.empty(self.q.shape[2:])
        self.backups = []
        for step in range(self.horizon - 1, 0, -1):
            clip = np.full_like(self.values, (self.horizon - step) * parameters["beta_clip"])
            earlier_q = self.q[step - 1].reshape(self.n_pairs, -1)
            first, *others = self.q[step]
            self.backups.append((first, others, -clip, clip, self.p_hat[step - 1].T, earlier_q.T))

    def _uncertainties(self):
        return self.factor, self.ridged_visits.reshape(self.horizon, -1)

    def _play(self):
        noise = np.matmul(
            self.factor, draw_normals(self.rng, self.noise.shape, self.beta_r), self.noise
        )
        centres = self.theta_hat + self.beta_p / np.sqrt(self.ridged_visits)
        np.add(noise, centres[:, None], self.q_rows)
        self._plan()
        values = np.maximum.reduce(self.q[0, :, START_STATE])
        member = values.argmax()

        policy = self.q[..., member].argmax(axis=1)
        policy_cells = policy * self.n_states + self.state_cells
        self.outcome_rows.take(policy_cells, 0, self.policy_outcomes, "clip")  # "raise" buffers
        regret = self._regret()

        cells, last_state, total_reward = self._roll_out(policy.item)
        whitened = self.ones.dot(self.factor.take(cells, 0))
        self._update_theta(cells, total_reward, *potter_step(self.factor, whitened))
        return noise, values, member, policy, cells, last_state, total_reward, regret

    def _plan(self):
        """Add P̂V to every member's Q."""
        values, transposed, maximum, minimum = self.values, self.values.T, np.maximum, np.minimum
        for first, others, floor, ceiling, p_hat, earlier_q in self.backups:
            maximum(first, floor, out=values)
            for q in others:
                maximum(values, q, out=values)
            minimum(values, ceiling, out=values)
            dgemm(1.0, transposed, p_hat, 1.0, earlier_q, 0, 0, True)  # adds in place


class REPO(_Peer):
    """Randomised-ensemble policy optimisation, with no warm-up.

    Noise is drawn only when an epoch starts, so this keeps Λ⁻¹ itself and factors it then.
    """

    def __init__(self, features, psi, theta, parameters, seed):
        super().__init__(features, psi, theta, parameters, seed)
        self.eta_policy, self.eta_hedge = parameters["eta_policy"], parameters["eta_hedge"]
        n_cells = len(self.theta_hat)
        # Λ⁻¹ is `covariance` less u uᵀ for the first `n_pending` rows u of `pending`.
        self.covariance = np.eye(n_cells) / parameters["ridge_r"]
        self.pending, self.n_pending = np.empty((PENDING_UPDATES, n_cells)), 0
        self.ones = np.ones(self.horizon)

        self.policies = np.empty_like(self.q)
        self.by_state = np.empty_like(self.q[:, :1])
        self.outcomes_by_state = self.outcomes.reshape(*self.q.shape[:3], -1).swapaxes(1, 2).copy()
        self.terms = np.empty(self.q.shape[1:])
        self.backups = [
            (self.policies[step], self.q[step], self.p_hat[step - 1].T, earlier_q.T)
            for step in range(self.horizon - 1, 0, -1)
            for earlier_q in [self.q[step - 1].reshape(self.n_pairs, -1)]
        ]
        self._start_epoch()

    def _uncertainties(self):
        pending = self.pending[: self.n_pending]
        factor = np.linalg.cholesky(self.covariance - pending.T @ pending)
        return factor, self.ridged_visits.reshape(self.horizon, -1)

    def _apply_pending(self):
        pending, self.n_pending = self.pending[: self.n_pending].T, 0
        dgemm(-1.0, pending, pending, 1.0, self.covariance.T, trans_b=True, overwrite_c=True)

    def _start_epoch(self):
        # The two noises are independent, so one draw with the summed covariance serves for both.
        covariance = self.beta_r**2 * self.covariance
        covariance.ravel()[:: len(covariance) + 1] += self.beta_p**2 / self.ridged_visits
        root, _ = dpotrf(covariance.T, lower=True, clean=False, overwrite_a=True)
        normals = self.rng.standard_normal(self.q_rows.shape).T
        self.noise = dtrmm(1.0, root, normals, side=1, lower=True, trans_a=1, overwrite_b=True).T
        self.logits = np.zeros_like(self.q)
        self.hedge_logits = np.zeros(self.n_members)
        self.reward_log_growth = 0.0
        self.step_growths = np.ones(self.horizon)

    def _play(self):
        noise = self.noise
        # Adding Gumbel noise and taking the largest draws from a softmax.
        member = (self.hedge_logits + self.rng.gumbel(size=self.n_members)).argmax()
        np.add(noise, self.theta_hat[:, None], self.q_rows)
        self._take_softmax()
        values = self._evaluate_members()
        policy = self.policies[..., member].copy()
        np.vecmat(policy.mT, self.outcomes_by_state, self.policy_outcomes)
        regret = self._regret()

        cells, last_state, total_reward = self._roll_out(action_sampler(self.rng, policy))
        self.q *= self.eta_policy
        self.logits += self.q
        self.hedge_logits += self.eta_hedge * values
        self.reward_log_growth += math.log(self._update_rewards(cells, total_reward))
        visits = self.ridged_visits[cells]
        self.step_growths *= visits / (visits - 1)
        if max(self.reward_log_growth, math.log(max(self.step_growths.tolist()))) >= LOG_DOUBLING:
            if self.n_pending:
                self._apply_pending()
            self._start_epoch()
        return noise, values, member, policy, cells, last_state, total_reward, regret

    def _take_softmax(self):
        odds, by_state = self.policies, self.by_state
        np.subtract(self.logits, np.maximum.reduce(self.logits, 1, None, by_state, True), odds)
        np.exp(odds.clip(LOGIT_FLOOR, 0.0, odds), odds)
        odds /= np.add.reduce(odds, 1, None, by_state, True)

    def _evaluate_members(self):
        """Add P̂V to every member's Q, and return its value at the start state."""
        terms, multiply, add = self.terms, np.multiply, np.add
        values, *others = terms
        transposed = values.T
        for policies, q, p_hat, earlier_q in self.backups:
            multiply(policies, q, terms)
            for term in others:
                add(values, term, values)
            dgemm(1.0, transposed, p_hat, 1.0, earlier_q, 0, 0, True)  # adds in place
        return np.vecdot(self.policies[0, :, START_STATE].T, self.q[0, :, START_STATE].T)

    def _update_rewards(self, cells, total_reward):
        """Take a Sherman-Morrison step, and return the factor by which det Λ grew."""
        pending = self.pending[: self.n_pending]
        direction = self.ones.dot(self.covariance.take(cells, 0))
        direction -= pending.take(cells, 1).dot(self.ones).dot(pending)
        growth = 1 + sum(direction[cells].tolist())
        self._update_theta(cells, total_reward, direction, growth)
        np.divide(direction, math.sqrt(growth), self.pending[self.n_pending])
        self.n_pending += 1
        if self.n_pending == PENDING_UPDATES:
            self._apply_pending()
        return growth
