"""RE-LSVI and REPO for tables in JAX: counts and indices in place of one-hot features.

Importing this enables x64. A cell is a pair at a step, and has the index h * A * S + a * S + s.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bench.peers.common import (
    LOG_DOUBLING,
    LOGIT_FLOOR,
    START_STATE,
    Episode,
    TableRecords,
    as_table,
)
from bench.peers.jax_common import (
    ROLLOUT_STREAM,
    draw_correlated,
    draw_normals,
    draw_softmax,
    draw_uniforms,
    take,
)
from bench.peers.jax_peers import CompiledPeer, Epoch


class Estimates(NamedTuple):
    theta_hat: jax.Array  # [H, A * S]
    spread: jax.Array  # R with RᵀR = Λ⁻¹ for RE-LSVI, and Λ⁻¹ itself for REPO
    ridged_visits: jax.Array  # [H, A * S]
    counts: jax.Array  # [H, A * S, S]


def _roll_out(table, actions_by_state, transition_draws, reward_draws):
    """Return the states, the actions, the cells and the total reward of one episode."""
    horizon, n_pairs, n_states = table.transitions.shape
    first_cells = n_pairs * jnp.arange(horizon)
    # Every pair's move is drawn at once, which leaves the loop nothing but look-ups.
    moves = jnp.sum(table.thresholds <= transition_draws[:, None, None], axis=2).ravel()

    def move(state, step):
        action = take(actions_by_state.ravel(), step * n_states + state)
        return take(moves, step * n_pairs + action * n_states + state), (state, action)

    last_state, (states, actions) = lax.scan(move, jnp.int64(START_STATE), jnp.arange(horizon))
    cells = first_cells + actions * n_states + states
    total_reward = jnp.sum(reward_draws < take(table.rewards.ravel(), cells))
    return jnp.append(states, last_state), actions, cells, total_reward


def _regret(table, transitions, rewards):
    """Return the exact regret of the policy that has these [H, S, S] and [H, S]."""

    def back_up(values, step):
        transitions, rewards = step
        return rewards + (transitions * values).sum(axis=1), None

    values, _ = lax.scan(back_up, jnp.zeros(rewards.shape[1]), (transitions, rewards), reverse=True)
    return table.optimal_value - values[START_STATE]


def _update(estimates, spread, direction, growth, cells, next_states, total_reward):
    """Return new estimates, given the old Λ⁻¹x and the growth of det Λ."""
    theta_hat, _, visits, counts = estimates
    error = total_reward - take(theta_hat.ravel(), cells).sum()
    theta_hat += direction.reshape(theta_hat.shape) * (error / growth)
    is_visited = jnp.arange(visits.size).reshape(visits.shape) == cells[:, None]
    arrivals = jnp.arange(counts.shape[2]) == next_states[:, None, None]
    counts += is_visited[..., None] & arrivals
    return Estimates(theta_hat, spread, visits + is_visited, counts)


def _greedy_q(p_hat, rewards, beta_clip):
    """Return every member's unclipped Q [H, A, S, m]."""
    horizon, _, n_states = p_hat.shape
    shape = -1, n_states, rewards.shape[2]

    def back_up(done, q):
        step, clip = horizon - 1 - done, (done + 1) * beta_clip
        values = reduce(jnp.maximum, q[step].reshape(shape)).clip(-clip, clip)
        return q.at[step - 1].add((p_hat[step - 1][..., None] * values).sum(axis=1))

    return lax.fori_loop(0, horizon - 1, back_up, rewards).reshape(horizon, *shape)


def _policy_q(p_hat, rewards, policies):
    """Return every member's Q [H, A, S, m]. Unlike `_greedy_q`, this is faster unrolled."""
    q = list(rewards)
    for step in range(len(q) - 1, 0, -1):
        q[step - 1] += p_hat[step - 1] @ sum(policies[step] * q[step].reshape(policies.shape[1:]))
    return jnp.stack(q).reshape(policies.shape)


def _relsvi_episode(table, parameters, estimates, key):
    horizon, n_pairs, n_states = table.transitions.shape
    theta_hat, factor, visits, counts = estimates
    noise = draw_correlated(key, factor, parameters["ensemble_size"]).reshape(horizon, n_pairs, -1)
    noise *= parameters["beta_r"]

    centres = theta_hat + parameters["beta_p"] * lax.rsqrt(visits)
    q = _greedy_q(counts / visits[..., None], centres[..., None] + noise, parameters["beta_clip"])
    values = q[0, :, START_STATE].max(axis=0)
    member = values.argmax()
    policy = q[..., member].argmax(axis=1)
    rows = n_pairs * jnp.arange(horizon)[:, None] + policy * n_states + jnp.arange(n_states)
    transitions = take(table.transitions.reshape(-1, n_states), rows)
    regret = _regret(table, transitions, take(table.rewards.ravel(), rows))

    draws = draw_uniforms(key, ROLLOUT_STREAM, (2, horizon))
    states, actions, cells, total_reward = _roll_out(table, policy, *draws)

    # Potter's square-root form of Sherman-Morrison.
    whitened = take(factor, np.s_[:, cells]).sum(axis=1)
    direction, growth = whitened @ factor, 1 + whitened @ whitened
    factor -= jnp.outer(whitened, direction / (growth + jnp.sqrt(growth)))
    estimates = _update(estimates, factor, direction, growth, cells, states[1:], total_reward)
    episode = Episode(
        theta_hat, noise, values, member, policy, states, actions, total_reward, regret
    )
    return estimates, episode


