"""RE-LSVI and REPO in vectorised NumPy and BLAS.

Action values are laid out [A, S, m]: NumPy reduces quickly over a leading axis, and slowly over a
short last one. The loops over steps hold as few calls as possible, and write into buffers.
"""

import math
from bisect import bisect_right

import numpy as np

from bench.peers.common import (
    LOG_DOUBLING,
    LOGIT_FLOOR,
    START_STATE,
    Episode,
    next_state_thresholds,
    optimal_value,
)
from bench.peers.numpy_common import action_sampler, draw_normals, potter_step

# Batching steps saves calls only while the batch stays in the cache.
SOFTMAX_BATCH_ENTRIES = 32_768


class _Peer:
    """The simulator and the least-squares estimators, which both algorithms use."""

    def __init__(self, features, psi, theta, parameters, seed):
        self.features, self.psi, self.theta = features, psi, theta = [
            np.ascontiguousarray(array, dtype=float) for array in (features, psi, theta)
        ]
        self.n_states, self.n_actions, self.dimension = features.shape
        self.horizon = len(theta)
        self.n_members = parameters["ensemble_size"]
        self.beta_r, self.beta_p = parameters["beta_r"], parameters["beta_p"]
        self.rng = np.random.Generator(np.random.SFC64(seed))

        self.steps = np.arange(self.horizon)
        self.feature_rows = features.transpose(1, 0, 2).reshape(-1, self.dimension)  # [A * S, d]
        self.thresholds = next_state_thresholds(psi)
        self.optimal_value = optimal_value(features, psi, theta)

        self.theta_hat = np.zeros(theta.shape)
        # R with R Rᵀ = Λ⁻¹, in Fortran order so that BLAS updates it in place.
        self.reward_factor = np.eye(theta.size, order="F") / math.sqrt(parameters["ridge_r"])
        self.step_inverses = np.tile(
            np.eye(self.dimension) / parameters["ridge_p"], (self.horizon, 1, 1)
        )
        self.next_state_moments = np.zeros(psi.shape)  # ψ̂_h is Λ_h⁻¹ times this

    def advance(self, episodes):
        """Continue the run, and return the regret of each new episode."""
        return np.array([self.play_episode().regret for _ in range(episodes)])

    def play_episode(self):
        """Continue the run by one episode, and return its `Episode` record."""
        raise NotImplementedError

    def _draw_reward_noise(self):
        normals = draw_normals(self.rng, (self.theta.size, self.n_members), self.beta_r)
        noise = self.reward_factor @ normals
        return noise.reshape(self.horizon, self.dimension, self.n_members)

    def _roll_out(self, choose_action):
        """Return the states, the actions, their features and the total reward of one episode."""
        transition_draws, reward_draws = self.rng.random((2, self.horizon))
        state = START_STATE
        states, actions = [state], []
        for step, draw in enumerate(transition_draws.tolist()):
            action = choose_action(step, state)
            state = bisect_right(self.features[state, action].dot(self.thresholds[step]), draw)
            states.append(state)
            actions.append(action)
        states, actions = np.array(states), np.array(actions)
        visited = self.features[states[:-1], actions]
        total_reward = np.count_nonzero(reward_draws < np.vecdot(visited, self.theta))
        return states, actions, visited, total_reward

    def _regret(self, policy_features):
        """Return the exact regret of the policy whose expected features are [H, S, d]."""
        weights = self.theta[-1]
        for step in range(self.horizon - 2, -1, -1):
            weights = self.psi[step].dot(policy_features[step + 1].dot(weights))
            weights += self.theta[step]
        return self.optimal_value - policy_features[0, START_STATE].dot(weights)

    def _update_rewards(self, visited, total_reward):
        """Update R and θ̂, and return the factor by which det Λ grew."""
        stacked = visited.ravel()
        direction, growth = potter_step(self.reward_factor, stacked.dot(self.reward_factor))
        error = total_reward - stacked.dot(self.theta_hat.ravel())
        self.theta_hat = self.theta_hat + direction.reshape(visited.shape) * (error / growth)
        return growth

    def _update_transitions(self, visited, next_states):
        """Subtract u uᵀ from each Λ_h⁻¹; return the u's and the growth of each det Λ_h."""
        directions = np.matvec(self.step_inverses, visited)
        growths = 1 + np.vecdot(directions, visited)
        directions /= np.sqrt(growths)[:, None]
        self.step_inverses -= directions[:, :, None] * directions[:, None, :]
        self.next_state_moments[self.steps, :, next_states] += visited
        return directions, growths


