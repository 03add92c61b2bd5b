"""Totals that come late, or corrupted."""

import pickle

import numpy as np
import pytest

import abfsim
from abfsim.learners import sweeps
from tests import instances
from tests.lockstep import assert_close, simulation_of


def watched(env, episodes, **options):
    """What a learner that ignores its data is shown, each with the episodes played by then."""
    seen = []

    class Watcher:
        def __init__(self, problem, rng):
            self.played, self.uniform = 0, problem.offered[0] / problem.offered[0].sum(1)[:, None]

        def policy(self, initial_state):
            self.played += 1
            return self.uniform

        def observe(self, states, actions, total_reward):
            seen.append((self.played, states.tolist(), actions.tolist(), total_reward))

    return abfsim.run(env, abfsim.PythonLearner(Watcher), episodes, **options), seen


@pytest.mark.parametrize("delay", [1, 7, 39, 40, 10**12])
def test_each_episode_arrives_so_many_later(delay):
    plain, prompt = watched(instances.ending(), 40)
    result, late = watched(instances.ending(), 40, delay=delay)
    assert late == [(played + delay, *rest) for played, *rest in prompt if played + delay <= 40]
    np.testing.assert_equal(result.regret, plain.regret)


@pytest.mark.parametrize("build", [instances.tabular, instances.ending, instances.signed_linear])
def test_the_first_totals_are_mirrored_in_their_range(build):
    env = build()
    (plain, true), (result, shown) = watched(env, 30), watched(env, 33, corrupted=12, delay=3)
    mirrored = [len(actions) * sum(env.reward_range) - total for *_, actions, total in true[:12]]
    assert_close([total for *_, total in shown], mirrored + [total for *_, total in true[12:]])
    np.testing.assert_equal(result.regret[:, :30], plain.regret)


@pytest.mark.parametrize("settings", ["hold=0", "hold=0.01", "hold=0.01,preset=auto", "segments=2"])
def test_corruption_moves_the_estimate_by_its_share(settings):
    arm = abfsim.TabularMDP([[[1.0], [1.0]]], [[-2.0, 6.0]], 2, layout="sas")
    result = abfsim.run(arm, f"re-lsvi:tied=true,{settings}", 20_000, corrupted=20_000)
    assert result.reward_estimate[0, 0, 0, 0] == pytest.approx(6, abs=0.01)
    assert result.late_loss[0] == pytest.approx(16, abs=0.1)
    assert "20,000 corrupted totals" in result.advice


def test_a_slight_disturbance_takes_no_blame():
    timid = "re-lsvi:beta_r=0,beta_p=0,hold=0.25"
    result = abfsim.run(abfsim.make_env("riverswim"), timid, 10_000, corrupted=1)
    assert "wrongly sure" in result.advice


def test_a_held_block_is_corrupted_only_up_to_the_count():
    arm = abfsim.TabularMDP([[[1.0]]], [[1.0]], 1)
    result = abfsim.run(arm, "re-lsvi:hold=1e-3", 1e8, corrupted=25_000_001)
    assert result.reward_estimate[0, 0, 0, 0] == pytest.approx(0.75, abs=1e-3)


def test_flows_wait_until_the_corrupted_totals_are_few():
    runs = [abfsim.run(instances.linear(), "re-lsvi:hold=1", 3e6, corrupted=n) for n in (500, 1e5)]
    assert [result.blocks for result in runs] == ["flows", "exact"]


@pytest.mark.parametrize(
    "algorithm", ["re-lsvi", "re-lsvi:preset=practical", "repo", "psrl:hold=1", "u-po", "uniform"]
)
@pytest.mark.parametrize("delay", [0, 9, 150])
def test_an_extended_run_is_an_undisturbed_one(algorithm, delay):
    whole, first, resumed = (
        simulation_of(instances.ending(), algorithm, k, delay=delay, corrupted=70)
        for k in (200, 50, 200)
    )
    whole.advance()
    first.advance()
    resumed.resume(pickle.loads(pickle.dumps(first.checkpoint(with_state=True))))
    resumed.advance()
    found, expected = resumed.checkpoint(False), whole.checkpoint(False)
    assert found.curves["regret"][-1] == expected.curves["regret"][-1]
    np.testing.assert_equal((found.policy, found.learnt), (expected.policy, expected.learnt))


def test_a_delayed_held_run_takes_its_regret_at_each_start():
    stay = np.eye(2)[:, None].repeat(2, axis=1)
    env = abfsim.TabularMDP(stay, [[0, 1], [1, 1]], 1, layout="sas", initial=[0.5, 0.5])
    result = abfsim.run(env, "re-lsvi:hold=1", 200, delay=20, record="all")
    assert result.regret[0, -1] == result.visits[0, 0, 0, 0] > 0


def test_a_held_learner_learns_from_late_totals():
    result = abfsim.run(instances.tabular(), "re-lsvi:preset=auto", 20_000, seeds=2, delay=50)
    assert result.plans.max() < 2000
    assert result.tail_regret.max() < 0.05
    never = abfsim.run(instances.tabular(), "re-lsvi:preset=auto", 2000, delay=2000)
    assert never.plans[0] == 1
    assert "2,000 episodes late" in never.advice


@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo"])
def test_skipping_changes_no_episode(algorithm, monkeypatch):
    env = instances.linear(states=20, actions=4)
    env = env.with_rewards([env.theta, 1 - env.theta], [6000, 3000])
    skipping = abfsim.run(env, algorithm, 9000, delay=300, corrupted=100)
    monkeypatch.setattr(sweeps, "FIRST_SKIPPING_EPISODE", 10**9)
    np.testing.assert_equal(
        abfsim.run(env, algorithm, 9000, delay=300, corrupted=100).visits, skipping.visits
    )


@pytest.mark.parametrize("algorithm", ["label-ts", "seg-ts", "pr-lsvi"])
@pytest.mark.parametrize("option", ["delay", "corrupted"])
def test_learners_without_totals_are_refused(algorithm, option):
    with pytest.raises(abfsim.InputError, match=f"{option} acts on totals"):
        abfsim.run(abfsim.make_env("gap"), algorithm, 1, **{option: 1})
    with pytest.raises(abfsim.InputError, match=f"{option} must be a whole number"):
        abfsim.run(abfsim.make_env("gap"), "re-lsvi", 1, **{option: -1})


def test_a_study_keeps_them_apart_and_tunes_under_them(tmp_path):
    env = [{"name": "phases", "instances": 2, "delay": [0, 5]}]
    study = {"env": env, "algo": "u-po", "episodes": 50, "corrupted": 3, "tune": {"trials": 2}}
    pools = abfsim.pool(abfsim.run_study(study, out=tmp_path))
    names = [pooled.environment.replace(":instances=2", "") for pooled in pools]
    assert names == ["phases (corrupted=3)", "phases (delay=5, corrupted=3)"]
    assert pools[0].dynamic_regret.shape[0] == 2
    assert len(list((tmp_path / "tuning").glob("*.json"))) == 2
    with pytest.raises(abfsim.InputError, match="option corrupted is 3 there and 4 here"):
        abfsim.run_study(study | {"corrupted": 4}, out=tmp_path)