def _start_epoch(key, estimates, parameters):
    visits, n_members = estimates.ridged_visits, parameters["ensemble_size"]
    # The two noises are independent, so one draw with the summed covariance serves for both.
    covariance = parameters["beta_r"] ** 2 * estimates.spread
    covariance += jnp.diag(parameters["beta_p"] ** 2 / visits.ravel())
    root = lax.linalg.cholesky(covariance, symmetrize_input=False)
    noise = (root @ draw_normals(key, (len(root), n_members))).reshape(*visits.shape, -1)
    return Epoch(noise, jnp.zeros_like(noise), jnp.zeros(n_members), jnp.zeros(len(visits) + 1))


def _repo_episode(table, parameters, state, key):
    estimates, epoch = state
    horizon, _, n_states = table.transitions.shape
    (theta_hat, covariance, visits, counts), noise = estimates, epoch.noise
    n_members = noise.shape[2]
    member = draw_softmax(key, epoch.hedge_logits)

    logits = epoch.policy_weights.reshape(horizon, -1, n_states, n_members)
    largest = reduce(jnp.maximum, logits.swapaxes(0, 1))
    odds = jnp.exp(jnp.maximum(logits - largest[:, None], LOGIT_FLOOR))
    policies = odds / sum(odds.swapaxes(0, 1))[:, None]
    q = _policy_q(counts / visits[..., None], theta_hat[..., None] + noise, policies)
    values = sum(policies[0, :, START_STATE] * q[0, :, START_STATE])

    policy = policies[..., member]
    transitions = policy[..., None] * table.transitions.reshape(*policy.shape, -1)
    rewards = policy * table.rewards.reshape(policy.shape)
    regret = _regret(table, sum(transitions.swapaxes(0, 1)), sum(rewards.swapaxes(0, 1)))

    # One draw a step serves every state, since only one of them is visited.
    action_draws, *draws = draw_uniforms(key, ROLLOUT_STREAM, (3, horizon))
    drawn_actions = jnp.sum(policy[:, :-1].cumsum(axis=1) <= action_draws[:, None, None], axis=1)
    states, actions, cells, total_reward = _roll_out(table, drawn_actions, *draws)

    direction = take(covariance, cells).sum(axis=0)
    growth = 1 + take(direction, cells).sum()
    scaled = direction * lax.rsqrt(growth)
    covariance -= jnp.outer(scaled, scaled)
    estimates = _update(estimates, covariance, direction, growth, cells, states[1:], total_reward)

    continued = Epoch(
        noise,
        epoch.policy_weights + parameters["eta_policy"] * q.reshape(noise.shape),
        epoch.hedge_logits + parameters["eta_hedge"] * values,
        epoch.log_growths + jnp.log(jnp.append(growth, 1 + 1 / take(visits.ravel(), cells))),
    )
    epoch = lax.cond(
        continued.log_growths.max() >= LOG_DOUBLING,
        lambda: _start_epoch(key, estimates, parameters),
        lambda: continued,
    )
    episode = Episode(
        theta_hat, noise, values, member, policy, states, actions, total_reward, regret
    )
    return (estimates, epoch), episode


class _Peer(TableRecords, CompiledPeer):
    def __init__(self, features, psi, theta, parameters, seed):
        key, initial_key = jax.random.split(jax.random.key(seed))
        super().__init__(parameters, key)
        table, self.feature_pairs = as_table(features, psi, theta)
        estimates = Estimates(
            theta_hat=np.zeros(theta.shape),
            spread=np.eye(theta.size) / parameters["ridge_r"],
            ridged_visits=np.full(theta.shape, float(parameters["ridge_p"])),
            counts=np.zeros(psi.shape),
        )
        self.model, self.state = jax.device_put((table, self._start(initial_key, estimates)))

    def play_episode(self):
        return self._in_feature_order(super().play_episode())


class RELSVI(_Peer):
    """Randomised-ensemble least-squares value iteration, with the loose clip."""

    PARAMETER_NAMES = "ensemble_size", "beta_r", "beta_p", "beta_clip"
    _play = staticmethod(_relsvi_episode)

    def _start(self, key, estimates):
        return estimates._replace(spread=np.sqrt(estimates.spread))

    def _uncertainties(self):
        return np.asarray(self.state.spread).T, np.asarray(self.state.ridged_visits)


class REPO(_Peer):
    """Randomised-ensemble policy optimisation, with no warm-up."""

    PARAMETER_NAMES = "ensemble_size", "beta_r", "beta_p", "eta_policy", "eta_hedge"
    _play = staticmethod(_repo_episode)

    def _start(self, key, estimates):
        return estimates, jax.jit(partial(_start_epoch, parameters=self.parameters))(key, estimates)

    def _uncertainties(self):
        estimates, _ = self.state
        return np.linalg.cholesky(estimates.spread), np.asarray(estimates.ridged_visits)
