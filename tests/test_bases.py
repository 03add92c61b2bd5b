"""A learner is shown the same features, up to a rotation, whatever basis its user chose."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abfsim
from abfsim.models.bases import whitened
from tests import instances
from tests.lockstep import assert_close


def white(features, offered=None):
    offered = np.ones((1, *features.shape[:2]), bool) if offered is None else offered
    return whitened(features, offered)


def gram(features):
    rows = features.reshape(-1, features.shape[2])
    return rows @ rows.T


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(0, 2))
def test_any_basis_gives_the_same_inner_products(seed, dim, redundant):
    rng = np.random.default_rng(seed)
    simplex = rng.dirichlet(np.ones(dim), (7, 3))
    features = simplex @ instances.random_basis(rng, dim, redundant)
    basis = white(features)
    np.testing.assert_allclose(gram(basis.features), gram(white(simplex).features), atol=1e-4)
    np.testing.assert_allclose(features @ basis.matrix, basis.features, atol=1e-4)
    restored = basis.features @ basis.inverse
    np.testing.assert_allclose(restored, features, atol=1e-6 * np.abs(features).max())


@given(st.integers(0, 2**32), st.integers(1, 8))
def test_a_bounded_function_has_a_short_weight(seed, dim):
    rng = np.random.default_rng(seed)
    rows = white(rng.standard_cauchy((20, 2, dim))).features.reshape(-1, dim)
    assert np.linalg.norm(rows, axis=1).max() == pytest.approx(1)
    weights = rng.standard_normal((dim, 50))
    bounds = np.abs(rows @ weights).max(axis=0)
    assert (np.linalg.norm(weights, axis=0) <= 2**0.25 * np.sqrt(dim) * bounds + 1e-9).all()


def test_one_hot_features_stay_as_they_are():
    assert_close(white(features := abfsim.one_hot_features(3, 2)).features, features)


def test_a_pair_that_is_not_on_offer_counts_for_nothing():
    features, offered = instances.linear().features.copy(), np.ones((1, 11, 3), bool)
    offered[0, 0, 0], expected = False, None
    for size in (1, 1000):
        features[0, 0] = size
        found = gram(white(features, offered).features)[1:, 1:]
        assert_close(found, found if expected is None else expected)
        expected = found


@pytest.mark.parametrize("name", ["re-lsvi", "repo", "re-lsvi:hold=0.25", "repo:preset=auto"])
@pytest.mark.parametrize("is_given", [False, True])
def test_a_badly_chosen_basis_costs_no_regret(name, is_given):
    env = instances.linear(states=6, dim=3, horizon=3)
    basis = instances.random_basis(np.random.default_rng(1), 3, redundant=1)
    plain = abfsim.run(env, name, 3000, 60).regret[:, -1]
    model, features = (
        (env, env.features @ basis) if is_given else (instances.in_basis(env, basis), None)
    )
    other = abfsim.run(model, name, 3000, 60, features=features).regret[:, -1]
    assert abs(other.mean() - plain.mean()) < 4 * plain.std() * np.sqrt(2 / 60)


def test_estimates_are_in_the_users_basis():
    env = instances.stationary_linear()
    basis = np.random.default_rng(0).standard_normal((4, 4)) * [1e3, 1, 1e-3, 1]
    log, rewards = abfsim.simulate_log(env, episodes=300), []
    for features in (env.features, env.features @ basis):
        (agent := abfsim.RELSVI().agent(features, env.horizon)).observe_log(log)
        estimates = agent.reward_estimate, abfsim.fit_offline(log, features).reward_estimate
        rewards.append(np.array(estimates) @ features.reshape(-1, 4).T)
    np.testing.assert_allclose(*rewards, atol=1e-8)
