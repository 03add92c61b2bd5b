"""Rewards outside [0, 1]: shifted, forbidden, huge or out of their stated range."""

import dataclasses
import json

import numpy as np
import pytest
import scipy.sparse

import abfsim
from abfsim.models.scale import RewardScale
from tests.instances import fingerprint
from tests.lockstep import Lockstep, assert_close, assert_greedy
from tests.reference.relsvi import RELSVI
from tests.test_models import P, R

THETA = np.array([0.8, -1.0])
FEATURES = np.random.default_rng(0).uniform(0, 0.7, (12, 3, 2))  # no constant lies in their span
RANGE = (-0.7, 0.56)


def signed(horizon, lift=0.0):
    transitions, initial = np.full((12, 3, 12), 1 / 12), np.full(12, 1 / 12)
    return abfsim.TabularMDP(transitions, FEATURES @ (THETA + lift), horizon, initial=initial)


@pytest.mark.parametrize("lift", [0, 5])
@pytest.mark.parametrize("tied", [False, True])
def test_a_fit_recovers_theta_without_a_constant_feature(tied, lift):
    env = signed(3, lift)
    fit = abfsim.fit_offline(abfsim.simulate_log(env, episodes=50_000), FEATURES, tied=tied)
    assert fit.reward_estimate == pytest.approx(np.tile(THETA + lift, (3, 1)), abs=0.003)
    assert fit.rewards == pytest.approx(env.rewards, abs=0.003)
    assert env.policy_value(fit.policy) == pytest.approx(env.optimal_value, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo", "re-lsvi:clip=tight", "lsvi-ucb"])
@pytest.mark.parametrize(("horizon", "lift"), [(1, 0), (4, 0), (4, 5)])
def test_a_run_learns_without_a_constant_feature(algorithm, horizon, lift):
    env = signed(horizon, lift)
    result = abfsim.run(env, algorithm, 50_000, features=FEATURES, diagnostics=True)
    assert result.tail_regret[0] < 0.02
    overestimate = np.diff(result.diagnostics["estimation_term"][0]) / np.diff(result.episodes)
    assert abs(overestimate[-1]) < 0.05 * (1 + lift) * horizon  # so V̂ is in the user's units


def test_an_unshifted_run_matches_the_reference_on_plain_rewards():
    run = Lockstep(signed(3), "re-lsvi", 40, FEATURES, is_shifted=False)
    constants = run.pick("beta_p", "beta_clip", "clip", "ridge_r", "ridge_p")
    reference = RELSVI(run.features, 3, centres=True, **constants)
    for played in run:
        assert_close(played.estimate, reference.estimators.reward_estimate())
        plan = reference.plan(played.start, run.noise())
        assert_close(played.values, plan.values)
        assert_greedy(played.policy, plan.q[played.chosen])
        reference.observe(*run.observed(played))


def teach(agent, episodes, states=12, features=FEATURES, segments=1):
    rng = np.random.default_rng(episodes)
    for _ in range(episodes):
        visited, actions = rng.integers(states, size=4), rng.integers(3, size=4)
        rewards = features[visited, actions] @ THETA
        agent.observe(visited, actions, rewards.reshape(segments, -1).sum(axis=1))


@pytest.mark.parametrize("name", ["re-lsvi", "repo:tied=true", "re-lsvi:segments=2"])
def test_both_agents_recover_theta_even_if_a_constant_fits_the_first_states(name, tmp_path):
    features, settings = FEATURES.copy(), abfsim.make_algorithm(name, scaled_features=False)
    features[:4] *= 0.7 / features[:4].sum(axis=2, keepdims=True)
    estimates = []
    for given in (features, features.__getitem__):
        agent = settings.agent(given, 4, reward_range=RANGE)
        for episodes, states in ((20, 4), (30, 12), (3000, 12)):
            teach(agent, episodes, states, features, settings.segments)
            agent.save(tmp_path / "agent.npz")
            agent = abfsim.load_agent(tmp_path / "agent.npz", given if callable(given) else None)
        estimates.append(agent.reward_estimate)
    assert_close(*estimates)
    assert estimates[0] == pytest.approx(np.tile(THETA, (4, 1)), abs=0.05)


@pytest.mark.parametrize("kind", [abfsim.TileCoding, abfsim.FourierFeatures])
def test_an_agent_on_a_feature_function_estimates_rewards_in_the_users_units(kind):
    features, rng = kind([0, 0], [1, 1], 2), np.random.default_rng(0)
    settings = abfsim.RELSVI(preset="practical", tied=True)
    agent = settings.agent(features, 2, reward_range=(-1, 0), max_states=9)
    for _ in range(500):
        agent.observe(rng.random((2, 2)), rng.integers(2, size=2), -2)
    assert features([0.5, 0.5]) @ agent.reward_estimate[0] == pytest.approx([-1, -1], abs=0.1)


def test_an_agent_stored_with_a_shift_goes_on_until_a_feature_rules_it_out(tmp_path, monkeypatch):
    features = FEATURES.copy()
    features[:4] *= 0.7 / features[:4].sum(axis=2, keepdims=True)
    with monkeypatch.context() as patch:
        patch.setattr(RewardScale, "unshifted", lambda scale: scale)
        settings = abfsim.RELSVI(preset="practical")
        stored = settings.agent(features.__getitem__, 4, reward_range=RANGE)
    teach(stored, 1, 1, features)
    stored.save(tmp_path / "agent.npz")
    agent = abfsim.load_agent(tmp_path / "agent.npz", features.__getitem__)
    teach(agent, 20, 4, features)
    with pytest.raises(abfsim.InputError, match="cannot go on"):
        agent.observe([0, 1, 2, 9], [0, 0, 0, 0], 0.0)
    assert agent.episodes == 21


def test_work_stored_with_the_wrong_shift_opens_and_says_why_it_cannot_go_on(tmp_path, monkeypatch):
    def run(episodes, out=None):
        return abfsim.run(signed(2), "re-lsvi", episodes, features=FEATURES, out=out).regret

    with monkeypatch.context() as patch:
        patch.setattr("abfsim.learners.encoding.spans_constant", lambda *_: True)
        stored = run(100, tmp_path)
        abfsim.RELSVI().agent(FEATURES, 4, reward_range=RANGE).save(tmp_path / "agent.npz")
        patch.setattr(RewardScale, "unshifted", lambda scale: scale)
        patch.setattr("abfsim.agents.agents.misses_constant", np.zeros_like)
        on_function = abfsim.RELSVI().agent(FEATURES.__getitem__, 4, reward_range=RANGE)
        teach(on_function, 5)
        on_function.save(tmp_path / "function.npz")
    assert np.array_equal(abfsim.load(tmp_path)[0].regret, stored)
    reason = "cannot go on.*biases θ̂. Start it afresh"
    with pytest.raises(abfsim.InputError, match=reason):
        run(200, tmp_path)
    for name, function in (("agent", None), ("function", FEATURES.__getitem__)):
        with pytest.warns(abfsim.InputNote, match=reason):
            agent = abfsim.load_agent(tmp_path / f"{name}.npz", function)
        assert agent.act(0, 0) in range(3)
        with pytest.raises(abfsim.InputError, match=reason):
            teach(agent, 1)
    assert np.array_equal(agent.reward_estimate, on_function.reward_estimate)


OFFERED = np.array([[1, 1], [0, 1], [1, 1], [1, 0]], bool)
FORBIDDING = np.where(OFFERED, R, -np.inf)
BY_OUTCOME = np.repeat(FORBIDDING[:, :, None], 4, 2)


@pytest.mark.parametrize(
    ("transitions", "rewards", "options"),
    [
        (P, FORBIDDING, {}),
        (P, FORBIDDING, {"offered": OFFERED}),
        (P * OFFERED[:, :, None], [FORBIDDING] * 3, {}),
        (P, BY_OUTCOME, {}),
        (P, scipy.sparse.csr_matrix(BY_OUTCOME.reshape(8, 4)), {}),
    ],
)
def test_minus_infinity_means_not_offered(transitions, rewards, options):
    env = abfsim.TabularMDP(transitions, rewards, 3, noise="none", **options)
    assert fingerprint(env) == fingerprint(
        abfsim.TabularMDP(P, R, 3, offered=OFFERED, noise="none")
    )


def test_minus_infinity_in_a_table_and_for_every_action(tmp_path):
    rows = "state,action,next_state,probability,reward\na,x,a,1,2\na,y,b,1,-Inf\n"
    (tmp_path / "model.csv").write_text(rows)
    env = abfsim.load_env(tmp_path / "model.csv", 3)
    assert (env.optimal_value, env.offered[0, 0].tolist()) == (6, [True, False])
    with pytest.raises(abfsim.InputError, match="state 0 has no action"):
        abfsim.TabularMDP(P, R - np.inf, 3)


def test_huge_rewards_give_the_scaled_regret_or_a_message(cli, tmp_path):
    plain, huge = (abfsim.TabularMDP(P, size * R, 3) for size in (4.0, 2.0**700))
    huge.save(tmp_path / "huge.npz")
    abfsim.run(huge, "re-lsvi", 20, 2, out=tmp_path / "out")
    line = "run --algo re-lsvi --episodes 50 --seeds 2 --json --no-figure --env"
    (record,) = json.loads(cli(line, tmp_path / "huge.npz", "--out", tmp_path / "out")[1])
    expected = abfsim.run(plain, "re-lsvi", 50, 2).regret[:, -1].mean() * 2.0**698
    assert record["regret"] == pytest.approx(expected)
    assert 0 < record["regret_margin"] < np.inf
    for horizon in (3, 30):
        with pytest.raises(abfsim.InputError, match=r"overflow a float.*larger units"):
            abfsim.run(abfsim.TabularMDP(P, 1e307 * R, horizon), "re-lsvi", 100)


@pytest.mark.parametrize("seed", range(20))
def test_a_saved_model_with_large_rewards_loads_again(seed, tmp_path):
    reward, share = np.random.default_rng(seed).uniform([1e7, 0], [2e7, 1]).tolist()
    rows = f"a,x,b,{share},{reward},\na,x,c,{1 - share},{reward},\n"
    rows += f"b,x,b,1,{reward},true\nc,x,c,1,{reward},true\n"
    (tmp_path / "m.csv").write_text(f"state,action,next_state,probability,reward,terminal\n{rows}")
    abfsim.load_env(tmp_path / "m.csv", 4).save(tmp_path / "m.npz")
    assert abfsim.load_env(tmp_path / "m.npz").optimal_value == pytest.approx(2 * reward)


def test_an_agent_refuses_a_total_far_outside_its_range():
    agent = abfsim.RELSVI().agent(FEATURES, 4)
    agent.observe([0] * 4, [0] * 4, -1.5)  # noise can explain that
    with pytest.raises(abfsim.InputError, match=r"-40 over 4 step.*reward_range=\(0, 1\)"):
        agent.observe([0] * 4, [0] * 4, -40)
    log = abfsim.simulate_log(signed(3, 50), episodes=9)
    with pytest.raises(abfsim.InputError, match="far outside"):
        agent.observe_log(dataclasses.replace(log, totals=np.append(np.ones(8), 99)))
    assert agent.episodes == 1


def test_noise_that_an_agent_has_met_before_is_never_refused(tmp_path):
    agent = abfsim.RELSVI().agent(FEATURES, 1)
    for total in np.random.default_rng(0).normal(size=50):
        agent.observe([0], [0], total)
    agent.save(tmp_path / "agent.npz")
    (loaded := abfsim.load_agent(tmp_path / "agent.npz")).observe([0], [0], -5)
    assert loaded.episodes == 51


def test_an_offline_fit_widens_a_range_that_the_log_leaves():
    log = abfsim.simulate_log(signed(3, 50), episodes=9)
    with pytest.warns(abfsim.InputNote, match="far outside"):
        assert abfsim.fit_offline(log, reward_range=(0, 1)).value == abfsim.fit_offline(log).value
