"""The default β's against their reference, on the same noise and trajectories."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import softmax

import abfsim
from tests import instances, test_relsvi, test_repo
from tests.lockstep import (
    HeldLockstep,
    UnheldLockstep,
    assert_close,
    assert_greedy,
    coming_normals,
    dense_root,
    simulation_of,
)
from tests.reference.betas import Measurements, root_log, spans, total_deviation
from tests.reference.held import HeldREPO, growth_factor
from tests.reference.relsvi import RELSVI

NOISY = {"noise": "gaussian", "noise_scale": 2}


class Betas:
    """The β's that a run should have, from its reference's estimates and values."""

    def __init__(self, run, fit):
        self.run, self.fit, self.measurements = run, fit, Measurements()
        self.episodes = self.squares = self.deviation = 0
        self.from_data = np.zeros(fit.horizon)
        self.raised = np.zeros(2, bool)

    def begin_plan(self):
        own = self.run.parameters
        self.growth = growth_factor(self.episodes) if own["growth"] else 1.0
        self.is_measuring = self.measurements.is_due(self.episodes) or own["growth"]
        if self.is_measuring:
            self.deviation = max(self.deviation, total_deviation(self.fit, self.squares))
            self.of_noise = own["noise_factor"] * self.deviation * root_log(self.episodes)
        self.raised[0] |= self.of_noise > own["beta_r"] * self.growth
        return max(own["beta_r"] * self.growth, self.of_noise)

    def beta_p(self):
        return np.maximum(self.run.parameters["beta_p"] * self.growth, self.from_data)

    def end_plan(self, values):
        run, own = self.run, self.run.parameters
        if self.is_measuring:
            bound = run.simulation.setup.blueprint.known.total_bound
            measured = spans(self.fit, values, run.known["ended_reward"], bound)
            self.from_data = own["spread_factor"] * measured * root_log(self.episodes)
            self.from_data += self.of_noise * ("clip" in own)  # RE-LSVI's bonus has both
        self.raised[1] |= (self.from_data > own["beta_p"] * self.growth).any()
        assert_close(run.learner.betas.steps, self.beta_p())

    def take(self, rows):
        self.episodes += sum(count for count, *_ in rows)
        self.squares += sum(squares.sum() for *_, squares in rows)
        return [row[:-1] for row in rows]


def beta_clip(run, beta_r):
    own = run.parameters
    return max(own["beta_clip"], own["clip_factor"] * beta_r / own["ridge_r"] ** 0.5)


def reward_noise(run, normals):
    """N(0, Λ⁻¹) from the kernels' root, which other tests check [m, G · d]."""
    rewards = run.learner.rewards
    if not hasattr(rewards, "order"):
        return normals(rewards.coordinates).T / np.sqrt(rewards.precision)
    sizes = rewards.covariance.sizes
    roots = [dense_root(rewards.covariance, group)[:n, :n] for group, n in enumerate(sizes)]
    root = block_diag(*roots)[np.argsort(rewards.order)]
    return (root @ np.vstack([normals(size) for size in sizes])).T


class SteppedRELSVI(RELSVI):
    def bonus(self, h):
        return self.beta_p[h] * self.estimators.uncertainty(h)


def lockstep(name, build, hold, episodes, **settings):
    algorithm = abfsim.make_algorithm(name, preset="practical", hold=hold, **settings)
    return (HeldLockstep if hold else UnheldLockstep)(
        build(), algorithm, episodes, has_defaults=True
    )


CASES = {
    "linear": (lambda: instances.linear(**NOISY), {}),
    "with growth": (lambda: instances.linear(**NOISY), {"growth": True}),
    "a near clip": (lambda: instances.linear(**NOISY), {"beta_clip": 0.3, "clip_factor": 0.4}),
    "table, tied": (lambda: instances.tabular(**NOISY), {"tied": True}),
    "table, per step": (lambda: instances.tabular(**NOISY), {"segments": 4}),
    "ending, segments": (instances.ending, {"segments": 2, "noise_factor": 1}),
}


