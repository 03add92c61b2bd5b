"""seg-ts against its reference, and on the published experiment."""

import numpy as np
import pytest
from scipy.special import expit

import abfsim
from tests import instances
from tests.lockstep import Lockstep, assert_close, assert_greedy, trajectory
from tests.reference.segment_labels import SegTS
from tests.test_run import assert_same

CASES = {
    "good-bad": (
        lambda: abfsim.make_env("good-bad", size=1, actions=2, horizon=7),
        {"segments": 3},
    ),
    "one label": (instances.tabular, {}),
    "untied": (lambda: instances.tabular(3, 2), {"segments": 2, "tied": False}),
    "ending": (instances.ending, {"segments": 4}),
}


@pytest.mark.parametrize("case", CASES)
def test_matches_the_reference(case):
    build, settings = CASES[case]
    run, whitened = Lockstep(env := build(), abfsim.SegTS(beta_r=0.7, **settings), 150), []
    own = run.pick("beta_p", "segments", "tied")
    reference = SegTS(env.offered[0], env.horizon, env.reward_range[1], **own)
    for played in run:
        plan = reference.plan(played.start, noise := run.noise()[0])
        assert_close(played.estimate, reference.reward_estimate())
        assert_close(played.values[0], plan.value)
        assert_greedy(played.policy, plan.q)
        assert_close(played.regret, run.regret_of(played.policy, played.start))
        root = np.linalg.cholesky(reference.noise_covariance(0.7))
        whitened.append(np.linalg.solve(root, noise.ravel()))
        reference.observe(*trajectory(played.observation), played.observation.feedback.copy())
    assert np.mean(np.square(whitened)) == pytest.approx(1, abs=6 / np.sqrt(np.size(whitened)))


def test_a_labels_logit_is_its_segments_sum_in_the_users_units():
    rewards = np.array([-3.0, 1.0, 2.5, -0.5, -1.0])
    env = abfsim.TabularMDP(np.ones((5, 1, 1, 1)), rewards.reshape(5, 1, 1), noise="gaussian")
    labels = [own.observation.feedback.copy() for own in Lockstep(env, "seg-ts:segments=2", 3000)]
    assert np.mean(labels, axis=0) == pytest.approx(expit([-2.0, 1.0]), abs=0.03)


def test_a_state_that_only_the_first_step_meets_is_explored():
    result = abfsim.run(abfsim.make_env("good-bad", size=1, horizon=30), "seg-ts:segments=6", 50)
    assert result.visits[0, 0, 0].all()


def test_an_extended_run_is_an_undisturbed_one(tmp_path):
    arguments = instances.ending(), "seg-ts:segments=3"
    abfsim.run(*arguments, 100, out=tmp_path)
    assert_same(abfsim.run(*arguments, 300, out=tmp_path), abfsim.run(*arguments, 300))


@pytest.mark.slow
def test_more_segments_lower_the_regret_below_the_published_figure():
    env = abfsim.make_env("good-bad", size=4)
    runs = (abfsim.run(env, abfsim.SegTS(segments=m), 3e4, 8) for m in (1, 4, 10, 20))
    print(regrets := [result.regret[:, -1].mean() for result in runs])
    assert regrets == sorted(regrets, reverse=True)
    assert regrets[-1] < 6.5e4
