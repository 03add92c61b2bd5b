"""The adaptive regression of a large table, whose fits update one another."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

import abfsim
from abfsim_kernels import stepwise
from abfsim_kernels.estimators.adaptive import DAMPING
from abfsim_kernels.estimators.covariance import Covariance
from abfsim_kernels.estimators.sparse_update import SparseUpdate
from abfsim_kernels.simd.layout import pad_last_axis, padded
from abfsim_kernels.simd.matrices import matrices
from abfsim_kernels.state import SHORTCUTS, export_part, export_state, import_state
from tests import instances
from tests.lockstep import assert_close, dense_root, simulation_of
from tests.test_auto_reference import LEARNERS, check
from tests.test_kernels import update_with


@njit
def add_change(update, size, positions, change):
    update.add(0, size, positions, change)


@given(st.integers(1, 200), st.integers(0, 40), st.integers(1, 50), st.integers(0, 99))
def test_a_change_in_a_few_columns_gives_the_root_of_the_sum(size, count, rank, seed):
    rng, count = np.random.default_rng(seed), min(count, size)
    rows, covariance = rng.standard_normal((30, size)), Covariance([size], 0.5)
    update_with(covariance, pad_last_axis(rows), size)
    gram, update = (
        0.5 * np.eye(size) + rows.T @ rows,
        SparseUpdate(covariance, 40, matrices(40, size)),
    )
    for _ in range(2):  # the second meets the scratch that the first has left
        positions = np.sort(rng.choice(size, count, replace=False))
        new_rows, change = rng.standard_normal((rank, count)), matrices(count, count)
        change[:count, :count] = new_rows.T @ new_rows
        gram[np.ix_(positions, positions)] += change[:count, :count]
        add_change(update, padded(size), positions, change)
    assert_close(dense_root(covariance), np.linalg.inv(np.linalg.cholesky(gram).T))
    covariance.restored()


def has_updated(rewards):
    return rewards.sparse.new.any()


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((4, 128, 3), {}),
        ((4, 128, 3), {"reward_features": "additive", "hold": 0}),
        ((8, 16, 4), {"tied": False, "segments": 2}),
    ],
)
def test_it_follows_the_reference(sizes, settings, name):
    if name == "repo":  # so that an epoch outlasts an episode
        scale = 40 if settings.get("hold") == 0 else 7  # a determinant doubles sooner
        settings = settings | {"ridge_r": scale, "ridge_p": scale / 4}
    run, reference = check(name, instances.tabular(*sizes), 60, **settings)
    assert 1 < len(reference.estimators.ridges) < len(reference.waits) - 3
    assert has_updated(run.learner.rewards)


def test_a_table_with_one_pair_fewer_renews_its_ridge_at_every_fit():
    _, reference = check("re-lsvi", instances.tabular(7, 73, 3), 15)
    assert len(reference.estimators.ridges) == len(reference.waits)


def root_error(rewards):
    """The largest relative error of a variance in any direction."""
    kept, active = export_part(rewards), rewards.active[0]
    gram = np.zeros((active, active), np.longdouble)
    gram[np.triu_indices(active)] = kept["gram"][0]
    gram += np.triu(gram, 1).T + np.diag(kept["ridge"][0] + DAMPING * gram.diagonal())
    root = kept["root"][0].astype(np.longdouble)
    return np.linalg.norm((root.T @ gram @ root).astype(float) - np.eye(active), 2)


@pytest.mark.parametrize("noise", ["bernoulli", "none"])
@pytest.mark.parametrize("form", ["pair", "additive"])
@pytest.mark.parametrize(("episodes", "tolerance"), [(10**4, 1e-9), (10**12, 0.01)])
def test_rounding_does_not_build_up(episodes, tolerance, form, noise):
    """After 10¹² episodes, the sums themselves round by a few thousandths of the damping."""
    env = instances.tabular(4, 128, 3, noise=noise)
    simulation = simulation_of(env, abfsim.RELSVI(preset="auto", reward_features=form), episodes)
    simulation.advance()
    stepwise.refit(rewards := simulation.learner.rewards)
    assert has_updated(rewards)
    assert root_error(rewards) < tolerance


def test_a_huge_block_is_no_update():
    """Its rounding would outweigh the ridge in the directions that its rows do not span."""
    simulation = simulation_of(instances.tabular(4, 128, 3), "re-lsvi:preset=auto", 60)
    simulation.advance()
    stepwise.refit(rewards := simulation.learner.rewards)
    row = np.isin(np.arange(rewards.gram.shape[2]), [1, 5, rewards.active[0] - 1]) * 1.0
    rewards.gram[0] += 1e15 * np.triu(np.outer(row, row))[: rewards.gram.shape[1]]
    rewards.variance[0], rewards.sparse.new[:] = rewards.ridge[0] / rewards.precision, 0
    stepwise.refit(rewards)
    assert not has_updated(rewards)
    assert root_error(rewards) < 0.01


def test_a_state_without_its_shortcuts_is_fitted_from_nothing():
    played, fresh = (
        simulation_of(instances.tabular(16, 32), "re-lsvi:preset=auto", 300) for _ in "ab"
    )
    played.advance()
    state = export_state(rewards=played.learner.rewards)
    whole = {name: array for name, array in state.items() if not name.startswith(SHORTCUTS)}
    import_state(whole, 300, rewards=fresh.learner.rewards)
    for simulation in (played, fresh):
        stepwise.refit(simulation.learner.rewards)
    assert not has_updated(fresh.learner.rewards)
    for name, array in export_part(played.learner.rewards).items():
        assert_close(export_part(fresh.learner.rewards)[name], array)
