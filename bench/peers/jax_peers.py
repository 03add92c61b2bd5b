"""RE-LSVI and REPO in JAX: one compiled `lax.scan` over episodes. Importing this enables x64.

Action values are laid out [A, S, m]. The loops over steps and over actions are unrolled: that
compiles more slowly than inner scans and reductions, and runs faster.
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
    next_state_thresholds,
    optimal_value,
)
from bench.peers.jax_common import (
    COMPILER_OPTIONS,
    ROLLOUT_STREAM,
    draw_correlated,
    draw_normals,
    draw_softmax,
    draw_uniforms,
)


class Model(NamedTuple):
    features: jax.Array  # [A, S, d]
    psi: jax.Array  # [H, d, S]
    theta: jax.Array  # [H, d]
    thresholds: jax.Array  # [H, d, S - 1]
    optimal_value: jax.Array


class Estimates(NamedTuple):
    theta_hat: jax.Array  # [H, d]
    reward_factor: jax.Array  # R with RᵀR = Λ⁻¹
    step_inverses: jax.Array  # Λ_h⁻¹, [H, d, d]
    psi_hat: jax.Array  # [H, d, S]


class Epoch(NamedTuple):
    noise: jax.Array  # [H, d, m]
    policy_weights: jax.Array  # [H, d, m]; the logits are the features times these
    hedge_logits: jax.Array  # [m]
    log_growths: jax.Array  # of det Λ and of each det Λ_h, since the epoch began


def _draw_reward_noise(key, estimates, parameters):
    noise = draw_correlated(key, estimates.reward_factor, parameters["ensemble_size"])
    return parameters["beta_r"] * noise.reshape(*estimates.theta_hat.shape, -1)


def _roll_out(model, actions_by_state, transition_draws, reward_draws):
    """Return the states, the actions, their features and the total reward of one episode."""

    def move(state, step):
        actions, thresholds, draw = step
        action = actions[state]
        next_state = jnp.sum(model.features[action, state] @ thresholds <= draw)
        return next_state, (state, action)

    steps = actions_by_state, model.thresholds, transition_draws
    last_state, (states, actions) = lax.scan(move, jnp.int64(START_STATE), steps, unroll=True)
    visited = model.features[actions, states]
    total_reward = jnp.sum(reward_draws < jnp.vecdot(visited, model.theta))
    return jnp.append(states, last_state), actions, visited, total_reward


def _regret(model, policy_features):
    """Return the exact regret of the policy whose expected features are [H, S, d]."""

    def back_up(values, step):
        features, theta, psi = step
        return features @ (theta + psi @ values), None

    steps = policy_features, model.theta, model.psi
    values, _ = lax.scan(back_up, jnp.zeros(model.psi.shape[2]), steps, reverse=True, unroll=True)
    return model.optimal_value - values[START_STATE]


def _update(estimates, visited, next_states, total_reward):
    """Return new estimates, each u in Λ_h⁻¹ -= u uᵀ, and the growth of every determinant."""
    theta_hat, factor, step_inverses, psi_hat = estimates

    # Potter's square-root form of Sherman-Morrison.
    whitened = factor @ visited.ravel()
    direction = whitened @ factor
    growth = 1 + whitened @ whitened
    factor -= jnp.outer(whitened, direction / (growth + jnp.sqrt(growth)))
    error = total_reward - jnp.vdot(visited, theta_hat)
    theta_hat += direction.reshape(visited.shape) * (error / growth)

    directions = jnp.einsum("hij,hj->hi", step_inverses, visited)
    growths = 1 + jnp.vecdot(directions, visited)
    predicted = jnp.einsum("hd,hds->hs", visited, psi_hat)
    errors = jax.nn.one_hot(next_states, psi_hat.shape[2]) - predicted
    psi_hat += (directions / growths[:, None])[:, :, None] * errors[:, None, :]
    directions /= jnp.sqrt(growths)[:, None]
    step_inverses -= directions[:, :, None] * directions[:, None, :]

    estimates = Estimates(theta_hat, factor, step_inverses, psi_hat)
    return estimates, directions, jnp.append(growth, growths)


def _relsvi_episode(model, parameters, state, key):
    estimates, squared_widths = state
    horizon, _, n_states = model.psi.shape
    theta_hat, noise = estimates.theta_hat, _draw_reward_noise(key, estimates, parameters)
    bonuses = parameters["beta_p"] * jnp.sqrt(squared_widths)

    weights = list(theta_hat[:, :, None] + noise)
    for step in range(horizon - 1, 0, -1):
        q = model.features @ weights[step] + bonuses[step, :, :, None]
        # The clip is monotone, so it can follow the maximum and touch A times fewer numbers.
        clip = (horizon - step) * parameters["beta_clip"]
        weights[step - 1] += estimates.psi_hat[step - 1] @ reduce(jnp.maximum, q).clip(-clip, clip)
    start_q = model.features[:, START_STATE] @ weights[0] + bonuses[0, :, START_STATE, None]
    values = start_q.max(axis=0)
    member = values.argmax()

    # Recomputing one member's Q costs less than taking an argmax for every member.
    q = jnp.einsum("hd,asd->has", jnp.stack(weights)[:, :, member], model.features) + bonuses
    policy = q.argmax(axis=1)
    regret = _regret(model, model.features[policy, jnp.arange(n_states)])

    draws = draw_uniforms(key, ROLLOUT_STREAM, (2, horizon))
    states, actions, visited, total_reward = _roll_out(model, policy, *draws)
    estimates, directions, _ = _update(estimates, visited, states[1:], total_reward)
    squared_widths -= jnp.einsum("hd,asd->has", directions, model.features) ** 2

    episode = Episode(
        theta_hat, noise, values, member, policy, states, actions, total_reward, regret
    )
    return (estimates, squared_widths), episode


def _start_epoch(key, estimates, parameters):
    reward_key, transition_key = jax.random.split(key)
    noise = _draw_reward_noise(reward_key, estimates, parameters)
    step_factors = jnp.linalg.cholesky(estimates.step_inverses)
    noise += parameters["beta_p"] * (step_factors @ draw_normals(transition_key, noise.shape))
    horizon, _, n_members = noise.shape
    return Epoch(noise, jnp.zeros_like(noise), jnp.zeros(n_members), jnp.zeros(horizon + 1))


def _softmax_values(features, policy_weights, weights):
    """Return the mean of Q under each member's softmax policy."""
    logits, q = features @ policy_weights, features @ weights
    largest = reduce(jnp.maximum, logits)
    # Action by action, so that XLA fuses the exponentials with both sums and never stores them.
    odds = [jnp.exp(jnp.maximum(logit - largest, LOGIT_FLOOR)) for logit in logits]
    return sum(map(jnp.multiply, odds, q)) / sum(odds)


