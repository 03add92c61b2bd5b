"""The numerical parts on their own, and what keeps them fast without a clock."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit, typeof, types
from scipy import stats

import abfsim
from abfsim.models.mdp import model_of
from abfsim.offline.log import steps_of
from abfsim_kernels.arrays import integers, zeros
from abfsim_kernels.estimators.covariance import Covariance
from abfsim_kernels.exchange.policies import as_stochastic, draw_action
from abfsim_kernels.jit import units
from abfsim_kernels.jit.compiling import entry_point
from abfsim_kernels.jit.kernels import compiled
from abfsim_kernels.planning.betas import Betas, Rule
from abfsim_kernels.planning.sweep import Sweep
from abfsim_kernels.simd import elementary, streams
from abfsim_kernels.simd.layout import pad_last_axis, padded
from abfsim_kernels.simd.matrices import add_outer_products, factorise, matrices, solve
from abfsim_kernels.simd.memory import load, store
from abfsim_kernels.simd.tiles import WIDE_TILE
from abfsim_kernels.variants.adapters import BonusAdapter
from tests import instances
from tests.lockstep import dense_root, simulation_of


@njit
def elementary_functions(x, out):
    for first in range(0, len(x), 8):
        block = load(x, (first,))
        sine, cosine = elementary.sine_and_cosine((block - 0.5) * (np.pi / 2))
        store(out, (0, first), elementary.softmax_weight(block * -39.0))
        store(out, (1, first), elementary.log(block * block * block))
        store(out, (2, first), sine)
        store(out, (3, first), cosine)
        store(out, (4, first), elementary.softmax_weight(-40.0 / block))


def test_elementary_functions_are_right_to_rounding():
    x = np.append(np.random.default_rng(0).random(8 * 5000 - 2), [1.0, 1e-100])
    out = np.zeros((5, len(x)))
    elementary_functions(x, out)
    angle = (x - 0.5) * (np.pi / 2)
    np.testing.assert_allclose(out[0], np.exp(x * -39), rtol=1e-14)
    np.testing.assert_allclose(
        out[1:4], [np.log(x * x * x), np.sin(angle), np.cos(angle)], rtol=1e-15
    )
    assert not out[4].any()


@njit
def uniforms(stream, count):
    return [streams.uniform(stream) for _ in range(count)]


def test_the_generator_is_numpys_sfc64():
    reference = np.random.SFC64(7)
    stream = reference.state["state"]["state"].copy()
    assert uniforms(stream, 1000) == np.random.Generator(reference).random(1000).tolist()


@njit
def fill_normals(tile, state, out):
    streams.fill_normals(tile, state, 28, len(out), out)


def test_normals_have_the_right_body_tails_and_independence():
    out = zeros(400_000, 28)
    fill_normals(WIDE_TILE, streams.new_streams(np.random.SeedSequence(0), 28).copy(), out)
    edges = np.array([-np.inf, -4.5, -4, *np.linspace(-3.5, 3.5, 57), 4, 4.5, np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * out.size
    assert stats.chisquare(np.histogram(out, edges)[0], expected).pvalue > 1e-3
    # Rows come in pairs from one radius and angle, so compare within pairs and across members.
    pairs = out.reshape(-1, 56)
    for power in (1, 2):
        correlations = np.corrcoef((pairs**power).T) - np.eye(56)
        assert np.abs(correlations).max() < 5 / np.sqrt(len(pairs))


@njit
def gammas(stream, shape, count):
    return [streams.gamma(stream, shape) for _ in range(count)]


@pytest.mark.parametrize("shape", [0.05, 1.0, 7.5])
def test_gamma_draws(shape):
    draws = gammas(streams.new_stream(np.random.SeedSequence(1)), shape, 50_000)
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 1e-3


@njit
def update_with(covariance, rows, size):
    for index in range(len(rows)):
        covariance.add_row(0, rows[index], size)


@given(st.integers(1, 30), st.integers(0, 60), st.floats(1e-3, 10), st.integers(0, 99))
def test_the_root_and_determinant_follow_the_gram_matrix(size, count, ridge, seed):
    rows = np.random.default_rng(seed).standard_normal((count, size))
    covariance, gram = Covariance([size], ridge), ridge * np.eye(size) + rows.T @ rows
    update_with(covariance, pad_last_axis(rows), size)
    root = dense_root(covariance)
    np.testing.assert_allclose(root @ root.T @ gram, np.eye(size), atol=1e-9)
    assert not np.tril(root, -1).any()
    assert covariance.log_det[0] == pytest.approx(np.linalg.slogdet(gram / ridge)[1], abs=1e-9)


def test_nearly_collinear_rows_stay_positive_definite_over_a_million_updates():
    rng = np.random.default_rng(0)
    rows = np.full(6, 6**-0.5) + 1e-7 * rng.standard_normal((10**6, 6))
    covariance = Covariance([6], 1e-6)
    update_with(covariance, pad_last_axis(rows), 6)
    root = dense_root(covariance)
    assert (root.diagonal() > 0).all()
    exact = np.linalg.svd(np.vstack([rows, 1e-3 * np.eye(6)]), compute_uv=False)
    np.testing.assert_allclose(np.linalg.svd(root, compute_uv=False), 1 / exact[::-1], rtol=1e-6)


def test_maintained_uncertainties_stay_exact_under_a_tiny_ridge():
    env = instances.linear()
    simulation = simulation_of(env, abfsim.RELSVI(ridge_p=1e-9), 20_000)
    simulation.advance()
    dynamics = simulation.learner.dynamics
    fresh = ((env.features @ dense_root(dynamics.covariance, 2)) ** 2).sum(axis=2)
    np.testing.assert_allclose(dynamics.store.variances()[2], fresh, rtol=1e-9)


@njit
def factorise_and_solve(matrix, size, lower):
    factorise(matrix, size, 1.0)
    solve(matrix, size, lower)


@pytest.mark.parametrize("size", [5, 128, 136, 256, 300, 400])
@pytest.mark.parametrize("rank", [3, 500])
def test_factorising_and_solving_within_and_beyond_one_panel(size, rank):
    rng, used = np.random.default_rng(size), np.s_[:size, :size]
    rows, given = rng.standard_normal((rank, size)), np.tril(rng.standard_normal((size, size)))
    matrix, lower = matrices(size, size), matrices(size, size)
    matrix[used], lower[used] = np.triu(rows.T @ rows), given
    factorise_and_solve(matrix, padded(size), lower)
    factor = np.linalg.cholesky(np.eye(size) + rows.T @ rows)
    np.testing.assert_allclose(np.triu(matrix[used]), factor.T, atol=1e-10)
    np.testing.assert_allclose(lower[used], np.linalg.solve(factor, given), atol=1e-10)
    assert not np.triu(lower, 1).any()


@njit
def add_sparse_squares(gram, rows, nonzeros):
    add_outer_products(gram, rows, len(rows), len(nonzeros), nonzeros)


@pytest.mark.parametrize("size", [8, 24, 136])
def test_sparse_squares_fill_the_upper_blocks_of_the_gram_matrix(size):
    rng = np.random.default_rng(size)
    shares = np.linspace(0, 1, 30)[:, None] ** 3  # from an empty row to a full one
    rows = rng.uniform(0.1, 9, (30, size)) * (rng.random((30, size)) < shares)
    gram, blocks = matrices(size, size), np.arange(size) // 8
    add_sparse_squares(gram, rows, integers(size))
    np.testing.assert_allclose(gram[:, :size], rows.T @ rows * (blocks[:, None] <= blocks))
    assert not gram[:, size:].any()


def stream_that_draws(point):
    """SFC64's next output is the sum of its first, second and last word."""
    return np.array([int(point * 2**53) << 11, 0, 0, 0], np.uint64)


