"""The peers do the work they are timed on: each episode agrees with the slow references."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import kstest

from bench.peers import jax_common, jax_peers, jax_tables, numpy_common, numpy_peers, numpy_tables
from bench.peers.common import START_STATE
from bench.peers.rlberry_ucbvi import riverswim
from tests.reference import relsvi, repo
from tests.reference.dynamic_programming import optimal_values, policy_values

HORIZON = 3
EPISODES = 60
PARAMETERS = {
    "ensemble_size": 5,
    "beta_r": 0.7,
    "beta_p": 0.4,
    "beta_clip": 0.9,  # low enough to bind
    "ridge_r": 3.0,
    "ridge_p": 0.5,
    "eta_policy": 3.0,
    "eta_hedge": 2.0,
}

assert_close = partial(np.testing.assert_allclose, rtol=0, atol=1e-9)


class Model(NamedTuple):
    features: np.ndarray
    psi: np.ndarray
    theta: np.ndarray

    @property
    def transitions(self):
        return np.einsum("sad,hdt->hsat", self.features, self.psi)

    @property
    def rewards(self):
        return np.einsum("sad,hd->hsa", self.features, self.theta)

    def regret(self, policy):
        tables = self.transitions, self.rewards
        return (optimal_values(*tables) - policy_values(*tables, policy))[START_STATE]


def linear_model(n_states=7, n_actions=3, dimension=5):
    rng = np.random.default_rng(0)
    return Model(
        features=rng.dirichlet(np.full(dimension, 0.3), (n_states, n_actions)),
        psi=rng.dirichlet(np.full(n_states, 0.3), (HORIZON, dimension)),
        theta=rng.random((HORIZON, dimension)),
    )


def one_hot_model():
    rewards, transitions = riverswim()
    return Model(
        features=np.eye(rewards.size).reshape(*rewards.shape, -1),
        psi=np.tile(transitions.reshape(rewards.size, -1), (HORIZON, 1, 1)),
        theta=np.tile(rewards.ravel(), (HORIZON, 1)),
    )


def table_model(n_states=5, n_actions=3):
    """Its steps differ, and its features are in no particular order."""
    dimension = n_states * n_actions
    columns = np.random.default_rng(0).permutation(dimension).reshape(n_states, n_actions)
    model = linear_model(n_states, n_actions, dimension)
    return model._replace(features=np.eye(dimension)[columns])


CASES = {
    "numpy": (numpy_peers, linear_model()),
    "jax": (jax_peers, linear_model()),
    "numpy-tables": (numpy_tables, table_model()),
    "jax-tables": (jax_tables, table_model()),
}
RIVER_CASES = {f"{name}-river": (peers, one_hot_model()) for name, (peers, _) in CASES.items()}


def each_of(cases):
    return pytest.mark.parametrize(("peers", "model"), cases.values(), ids=list(cases))


each_case = each_of(CASES)
each_algorithm = pytest.mark.parametrize("algorithm", ["RELSVI", "REPO"])


@pytest.fixture(autouse=True, scope="module")
def quick_compilation():
    """These runs are so short that optimising their machine code would take most of the time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def relsvi_reference(model):
    names = "beta_p", "beta_clip", "ridge_r", "ridge_p"
    return relsvi.RELSVI(model.features, HORIZON, **{name: PARAMETERS[name] for name in names})


def repo_reference(model):
    return repo.REPO(
        model.features,
        HORIZON,
        eta_o=PARAMETERS["eta_policy"],
        eta_x=PARAMETERS["eta_hedge"],
        ridge_r=PARAMETERS["ridge_r"],
        ridge_p=PARAMETERS["ridge_p"],
    )


def members_first(noise):
    return noise.transpose(2, 0, 1)


def assert_same_inverses(peer, estimators):
    assert_close(peer.reward_factor @ peer.reward_factor.T, np.linalg.inv(estimators.reward_gram()))
    assert_close(peer.step_inverses, np.linalg.inv(estimators.transition_grams()))


def assert_centred(residuals):
    """Each column of these martingale differences has mean 0, within five standard errors."""
    residuals = np.array(residuals)
    assert np.all(np.abs(residuals.sum(axis=0)) <= 5 * np.linalg.norm(residuals, axis=0) + 1e-9)


@each_case
def test_relsvi_matches_the_reference(peers, model):
    peer, reference = peers.RELSVI(*model, PARAMETERS, seed=1), relsvi_reference(model)
    for _ in range(EPISODES):
        episode = peer.play_episode()
        plan = reference.plan(START_STATE, members_first(episode.noise))
        assert_close(episode.theta_hat, reference.estimators.reward_estimate())
        assert_close(episode.member_values, plan.values)
        assert episode.member == plan.chosen
        np.testing.assert_array_equal(episode.policy, plan.policy.argmax(axis=2))
        np.testing.assert_array_equal(
            episode.actions, episode.policy[range(HORIZON), episode.states[:-1]]
        )
        assert_close(episode.regret, model.regret(plan.policy))
        reference.observe(episode.states, episode.actions, [episode.total_reward])
        assert_same_inverses(peer, reference.estimators)


