"""UCBVI-TS and the per-step baselines against their references."""

import numpy as np
import pytest
from scipy import stats

import abfsim
from abfsim_kernels.jit.compiling import entry_point
from abfsim_kernels.simd.dirichlets import Dirichlets
from abfsim_kernels.simd.layout import pad_last_axis
from abfsim_kernels.simd.streams import new_stream
from tests import instances
from tests.lockstep import Lockstep, assert_close, assert_greedy, dense_root
from tests.reference import per_step
from tests.reference.ucbvi_ts import UCBVITS


def follow(run, reference, plan_for, highest=np.inf):
    for played in run:
        plan = plan_for(played.start)
        assert_greedy(played.policy, plan.q)
        assert_close(
            played.values[0], np.clip(plan.value, 0 if highest < np.inf else None, highest)
        )
        assert_close(played.regret, run.regret_of(played.policy, played.start))
        reference.observe(*run.observed(played))


@pytest.mark.parametrize("build", [instances.tabular, instances.ending])
@pytest.mark.parametrize("settings", [{}, {"known_model": True}, {"switch_factor": 2}])
def test_ucbvi_ts(build, settings):
    env = build()
    run = Lockstep(env, abfsim.UCBVITS(**settings), 80)
    reference = UCBVITS(
        *(env.states, env.actions, env.horizon),
        known_model=env.transitions[0] if "known_model" in settings else None,
        **run.pick("beta_p", "ridge_r", "switch_factor"),
        **run.known,
    )
    follow(run, reference, lambda start: reference.plan(start, run.noise()[0, 0]))
    rewards = getattr(run.learner.rewards, "published", run.learner.rewards)
    root = dense_root(rewards.covariance)
    expected = reference.noise_covariance(1.0)[np.ix_(rewards.order, rewards.order)]
    assert_close(root @ root.T, expected)


LINEAR_CASES = [
    (instances.linear, False),
    (instances.signed_linear, False),
    (instances.stationary_linear, True),
    (instances.ending, False),
    (instances.ending, True),
]


@pytest.mark.parametrize(("build", "tied"), LINEAR_CASES)
def test_lsvi_ucb(build, tied):
    run = Lockstep(build(), abfsim.LSVIUCB(tied=tied, beta_p=0.3), 60)
    settings = run.pick("beta_p", "ridge_p", "tied") | run.known
    reference = per_step.LSVIUCB(run.features, run.env.horizon, **settings)
    follow(run, reference, reference.plan, highest=run.env.horizon)


@pytest.mark.parametrize(("build", "tied"), LINEAR_CASES)
def test_rlsvi(build, tied):
    run = Lockstep(build(), abfsim.RLSVI(tied=tied, beta_r=0.6), 150)
    settings = run.pick("ridge_p", "tied") | run.known
    reference, whitened = per_step.RLSVI(run.features, run.env.horizon, **settings), []

    def plan_for(start):
        roots = 0.6 * np.linalg.cholesky(reference.unit_covariance())
        whitened.append(np.linalg.solve(roots, run.noise()[0][:, :, None]))
        return reference.plan(start, run.noise()[0])

    follow(run, reference, plan_for)
    assert np.var(whitened) == pytest.approx(1, abs=5 * np.sqrt(2 / np.size(whitened)))


@pytest.mark.parametrize("build", [instances.tabular, instances.ending])
@pytest.mark.parametrize("tied", [False, True])
def test_ucbvi(build, tied):
    env = build()
    run = Lockstep(env, abfsim.UCBVI(tied=tied, beta_p=0.3), 100)
    settings = run.pick("beta_p", "tied") | run.known
    reference = per_step.UCBVI(env.states, env.actions, env.horizon, **settings)
    follow(run, reference, reference.plan, highest=env.horizon)


@pytest.mark.parametrize("build", [instances.tabular, instances.ending])
@pytest.mark.parametrize("tied", [False, True])
def test_psrl(build, tied):
    env = build()
    run = Lockstep(env, abfsim.PSRL(tied=tied), 200)
    settings = run.pick("beta_r", "prior", "tied") | run.known
    reference = per_step.PSRL(env.states, env.actions, env.horizon, can_end=env.can_end, **settings)
    reward_scores, transition_scores = [], []

    def plan_for(start):
        drawn = run.learner.drawn_transitions[:, :, [*range(env.states), -1]]
        transitions = drawn.reshape(-1, env.states, env.actions, env.states + 1)
        rewards = run.learner.drawn_rewards.reshape(-1, env.states, env.actions)
        dirichlet, mean, deviation = reference.posterior()
        reward_scores.append((rewards - mean) / deviation)
        mass = dirichlet.sum(axis=-1)
        share = dirichlet[..., 0] / mass
        scores = (transitions[..., 0] - share) / np.sqrt(share * (1 - share) / (mass + 1))
        transition_scores.append(scores if tied else scores[:-1])  # nothing follows the last step
        return reference.plan(start, transitions, rewards)

    follow(run, reference, plan_for)
    for scores in (reward_scores, transition_scores):
        assert np.mean(scores) == pytest.approx(0, abs=5 / np.sqrt(np.size(scores)))
        assert np.var(scores) == pytest.approx(1, abs=0.25)


@entry_point
def draw_dirichlets(dirichlets, stream, rows):
    dirichlets.reseed(stream)
    for row in range(len(rows)):
        dirichlets.draw(rows[row])


@pytest.mark.parametrize(
    "shapes", [[0.3, 0.7], [1, 1, 1], [0.05] * 9 + [2.05, 40], [0.999, 1.001, 0.2], [1e12, 3e12]]
)
def test_each_share_of_a_dirichlet_draw_has_its_beta_law(shapes):
    rows = pad_last_axis(np.tile(np.array(shapes, float), (20_000, 1)))
    draw_dirichlets(Dirichlets(rows.shape[1]), new_stream(np.random.SeedSequence(0)), rows)
    assert_close(rows[:, : len(shapes)].sum(axis=1), 1)
    for shares, shape in zip(rows.T, shapes, strict=False):
        # Shares below 10⁻¹⁷ become 0, so the law is compared above that.
        law = stats.beta(shape, sum(shapes) - shape)
        edges = law.ppf(np.linspace(0.2, 0.98, 30))
        expected = np.diff(law.cdf(edges), prepend=0, append=1) * len(shares)
        assert stats.chisquare(np.bincount(np.searchsorted(edges, shares)), expected).pvalue > 1e-4


def test_a_tiny_prior_puts_all_its_mass_on_any_one_outcome():
    rows = pad_last_axis(np.full((3000, 3), 1e-9))
    draw_dirichlets(Dirichlets(rows.shape[1]), new_stream(np.random.SeedSequence(0)), rows)
    assert_close(rows.max(axis=1), 1)
    assert stats.chisquare(rows[:, :3].sum(axis=0)).pvalue > 1e-4


def test_uniform_regret_is_the_gap_in_every_episode():
    result = abfsim.run(abfsim.make_env("gap", gap=0.2, horizon=3), "uniform", 1000)
    assert_close(result.regret[0], 3 * 0.1 * result.episodes)
    assert_close(result.tail_regret, 1)
