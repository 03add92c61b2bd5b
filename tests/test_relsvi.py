"""RE-LSVI against its reference, on the same noise and trajectories."""

import numpy as np
import pytest

import abfsim
from tests import instances
from tests.lockstep import TOLERANCE, Lockstep, assert_close, assert_greedy, dense_root
from tests.reference.relsvi import RELSVI

CASES = {
    "linear": (instances.linear, {}),
    "signed features": (instances.signed_linear, {}),
    "tight clip": (instances.linear, {"clip": "tight"}),
    "loose clip that is reached": (instances.signed_linear, {"beta_clip": 0.4, "beta_r": 3}),
    "no clip": (instances.linear, {"clip": "none"}),
    "tied": (instances.stationary_linear, {"tied": True}),
    "tied segments": (instances.stationary_linear, {"tied": True, "segments": 3}),
    "uneven segments": (lambda: instances.linear(horizon=5), {"segments": 3}),
    "theory": (instances.linear, {"preset": "theory", "ensemble_size": 27}),
    "one member": (instances.linear, {"ensemble_size": 1}),
    "three members": (instances.linear, {"ensemble_size": 3}),
    "33 members": (instances.linear, {"ensemble_size": 33}),
    "two wide tiles": (instances.linear, {"ensemble_size": 53}),
    "d = 1": (lambda: instances.linear(dim=1), {}),
    "merged states": (lambda: abfsim.make_env("block", states=30, size=3), {}),
    "A = 1": (lambda: instances.linear(actions=1), {}),
    "H = 1": (lambda: instances.linear(horizon=1), {}),
    "S = 1": (lambda: instances.linear(states=1), {}),
    "many coordinates": (lambda: instances.linear(states=19, dim=17, horizon=5), {}),
    "many actions": (
        lambda: instances.linear(states=30, actions=9),
        {"beta_r": 0.05, "beta_p": 0.05},
    ),
    "tabular": (instances.tabular, {}),
    "tabular, tied": (instances.tabular, {"tied": True}),
    "tabular, per step": (instances.tabular, {"segments": 4, "ensemble_size": 3}),
    "tabular, two blocks": (lambda: instances.tabular(states=10, actions=2), {"segments": 2}),
    "deepsea": (lambda: abfsim.make_env("deepsea", size=6), {}),
    "ending": (instances.ending, {}),
    "ending, tied and tight": (instances.ending, {"tied": True, "clip": "tight"}),
    "ending, segments": (instances.ending, {"segments": 2}),
}


def new_reference(run, kind=RELSVI, **own):
    names = ("beta_p", "beta_clip", "clip", "ridge_r", "ridge_p", "tied", "segments")
    own |= run.pick(*names) | run.known
    return kind(run.features, run.env.horizon, centres=run.centres, **own)


def assert_matches(run, kind=RELSVI, **own):
    reference = new_reference(run, kind, **own)
    bound = run.env.horizon * run.parameters["beta_clip"]
    limits = {"loose": (-bound, bound), "tight": (0, run.env.horizon), "none": (-np.inf, np.inf)}
    for played in run:
        plan = reference.plan(played.start, run.noise())
        assert_close(played.estimate, reference.estimators.reward_estimate())
        assert_close(played.values, np.clip(plan.values, *limits[run.parameters["clip"]]))
        assert plan.values[played.chosen] >= plan.values.max() - TOLERANCE
        assert_greedy(played.policy, plan.q[played.chosen])
        assert_close(played.regret, run.regret_of(played.policy, played.start))
        reference.observe(*run.observed(played))
    return reference


@pytest.mark.parametrize("case", CASES)
def test_matches_the_reference(case):
    build, settings = CASES[case]
    assert_matches(Lockstep(build(), abfsim.RELSVI(**settings), 40))


def test_matches_the_reference_over_300_episodes_with_little_noise():
    env = instances.linear(states=40, actions=5, dim=8, horizon=3)
    assert_matches(Lockstep(env, abfsim.RELSVI(beta_r=0.1), 300))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("has_constant", [False, True])
def test_own_features_on_a_model_that_ends(tied, has_constant):
    features = np.random.default_rng(0).standard_normal((4, 3, 5))
    features[:, :, 0] = 1 if has_constant else features[:, :, 0]
    settings = abfsim.RELSVI(tied=tied, ridge_p=0.05, scaled_features=True)
    assert_matches(Lockstep(instances.ending(), settings, 40, features, is_shifted=has_constant))


def test_greedy_has_no_noise_or_bonus_and_breaks_ties_low():
    run = Lockstep(instances.linear(), "greedy", 30)
    run.parameters["beta_p"] = 0.0
    assert_matches(run)
    assert not run.noise().any()
    first = abfsim.run(instances.linear(), "greedy", 1)
    assert (first.policy[..., 0] == 1).all()


@pytest.mark.parametrize("algorithm", ["re-lsvi", "re-lsvi:tied=true", "repo:tied=true"])
def test_the_tabular_path_matches_the_linear_path(algorithm):
    env = instances.tabular()
    counted, regressed = (
        Lockstep(model, algorithm, 100) for model in (env, instances.as_linear(env))
    )
    for one, other in zip(counted, regressed, strict=True):
        assert_close(one.estimate, other.estimate)
        assert_close(one.values, other.values)
        assert_close(one.policy, other.policy)
        assert_close(one.regret, other.regret)


@pytest.mark.parametrize("build", [instances.linear, instances.ending])
def test_the_noise_has_the_full_covariance_across_steps(build):
    run = Lockstep(build(horizon=3), abfsim.RELSVI(beta_r=0.7), 60)
    reference = new_reference(run)
    whitened = []
    for played in run:
        root = np.linalg.cholesky(reference.noise_covariance(0.7))
        whitened.append(np.linalg.solve(root, run.noise().reshape(27, -1).T).T)
        reference.observe(*run.observed(played))
    samples = np.concatenate(whitened)
    covariance = samples.T @ samples / len(samples)
    assert np.abs(covariance - np.eye(len(covariance))).max() < 6 / np.sqrt(len(samples))

    rewards = run.learner.rewards
    root = dense_root(rewards.covariance)
    expected = reference.noise_covariance(1.0)
    assert_close(root @ root.T, expected[np.ix_(rewards.order, rewards.order)])
    dim = run.features.shape[2]
    assert np.abs(expected[:dim, dim:]).max() > 0.05 * np.abs(expected).max()