@each_of(CASES | RIVER_CASES)
def test_repo_matches_the_reference(peers, model):
    peer, reference = peers.REPO(*model, PARAMETERS, seed=1), repo_reference(model)
    previous_noise = None
    for _ in range(EPISODES):
        episode = peer.play_episode()
        plan = reference.plan(START_STATE, members_first(episode.noise), episode.member)
        assert plan.new_epoch != np.array_equal(episode.noise, previous_noise)
        assert_close(episode.theta_hat, reference.estimators.reward_estimate())
        assert_close(episode.member_values, plan.values)
        assert_close(episode.policy.transpose(0, 2, 1), plan.policy)
        assert_close(episode.regret, model.regret(plan.policy))
        reference.observe(episode.states, episode.actions, [episode.total_reward])
        assert_same_inverses(peer, reference.estimators)
        previous_noise = episode.noise
    assert 1 < reference.epochs < EPISODES


@each_case
@each_algorithm
def test_noise_has_the_full_covariance(peers, model, algorithm):
    n_members = 20_000
    parameters = PARAMETERS | {"ensemble_size": n_members, "ridge_r": 0.1}
    peer = getattr(peers, algorithm)(*model, parameters, seed=2)
    stale_noise = [peer.play_episode().noise for _ in range(5)][-1]
    noise = stale_noise
    while np.array_equal(noise, stale_noise):  # REPO draws only when an epoch starts
        covariance = parameters["beta_r"] ** 2 * peer.reward_factor @ peer.reward_factor.T
        if algorithm == "REPO":
            covariance += parameters["beta_p"] ** 2 * block_diag(*peer.step_inverses)
        noise = peer.play_episode().noise
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), noise.reshape(-1, n_members))
    assert_close(whitened @ whitened.T / n_members, np.eye(len(whitened)), atol=0.05)
    assert kstest(whitened.ravel(), "norm").pvalue > 1e-4


@each_case
def test_rollouts_follow_the_model_and_the_policy(peers, model):
    steps = np.arange(HORIZON)
    transitions, rewards = model.transitions, model.rewards
    n_states, n_actions, _ = model.features.shape
    peer = peers.REPO(*model, PARAMETERS, seed=3)
    episodes = [peer.play_episode() for _ in range(2000)]
    action_residuals, state_residuals, reward_residuals = [], [], []
    for episode in episodes:
        states, actions, next_states = episode.states[:-1], episode.actions, episode.states[1:]
        action_residuals.extend(np.eye(n_actions)[actions] - episode.policy[steps, :, states])
        state_residuals.extend(np.eye(n_states)[next_states] - transitions[steps, states, actions])
        reward_residuals.append(episode.total_reward - rewards[steps, states, actions].sum())
    for residuals in action_residuals, state_residuals, reward_residuals:
        assert_centred(residuals)


@each_case
@each_algorithm
def test_advance_continues_the_run_that_play_episode_shows(peers, model, algorithm):
    advanced, played = (getattr(peers, algorithm)(*model, PARAMETERS, seed=4) for _ in range(2))
    regrets = np.concatenate([advanced.advance(10), advanced.advance(10)])
    assert_close(regrets, [played.play_episode().regret for _ in range(20)])


@pytest.mark.parametrize("peers", [numpy_tables, jax_tables], ids=["numpy", "jax"])
def test_table_peers_refuse_other_features(peers):
    with pytest.raises(ValueError, match="one-hot"):
        peers.RELSVI(*linear_model(), PARAMETERS, seed=0)


@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_numpy_draws_normals_on_both_sides_of_the_switch(offset):
    rng, shape = np.random.default_rng(0), (numpy_common.BOX_MULLER_SIZE + offset, 1)
    normals = numpy_common.draw_normals(rng, shape, 3.0)
    assert normals.shape == shape
    assert kstest(normals.ravel() / 3, "norm").pvalue > 1e-4


def test_the_series_in_jax_are_exact():
    numbers, angles = np.geomspace(2.0**-53, 1, 999), np.linspace(-np.pi / 2, np.pi / 2, 999)
    assert_close(jax_common._log(numbers), np.log(numbers), rtol=1e-15, atol=0)
    assert_close(jax_common._sin(angles), np.sin(angles), atol=1e-15)


def test_rlberry_is_given_riverswim():
    rewards, transitions = riverswim()
    values = optimal_values(np.array([transitions] * 20), np.array([rewards] * 20))
    assert_close(values[START_STATE], 3.39726395915)