@pytest.mark.parametrize(("hold", "episodes"), [(0, 40), (6, 2500)])
@pytest.mark.parametrize("case", CASES)
def test_the_betas_of_relsvi(case, hold, episodes):
    """The reference plans with the kernel's β_p, which its values must then give back."""
    build, settings = CASES[case]
    run = lockstep("re-lsvi", build, hold, episodes, **settings)
    reference = test_relsvi.new_reference(run, SteppedRELSVI)
    betas, normals = Betas(run, reference.estimators), coming_normals(run.learner.ensemble)
    for block in run:
        if block.is_new:
            noise = (beta_r := betas.begin_plan()) * reward_noise(run, normals)
            assert_close(run.noise().reshape(noise.shape), noise)
            reference.beta_p, reference.beta_clip = run.learner.betas.steps, beta_clip(run, beta_r)
            plan = reference.plan(block.start, run.noise())
            assert_greedy(block.policy, plan.q[block.chosen])
            limits = reference.beta_clip * np.arange(run.env.horizon, 0, -1)[:, None]
            betas.end_plan(np.clip(plan.q.max(axis=-1), -limits, limits))
        for count, *episode in betas.take(run.rows_with_squares()):
            reference.observe(*episode, count)
    assert betas.raised.all()


@pytest.mark.parametrize(("hold", "episodes"), [(0, 60), (1.5, 400)])
@pytest.mark.parametrize("case", ["linear", "table, tied"])
def test_the_betas_of_repo(case, hold, episodes):
    build, settings = CASES[case]
    run = lockstep("repo", build, hold, episodes, eta_policy=1, eta_hedge=1, **settings)
    learner = test_repo.new_reference(run)
    reference, fit = HeldREPO(learner, hold, run.parameters["growth"]), learner.estimators
    betas, normals = Betas(run, fit), coming_normals(run.learner.ensemble)
    for block in run:
        beta_r = betas.begin_plan()
        if learner.epoch_is_due():
            noise = beta_r * reward_noise(run, normals).reshape(run.noise().shape)
            for group in range(fit.groups):
                if fit.tied:
                    beta_p = np.sqrt(np.mean(betas.beta_p() ** 2))
                    root = np.linalg.inv(fit.transition_gram(0)) ** 0.5
                else:
                    beta_p = betas.beta_p()[group]
                    root = dense_root(run.learner.dynamics.covariance, group)
                noise[:, group] += beta_p * (root @ normals(fit.dimension)).T
        assert_close(run.noise(), noise)
        plan = reference.plan(block.start, noise, block.chosen)
        betas.end_plan((softmax(learner.log_policies, axis=-1) * plan.q).sum(axis=-1))
        reference.observe_block(betas.take(run.rows_with_squares()))
    assert betas.raised.all()


@pytest.mark.parametrize("hold", [0, 0.25])
@pytest.mark.parametrize(
    ("name", "beta"),
    [
        *((name, "beta_r") for name in ("re-lsvi", "repo", "ucbvi-ts", "rlsvi", "psrl")),
        *((name, "beta_p") for name in ("lsvi-ucb", "ucbvi")),
    ],
)
def test_a_default_beta_follows_the_noise_and_a_given_one_does_not(name, beta, hold):
    """With one state no value has a spread, so a β is `noise_factor` · σ√ln k."""
    env = abfsim.make_env("gap", states=1, horizon=1, gap=0.2, noise="gaussian", noise_scale=5)
    found = []
    for given in ({}, {beta: 0.3}):
        simulation = simulation_of(env, abfsim.make_algorithm(name, hold=hold, **given), 20_000)
        simulation.advance()
        learner = getattr(simulation.learner, "learner", simulation.learner)
        found.append(learner.betas.reward[0] if beta == "beta_r" else learner.betas.steps[0])
        if not given:
            latest, largest = np.sqrt([learner.rewards.noise_variance(), *learner.betas.loudest])
    factor = abfsim.Experiment(env, f"{name}:hold={hold}", 1).parameters["noise_factor"]
    assert latest == pytest.approx(np.hypot(5, 0.5), rel=0.03)
    assert 0.99 * latest < largest < 1.5 * latest  # a few early totals may vary more by chance
    assert found[0] == pytest.approx(factor * largest * root_log(20_000), rel=0.03)
    assert found[1] == 0.3


def test_episodes_that_are_summed_by_their_paths_count_in_the_deviation():
    run = lockstep("re-lsvi", lambda: instances.linear(states=25, horizon=5, **NOISY), 40, 6000)
    fit = test_relsvi.new_reference(run).estimators
    betas, summed = Betas(run, fit), 0
    for block in run:
        if block.is_new:
            expected = total_deviation(fit, betas.squares)
            assert_close(run.learner.rewards.noise_variance(), expected**2)
        for count, *episode in betas.take(run.rows_with_squares()):
            fit.observe_rewards(*episode, count)
        summed += run.held.new_data.gram.any()
    assert summed > 0
