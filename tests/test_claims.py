"""The poster's claims on the ensemble mechanism. Each check is also shown to fail without it."""

import numpy as np
import pytest
from scipy.stats import norm

import abfsim
from abfsim.running.diagnostics import measure
from abfsim.studies.claims import directional_optimism
from tests import instances
from tests.lockstep import Lockstep, assert_close
from tests.test_relsvi import new_reference

EPISODES = 4000


@pytest.fixture(scope="module")
def optimism():
    return directional_optimism(27, EPISODES)


def test_one_member_is_optimistic_with_probability_one_minus_phi_of_one(optimism):
    """To four standard errors, 0.023. Noise 15% too small or too large would miss that."""
    assert optimism[0] == pytest.approx(norm.sf(1), abs=4 * np.sqrt(0.1587 * 0.8413 / EPISODES))
    assert optimism[0] >= 1 / 9


def test_the_best_of_m_is_optimistic_as_independent_members_would_be(optimism):
    """To four standard errors at every m. Members that share noise would stay at 0.16."""
    members = np.arange(1, 28)
    exact = 1 - norm.cdf(1) ** members
    assert (np.abs(optimism - exact) < 4 * np.sqrt(exact * (1 - exact) / EPISODES)).all()
    assert (optimism >= 1 - (8 / 9) ** members).all()


@pytest.mark.parametrize("build", [instances.linear, instances.ending])
def test_regret_is_the_sum_of_two_terms_and_the_first_falls_while_optimistic(build):
    result = abfsim.run(build(), "re-lsvi:preset=practical", 400, 2, record="all", diagnostics=True)
    measured = result.diagnostics
    assert_close(measured["optimism_term"] + measured["estimation_term"], result.regret)
    was_optimistic = (
        np.diff(np.round(measured["optimistic_chosen"] * result.episodes), prepend=0) == 1
    )
    assert np.array_equal(np.diff(measured["optimism_term"], prepend=0) <= 0, was_optimistic)
    assert was_optimistic.mean() >= 0.95
    assert (measured["optimistic_members"] <= measured["optimistic_chosen"] + 1e-12).all()


def test_without_noise_or_bonus_the_first_term_is_positive():
    result = abfsim.run(instances.linear(), "greedy", 400, 2, diagnostics=True)
    assert (result.diagnostics["optimism_term"][:, -1] > 0).all()


@pytest.mark.parametrize("build", [instances.linear, instances.tabular])
def test_concentration_holds_under_the_theory_preset_and_not_under_small_constants(build):
    names = ("reward_ratio", "transition_ratio", "clip_ratio")
    theory = abfsim.RELSVI(preset="theory", ensemble_size=27)
    held = abfsim.run(build(), theory, 2000, 4, diagnostics=True).diagnostics
    assert all(held[name].max() <= 1 for name in names)
    small = abfsim.RELSVI(beta_r=0.05, beta_p=0.01, beta_clip=0.1)
    broken = abfsim.run(build(), small, 2000, 4, diagnostics=True).diagnostics
    assert all(broken[name].max() > 1 for name in names)


def test_the_loose_clip_is_not_reached_and_the_tight_one_is():
    """In the first episodes, a direction that was never tried has a bonus above any clip."""

    def later_hits(clip):
        options = {"record": [10, 2000], "diagnostics": True}
        result = abfsim.run(instances.linear(), abfsim.RELSVI(clip=clip), 2000, **options)
        hits = np.round(result.diagnostics["clip_hits"][0] * result.episodes)
        return hits[-1] - hits[0]

    assert later_hits("loose") == 0
    assert later_hits("tight") > 100


@pytest.mark.parametrize("build", [instances.linear, instances.tabular])
def test_the_reward_ratio_matches_the_reference(build):
    env = build()
    run = Lockstep(env, "re-lsvi", 60)
    reference = new_reference(run)
    for played in run:
        reference.observe(*run.observed(played))
    measured = measure(run.simulation.setup, run.learner, run.simulation.totals())
    estimators, rows = reference.estimators, run.features.reshape(-1, env.dim)
    theta = np.linalg.lstsq(rows, run.rewards.reshape(env.horizon, -1).T, rcond=None)[0].T
    error = (theta - estimators.reward_estimate()).ravel()
    expected = np.sqrt(error @ estimators.reward_gram() @ error)
    assert_close(measured["reward_ratio"] * run.parameters["beta_r"], expected)


@pytest.mark.parametrize("form", [lambda env: env, instances.as_linear])
def test_the_transition_ratio_of_one_state_is_the_ridges_share(form):
    """V̂ is the bonus β/√(n + λ) alone, and ψ̂ = n/(n + λ) where ψ = 1."""
    env = form(abfsim.TabularMDP(np.ones((1, 1, 1)), [[0.0]], 2))
    result = abfsim.run(env, abfsim.RELSVI(beta_r=0, ridge_p=2), 50, diagnostics=True)
    assert_close(result.diagnostics["transition_ratio"][0], 2 / (result.episodes + 2))


@pytest.mark.parametrize("name", ["repo", "repo-tabular"])
def test_epochs_are_bounded_by_the_doublings(name):
    """Never ending an epoch, or ending one in every episode, would break one of the two sides."""
    run = Lockstep(instances.tabular(), name, 20_000)
    run.simulation.advance()
    log_dets = np.append(run.learner.dynamics.log_det, run.learner.rewards.covariance.log_det)
    doublings = log_dets / np.log(2)
    # An epoch's last episode can itself double a determinant, so one epoch holds at most two.
    assert doublings.max() / 2 <= run.learner.schedule.epochs[0] <= 1 + doublings.sum()


def test_repo_diagnostics():
    env = abfsim.make_env("riverswim", horizon=12)
    result = abfsim.run(env, "repo:warmup=300", 2000, 2, diagnostics=True)
    measured, is_warm = result.diagnostics, result.episodes < 300
    assert np.isnan(measured["known_share"][:, is_warm]).all()
    assert (measured["known_share"][:, -1] > 0).all()
    assert (measured["known_share"][:, -1] < 1).all()
    assert not measured["epochs"][:, is_warm].any()
    assert_close(measured["hedge_entropy"][:, 0], np.log(27))
    assert len(result.plot_diagnostics().axes) == 7
