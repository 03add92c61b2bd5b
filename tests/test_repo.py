"""Both forms of REPO against their reference, on the same noise and trajectories."""

import numpy as np
import pytest

import abfsim
from tests import instances
from tests.lockstep import Lockstep, assert_close, assert_greedy
from tests.reference.repo import REPO

WARMUP = {"warmup": 25, "known_threshold": 0.42}
WARM = {"warm_start": True}
CASES = {
    "linear": (instances.linear, "repo", {}),
    "signed features": (instances.signed_linear, "repo", {"eta_policy": 3}),
    "warm-up": (instances.linear, "repo", {"warmup": 25, "known_threshold": 0.33}),
    "tied": (instances.stationary_linear, "repo", {"tied": True}),
    "segments": (instances.linear, "repo", {"segments": 2}),
    "theory": (instances.linear, "repo", {"preset": "theory", "ensemble_size": 27}),
    "one member": (instances.linear, "repo", {"ensemble_size": 1}),
    "three members": (instances.linear, "repo", {"ensemble_size": 3}),
    "33 members": (instances.linear, "repo", {"ensemble_size": 33}),
    "d = A = H = 1": (lambda: instances.linear(dim=1, actions=1, horizon=1), "repo", {}),
    "ridge on counts": (instances.ending, "repo", {"ridge_p": 0.5}),
    "ridge on counts, warm-up": (lambda: instances.tabular(3, 2), "repo", WARMUP),
    "tabular": (instances.tabular, "repo-tabular", {}),
    "tabular, tied": (instances.ending, "repo-tabular", {"tied": True}),
    "tabular, segments": (instances.ending, "repo-tabular", {"segments": 3}),
    "warm start": (instances.linear, "repo", {"warm_start": True, "eta_policy": 3}),
    "warm start after a warm-up": (lambda: instances.tabular(3, 2), "repo", WARMUP | WARM),
    "warm start, actions missing": (instances.ending, "repo-tabular", WARM),
    "a clip that is met": (instances.linear, "repo", {"clipped_values": True, "beta_r": 9}),
    "no policy step": (instances.ending, "repo-tabular", {"eta_policy": 0}),
}


def new_reference(run, tabular=False, kind=REPO, **own):
    names = ("ridge_r", "ridge_p", "warmup", "known_threshold", "beta_p", "tied", "segments")
    return kind(
        run.features,
        run.env.horizon,
        eta_o=run.parameters["eta_policy"],
        eta_x=run.parameters["eta_hedge"],
        tabular=tabular,
        **run.pick(*names, "warm_start", "clipped_values"),
        **run.known,
        **own,
    )


def assert_matches(run, reference):
    last_noise, continued = None, 0
    for played in run:
        plan = reference.plan(played.start, run.noise(), played.chosen)
        assert_close(played.estimate, reference.estimators.reward_estimate())
        if plan.warming_up:
            assert_greedy(played.policy, plan.q)
        else:
            assert np.array_equal(run.noise(), last_noise) != plan.new_epoch
            cumulative = run.learner.selector.cumulative
            assert_close(np.diff(cumulative, prepend=0) / cumulative[-1], plan.hedge)
            assert plan.hedge[played.chosen] > 0
            assert_close(played.values, plan.values)
            assert_close(played.policy, plan.policy)
            continued += not plan.new_epoch
        assert_close(played.regret, run.regret_of(played.policy, played.start))
        last_noise = run.noise()
        reference.observe(*run.observed(played))
    assert run.learner.schedule.epochs[0] == reference.epochs >= 3
    assert continued >= 10


@pytest.mark.parametrize("case", CASES)
def test_matches_the_reference(case):
    build, name, settings = CASES[case]
    run = Lockstep(build(), abfsim.make_algorithm(name, **settings), 90)
    assert_matches(run, reference := new_reference(run, name == "repo-tabular"))
    if "known_threshold" in settings:
        assert 0 < reference.known.mean() < 1


@pytest.mark.parametrize(
    ("build", "name"),
    [(instances.linear, "repo"), (lambda: instances.tabular(3, 2), "repo-tabular")],
)
def test_the_noise_adds_the_two_covariances(build, name):
    settings = abfsim.make_algorithm(name, beta_r=1.5, beta_p=0.8, ensemble_size=280)
    run = Lockstep(build(), settings, 30)
    reference, whitened = new_reference(run, name == "repo-tabular"), []
    for played in run:
        if reference.plan(played.start, run.noise(), played.chosen).new_epoch:
            root = np.linalg.cholesky(reference.noise_covariance(1.5, 0.8))
            whitened.append(np.linalg.solve(root, run.noise().reshape(280, -1).T).T)
        reference.observe(*run.observed(played))
    samples = np.concatenate(whitened)
    covariance = samples.T @ samples / len(samples)
    assert np.abs(covariance - np.eye(len(covariance))).max() < 6 / np.sqrt(len(samples))


def test_members_are_drawn_from_hedge():
    run = Lockstep(instances.linear(), abfsim.REPO(eta_hedge=0.05, ensemble_size=3), 3000)
    expected, drawn = np.zeros(3), np.zeros(3)
    for played in run:
        cumulative = run.learner.selector.cumulative
        expected += np.diff(cumulative, prepend=0) / cumulative[-1]
        drawn[played.chosen] += 1
    assert (np.abs(drawn - expected) < 4 * np.sqrt(expected)).all()


def test_the_argmax_selector_plays_the_largest_value():
    for played in Lockstep(instances.linear(), abfsim.REPO(selector="argmax"), 50):
        assert played.chosen == played.values.argmax()


@pytest.mark.parametrize("eta", [0, 1e-300, 1e6, 1e308])
@pytest.mark.parametrize("build", [instances.linear, instances.ending])
def test_any_step_size_is_stable(build, eta):
    result = abfsim.run(build(), abfsim.REPO(eta_policy=eta, eta_hedge=eta), 300, diagnostics=True)
    assert np.isfinite(result.regret).all()
    assert np.isfinite(result.diagnostics["hedge_entropy"]).all()
    assert_close(result.policy.sum(axis=3), 1)