@njit
def draw_step(model, stream):
    return model.draw_step(0, 0, 0, stream)[0]


@njit
def draw_from(policy, stream):
    return draw_action(policy, 0, 0, 0, stream)


@pytest.mark.parametrize("point", [0, 0.1, 0.3, 0.3 + 2**-53, 1 - 2**-53])
def test_sampling_never_lands_on_probability_zero(point):
    row = np.array([0, 0.1, 0, 0.2, 0.7 - 5e-14, 0, 0])
    table = abfsim.TabularMDP(np.tile(row, (7, 1, 1)), np.zeros((7, 1)), 1)
    other = np.random.default_rng(0).dirichlet(np.ones(7))
    # The signed features cancel `other`, up to rounding.
    signed = abfsim.LinearMDP(
        np.tile([1 / 0.7, -0.3 / 0.7], (7, 1, 1)), [0.7 * row + 0.3 * other, other], [0, 0], 1
    )
    for env in (table, signed):
        assert row[draw_step(model_of(env).compiled, stream_that_draws(point))] > 0
    assert row[draw_from(as_stochastic(row[None, None]), stream_that_draws(point))] > 0


@pytest.mark.parametrize("build", [instances.signed_linear, instances.tabular, instances.ending])
def test_rollouts_follow_the_model(build):
    env = build()
    log, (transitions, rewards) = abfsim.simulate_log(env, episodes=60_000), instances.dense(env)
    steps, shares = steps_of(log), env.offered / env.offered.sum(axis=2, keepdims=True)
    occupancy, value = env.initial, 0.0
    for step in range(env.horizon):
        played = occupancy[:, None] * shares[0]
        counts = np.zeros(played.shape)
        np.add.at(counts, (log.states[steps == step], log.actions[steps == step]), 1)
        assert (np.abs(counts - len(log) * played) <= 5 * np.sqrt(len(log) * played)).all()
        value += (played * rewards[step]).sum()
        occupancy = np.einsum("sa,sat->t", played, transitions[step])
    assert log.totals.mean() == pytest.approx(value, abs=5 * log.totals.std() / np.sqrt(len(log)))