def _repo_episode(model, parameters, state, key):
    estimates, epoch = state
    horizon = len(model.theta)
    theta_hat, noise = estimates.theta_hat, epoch.noise
    member = draw_softmax(key, epoch.hedge_logits)

    weights = list(theta_hat[:, :, None] + noise)
    for step in range(horizon - 1, 0, -1):
        values = _softmax_values(model.features, epoch.policy_weights[step], weights[step])
        weights[step - 1] += estimates.psi_hat[step - 1] @ values
    values = _softmax_values(model.features[:, START_STATE], epoch.policy_weights[0], weights[0])

    logits = jnp.einsum("hd,asd->has", epoch.policy_weights[:, :, member], model.features)
    policy = jax.nn.softmax(logits, axis=1)
    regret = _regret(model, jnp.einsum("has,asd->hsd", policy, model.features))

    # One draw a step serves every state, since only one of them is visited.
    action_draws, *draws = draw_uniforms(key, ROLLOUT_STREAM, (3, horizon))
    drawn_actions = jnp.sum(policy[:, :-1].cumsum(axis=1) <= action_draws[:, None, None], axis=1)
    states, actions, visited, total_reward = _roll_out(model, drawn_actions, *draws)
    estimates, _, growths = _update(estimates, visited, states[1:], total_reward)

    continued = Epoch(
        noise,
        epoch.policy_weights + parameters["eta_policy"] * jnp.stack(weights),
        epoch.hedge_logits + parameters["eta_hedge"] * values,
        epoch.log_growths + jnp.log(growths),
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


@partial(jax.jit, static_argnums=(0, 1, 2, 3), compiler_options=COMPILER_OPTIONS)
def _run(play, parameter_items, episodes, keep_records, model, state, key, first_episode):
    def play_and_report(state, key):
        state, episode = play(model, dict(parameter_items), state, key)
        return state, episode if keep_records else episode.regret

    # Keyed on the episode's number, a run does not depend on how it is cut into calls.
    keys = jax.vmap(partial(jax.random.fold_in, key))(first_episode + jnp.arange(episodes))
    return lax.scan(play_and_report, state, keys)


class CompiledPeer:
    """Holds the state between compiled runs. A subclass sets `_play`, `model` and `state`."""

    def __init__(self, parameters, key):
        self.parameters = {name: parameters[name] for name in self.PARAMETER_NAMES}
        self.key, self.episodes_played = key, 0

    def advance(self, episodes):
        """Continue the run, and return the regret of each new episode."""
        return np.asarray(self._continue(episodes, keep_records=False))

    def play_episode(self):
        """Continue the run by one episode, and return its `Episode` record."""
        return Episode(*(np.asarray(field)[0] for field in self._continue(1, keep_records=True)))

    def _continue(self, episodes, keep_records):
        constants = self._play, tuple(self.parameters.items()), episodes, keep_records
        self.state, reports = jax.block_until_ready(
            _run(*constants, self.model, self.state, self.key, self.episodes_played)
        )
        self.episodes_played += episodes
        return reports


class _Peer(CompiledPeer):
    """Its state is the estimates, and what the algorithm adds to them."""

    def __init__(self, features, psi, theta, parameters, seed):
        features, psi, theta = (np.asarray(array, dtype=float) for array in (features, psi, theta))
        key, initial_key = jax.random.split(jax.random.key(seed))
        super().__init__(parameters, key)
        self.model = Model(
            features=jnp.asarray(features.transpose(1, 0, 2)),
            psi=jnp.asarray(psi),
            theta=jnp.asarray(theta),
            thresholds=jnp.asarray(next_state_thresholds(psi)),
            optimal_value=jnp.asarray(optimal_value(features, psi, theta)),
        )
        horizon, dimension = theta.shape
        estimates = jax.device_put(
            Estimates(
                theta_hat=np.zeros(theta.shape),
                reward_factor=np.eye(theta.size) / np.sqrt(parameters["ridge_r"]),
                step_inverses=np.tile(np.eye(dimension) / parameters["ridge_p"], (horizon, 1, 1)),
                psi_hat=np.zeros(psi.shape),
            )
        )
        self.state = estimates, self._initial_extras(initial_key, estimates)

    @property
    def reward_factor(self):
        return np.asarray(self.state[0].reward_factor).T

    @property
    def step_inverses(self):
        return np.asarray(self.state[0].step_inverses)


class RELSVI(_Peer):
    """Randomised-ensemble least-squares value iteration, with the loose clip."""

    PARAMETER_NAMES = "ensemble_size", "beta_r", "beta_p", "beta_clip"
    _play = staticmethod(_relsvi_episode)

    def _initial_extras(self, key, estimates):
        """Return the squared widths [H, A, S]."""
        features = self.model.features
        return jnp.einsum("asi,hij,asj->has", features, estimates.step_inverses, features)


class REPO(_Peer):
    """Randomised-ensemble policy optimisation, with no warm-up."""

    PARAMETER_NAMES = "ensemble_size", "beta_r", "beta_p", "eta_policy", "eta_hedge"
    _play = staticmethod(_repo_episode)

    def _initial_extras(self, key, estimates):
        return jax.jit(partial(_start_epoch, parameters=self.parameters))(key, estimates)