class RELSVI(_Peer):
    """Randomised-ensemble least-squares value iteration, with the loose clip."""

    def __init__(self, features, psi, theta, parameters, seed):
        super().__init__(features, psi, theta, parameters, seed)
        self.clips = ((self.horizon - self.steps) * float(parameters["beta_clip"])).tolist()
        self.all_states = np.arange(self.n_states)
        self.feature_columns = np.ascontiguousarray(self.feature_rows.T)
        squared_norms = np.vecdot(self.feature_rows, self.feature_rows)
        self.squared_widths = np.tile(squared_norms / parameters["ridge_p"], (self.horizon, 1))

        # The width is one more feature, of weight β_p, so that the product adds the bonus for free.
        self.columns_with_width = np.vstack([self.feature_columns, squared_norms])
        self.weights_with_beta = np.full(
            (self.horizon, self.dimension + 1, self.n_members), float(self.beta_p)
        )
        self.q = np.empty((self.n_actions, self.n_states, self.n_members))

    def play_episode(self):
        theta_hat, noise = self.theta_hat, self._draw_reward_noise()
        widths = np.sqrt(self.squared_widths)
        weights, values = self._plan(theta_hat[:, :, None] + noise, widths)
        member = values.argmax()

        # Recomputing one member's Q costs less than taking an argmax for every member.
        q = weights[:, :, member] @ self.feature_columns
        widths *= self.beta_p
        q += widths
        policy = q.reshape(self.horizon, self.n_actions, self.n_states).argmax(axis=1)
        policy_features = self.feature_rows.take(policy * self.n_states + self.all_states, axis=0)
        regret = self._regret(policy_features)

        states, actions, visited, total_reward = self._roll_out(policy.item)
        self._update_rewards(visited, total_reward)
        directions, _ = self._update_transitions(visited, states[1:])
        np.matmul(directions, self.feature_columns, out=q)
        self.squared_widths -= np.square(q, out=q)
        return Episode(
            theta_hat, noise, values, member, policy, states, actions, total_reward, regret
        )

    def _plan(self, reward_weights, widths):
        """Return every member's weights [H, d, m] and its unclipped value at the start state."""
        psi_hat = self.step_inverses @ self.next_state_moments
        weights = self.weights_with_beta[:, :-1]
        weights[:] = reward_weights
        rows = self.columns_with_width.T
        q_rows = self.q.reshape(-1, self.n_members)
        for step in range(self.horizon - 1, 0, -1):
            self.columns_with_width[-1] = widths[step]
            np.matmul(rows, self.weights_with_beta[step], out=q_rows)
            # The clip is monotone, so it can follow the maximum and touch A times fewer numbers.
            values = np.maximum.reduce(self.q)
            values.clip(-self.clips[step], self.clips[step], out=values)
            earlier_weights = weights[step - 1]
            earlier_weights += psi_hat[step - 1].dot(values)
        self.columns_with_width[-1] = widths[0]
        start_q = rows[START_STATE :: self.n_states] @ self.weights_with_beta[0]
        return weights, np.maximum.reduce(start_q)


class REPO(_Peer):
    """Randomised-ensemble policy optimisation, with no warm-up."""

    def __init__(self, features, psi, theta, parameters, seed):
        super().__init__(features, psi, theta, parameters, seed)
        self.eta_policy, self.eta_hedge = parameters["eta_policy"], parameters["eta_hedge"]
        self.q = np.empty((self.n_actions, self.n_states, self.n_members))
        self.batch_steps = min(self.horizon, max(1, SOFTMAX_BATCH_ENTRIES // self.q.size))
        self.softmax_buffer = np.empty((self.batch_steps, *self.q.shape))
        self._start_epoch()

    def _start_epoch(self):
        noise = self._draw_reward_noise()
        step_factors = np.linalg.cholesky(self.step_inverses)
        self.noise = noise + step_factors @ draw_normals(self.rng, noise.shape, self.beta_p)
        self.policy_weights = np.zeros(noise.shape)  # the logits are the features times these
        self.hedge_logits = np.zeros(self.n_members)
        self.reward_log_growth = 0.0
        self.step_log_growths = np.zeros(self.horizon)

    def play_episode(self):
        theta_hat, noise = self.theta_hat, self.noise
        # Adding Gumbel noise and taking the largest draws from a softmax.
        member = (self.hedge_logits + self.rng.gumbel(size=self.n_members)).argmax()
        weights = theta_hat[:, :, None] + noise
        values, policy = self._evaluate_members(weights, member)
        policy_features = policy.transpose(2, 0, 1).copy() @ self.features  # [S, H, d]
        regret = self._regret(policy_features.transpose(1, 0, 2))

        states, actions, visited, total_reward = self._roll_out(action_sampler(self.rng, policy))
        self.policy_weights += self.eta_policy * weights
        self.hedge_logits += self.eta_hedge * values
        self.reward_log_growth += math.log(self._update_rewards(visited, total_reward))
        _, step_growths = self._update_transitions(visited, states[1:])
        self.step_log_growths += np.log(step_growths)
        if max(self.reward_log_growth, self.step_log_growths.max()) >= LOG_DOUBLING:
            self._start_epoch()
        return Episode(
            theta_hat, noise, values, member, policy, states, actions, total_reward, regret
        )

    def _evaluate_members(self, weights, member):
        """Add ψ̂V to `weights`; return every member's start value and the policy of `member`."""
        psi_hat = self.step_inverses @ self.next_state_moments
        policy = np.empty((self.horizon, self.n_actions, self.n_states))
        q_rows = self.q.reshape(-1, self.n_members)
        for stop in range(self.horizon, 0, -self.batch_steps):
            first = max(stop - self.batch_steps, 0)
            odds, totals = self._softmax_terms(self.policy_weights[first:stop])
            np.divide(odds[..., member], totals[:, None, :, member], out=policy[first:stop])
            for step in range(stop - 1, first - 1, -1):
                np.matmul(self.feature_rows, weights[step], out=q_rows)
                values = np.einsum("asm,asm->sm", odds[step - first], self.q)
                values /= totals[step - first]
                if step:
                    earlier_weights = weights[step - 1]
                    earlier_weights += psi_hat[step - 1].dot(values)
        return values[START_STATE], policy

    def _softmax_terms(self, policy_weights):
        """Return unnormalised policies [steps, A, S, m] and their sums over the actions."""
        logits = self.softmax_buffer[: len(policy_weights)]
        logit_rows = logits.reshape(len(logits), -1, self.n_members)
        np.matmul(self.feature_rows, policy_weights, out=logit_rows)
        logits -= np.maximum.reduce(logits, axis=1, keepdims=True)
        odds = np.exp(logits.clip(LOGIT_FLOOR, 0.0, out=logits), out=logits)
        return odds, np.add.reduce(odds, axis=1)