@pytest.mark.parametrize(
    ("noise", "variance"), [("bernoulli", 0.42), ("gaussian", 0.5), ("none", 0)]
)
def test_reward_noise(noise, variance):
    env = abfsim.TabularMDP(np.ones((1, 1, 1)), [[0.3]], 2, noise=noise)
    totals = abfsim.simulate_log(env, episodes=100_000).totals
    assert (totals.mean(), totals.var()) == pytest.approx((0.6, variance), abs=0.01)


def test_an_allocation_in_a_kernel_does_not_compile():
    with pytest.raises(Exception, match="NRT required but not enabled"):
        entry_point(lambda count: np.zeros(count)[0])(3)


def test_the_backup_is_vectorised_and_calls_no_allocator():
    learner = simulation_of(instances.linear(), "re-lsvi").learner
    backup = njit(lambda sweep: sweep.back_up(1, 0))
    backup(learner.sweep)
    kernel = compiled(Sweep.back_up, (typeof(learner.sweep), types.int64, types.int64))
    module = units._loaded[kernel.symbol]._get_module_for_linking()
    assembly = backup.targetctx.codegen()._tm.emit_assembly(module)
    packed_products = re.findall(r"vfmadd\d+pd|mulpd|fmla\S*\s+v\d+\.2d|fmla\.2d", assembly)
    assert len(packed_products) >= 7
    assert "NRT_MemInfo_alloc" not in assembly


def test_a_users_bonus_is_vectorised():
    class Squared(abfsim.parts.Bonus):
        def of(self, step, width):
            return width * width

    replace, norms = njit(lambda bonus, norms: bonus.replace(0, norms)), np.arange(100.0)
    replace(BonusAdapter(Squared(), Betas(1, Rule(1.0), Rule(1.0))), norms)
    assert np.array_equal(norms, np.arange(100.0) ** 2)
    assert re.search(r"fmul <\d+ x double>", replace.inspect_llvm(replace.signatures[0]))
