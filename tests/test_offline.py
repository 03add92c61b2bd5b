"""PARTED against its reference, and what pessimism buys."""

import dataclasses
import pickle

import numpy as np
import pytest

import abfsim
from abfsim.offline import estimators, forms
from tests import instances, tasks
from tests.conftest import ROOT
from tests.lockstep import assert_close, assert_greedy
from tests.reference.parted import fit_log, outcome_rewards, parted


def episodes_of(log, low, span):
    ends = np.cumsum(log.lengths)
    for length, end, total in zip(log.lengths, ends, log.totals, strict=True):
        states = log.states[end - length : end].tolist() + [-1] * int(length < log.horizon)
        yield states, log.actions[end - length : end].tolist(), (total - length * low) / span


@pytest.mark.parametrize("sparse_cost", [0, 10**9])
@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (instances.linear, {}),
        (instances.signed_linear, {"clip": "tight", "beta_r": 0.1}),
        (instances.stationary_linear, {"tied": True}),
        (instances.tabular, {"ridge_r": 2.0, "ridge_p": 0.1}),
        (lambda: instances.tabular(2, 2), {}),
        (instances.ending, {"beta_clip": 0.3}),
        (instances.ending, {"tied": True}),
    ],
)
def test_matches_the_reference(build, settings, sparse_cost, monkeypatch):
    monkeypatch.setattr(estimators, "_SPARSE_COST", sparse_cost)  # both routes to Λ
    env = build()
    log, (low, high) = abfsim.simulate_log(env, episodes=150), env.reward_range
    settings = {"ridge_r": 1.0, "reward_features": "pair"} | settings
    fit = abfsim.fit_offline(log, reward_range=(low, high), offered=env.offered, **settings)
    features = env.features / max(1, np.linalg.norm(env.features, axis=2).max())
    episodes, span = list(episodes_of(log, low, high - low)), high - low
    known = {"ended_reward": -low / span, "offered": env.offered[0]}
    assert fit.parameters.pop("reward_features") == "pair"
    plan = parted(episodes, features, env.horizon, **fit.parameters, **known)
    assert_greedy(fit.policy, plan.q)
    if "clip" not in settings and "beta_clip" not in settings:
        values = plan.q[0].max(axis=1)[[states[0] for states, _, _ in episodes]]
        assert_close(fit.value, span * values.mean() + env.horizon * low)
    ridges = {name: fit.parameters[name] for name in ("ridge_r", "ridge_p", "tied")}
    theta = fit_log(episodes, features, env.horizon, **ridges).reward_estimate()
    assert_close(fit.rewards - span * np.einsum("sad,hd->hsa", features, theta), low)
    assert_close(np.einsum("sad,hd->hsa", env.features, fit.reward_estimate), fit.rewards)


def loss(env, policy):
    uniform = env.policy_value(np.full((env.states, env.actions), 1 / env.actions))
    return (env.optimal_value - env.policy_value(policy)) / (env.optimal_value - uniform)


@pytest.mark.parametrize("seed", range(5))
def test_ten_thousand_uniform_episodes_nearly_give_the_optimum(seed):
    env = abfsim.make_env("random-linear", seed=seed)
    assert loss(env, abfsim.fit_offline(abfsim.simulate_log(env, episodes=1e4)).policy) <= 0.05


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("form", ["next-state", "additive", "outcome"])
def test_rewards_of_outcomes_match_the_reference(form, tied):
    env = instances.ending()
    log, (low, high) = abfsim.simulate_log(env, episodes=150), env.reward_range
    last_states = np.random.default_rng(0).integers(-1, 2, len(log))
    fit = abfsim.fit_offline(
        dataclasses.replace(log, last_states=last_states),
        reward_range=(low, high),
        offered=env.offered,
        tied=tied,
        reward_features=form,
    )
    episodes, whole = list(episodes_of(log, low, high - low)), []
    for (states, actions, total), last in zip(episodes, last_states.tolist(), strict=True):
        named = None if last < 0 else last
        arrival = ("end", named) if len(actions) < env.horizon else named
        whole.append(([*states[: len(actions)], arrival], actions, total))
    rewards, visits = outcome_rewards(whole, fit.policy.shape, form, tied, 1e-3 if tied else 1.0)
    assert_close(fit.rewards, low + (high - low) * rewards)
    assert fit.parameters.pop("reward_features") == form
    known = {"ended_reward": -low / (high - low), "offered": env.offered[0]}
    known["rewards"] = rewards - 0.3 / np.sqrt(visits + 1)
    plan = parted(episodes, env.features, env.horizon, **fit.parameters, **known)
    assert_greedy(fit.policy, plan.q)


@pytest.mark.parametrize("seed", range(4))
def test_too_many_outcomes_to_try_still_give_the_best_policy(seed, monkeypatch):
    monkeypatch.setattr(forms, "_MOST_OUTCOMES", 0)
    rng = np.random.default_rng(seed)
    env = abfsim.TabularMDP(rng.dirichlet(np.ones(4), (4, 3)), rng.random((4, 3, 4)), horizon=4)
    log = abfsim.simulate_log(env, episodes=3e5, seed=seed)
    with pytest.warns(abfsim.InputNote, match="more outcomes .* tied=false"):
        untied = abfsim.fit_offline(log, tied=True)
    tied = abfsim.fit_offline(log, tied=True, reward_features="outcome")
    assert [fit.parameters["tied"] for fit in (untied, tied)] == [False, True]
    assert max(loss(env, fit.policy) for fit in (untied, tied)) < 0.003


def test_only_the_right_reward_features_learn_an_inventory():
    env = tasks.inventory(room=8, orders=6, horizon=10)
    log = abfsim.simulate_log(env, episodes=3e4)
    fits = (abfsim.fit_offline(log, tied=True, reward_features=f) for f in ("pair", "additive"))
    by_pair, additive = (loss(env, fit.policy) for fit in fits)
    assert additive < 0.02 < 0.05 < by_pair


def stop_or_walk(steps, shift=0.0):
    """Stopping at once pays 1, and walking to the end 2. Giving up on the way pays nothing."""
    moves = np.column_stack([np.full(steps, -1), [*range(1, steps), -1]])
    rewards = np.zeros((steps, 2))
    rewards[0, 0], rewards[-1, 1] = 1, 2
    return abfsim.TabularMDP(moves, rewards + shift, steps, can_end=True, layout="sas")


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("steps", [4, 40])
@pytest.mark.parametrize("has_features", [False, True])
def test_a_long_way_is_not_penalised_for_what_no_log_can_identify(steps, tied, has_features):
    env = stop_or_walk(steps)
    walk = np.array([0.5, *[1 - 1 / steps] * (steps - 1)])
    log = abfsim.simulate_log(env, np.column_stack([1 - walk, walk]), episodes=2e4)
    features = env.features @ (np.eye(env.dim) + 0.1) if has_features else None
    fit = abfsim.fit_offline(log, features, tied=tied)
    assert (env.policy_value(fit.policy), fit.parameters["tied"]) == (2, tied)
    assert 1.5 < fit.value <= 2


@pytest.mark.parametrize("tied", [False, True])
def test_a_reward_far_above_every_episodes_average_is_not_clipped(tied):
    """The first action chooses between two long corridors, at whose ends lie 80 and 100."""
    moves = np.array([[1, 2], *([state + 2] * 2 for state in range(1, 57)), *[[-1, -1]] * 2])
    rewards = np.zeros(moves.shape)
    rewards[-2:] = [[80, 0], [0, 100]]
    env = abfsim.TabularMDP(moves, rewards, 30, can_end=True)
    fit = abfsim.fit_offline(abfsim.simulate_log(env, episodes=2000), tied=tied)
    assert (env.policy_value(fit.policy), fit.value) == (100, pytest.approx(100, abs=10))


def test_a_last_step_that_is_known_not_to_have_ended_biases_no_reward():
    """Each step ends the episode with the chance ½, and pays 1 only then."""
    lengths, ended = np.tile([1, 1, 2, 2], 500), np.tile([True, True, True, False], 500)
    zeros = np.zeros(lengths.sum(), int)
    log = abfsim.Log(zeros, zeros, lengths, 1.0 * ended, 2, range(1), range(1), ended=ended)
    fit = abfsim.fit_offline(log, tied=True, reward_features="outcome")
    assert fit.rewards[0, 0, 0] == pytest.approx(0.5, abs=1e-3)


def varying(what):
    """A table of which only the rewards, or only the transitions, change with the step."""
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(3), (4, 3, 2)), rng.random((4, 3, 2))
    if what == "rewards":
        return abfsim.TabularMDP(transitions[0], rewards, 4)
    return abfsim.TabularMDP(transitions, rewards[0])


@pytest.mark.parametrize("what", ["rewards", "transitions"])
def test_a_log_that_contradicts_tied_is_fitted_untied(what):
    log = abfsim.simulate_log(varying(what), episodes=1e4)
    with pytest.warns(abfsim.InputNote, match="its steps differ"):
        asked = abfsim.fit_offline(log, tied=True)
    untied = abfsim.fit_offline(log)
    assert (asked.parameters, asked.value) == (untied.parameters, untied.value)
    assert "steps differ" in untied.notes[1] and "tied=true" not in untied.notes[1]


@pytest.mark.parametrize("episodes", [30, 3000])
@pytest.mark.parametrize("build", [tasks.gridworld, tasks.queue, tasks.inventory, tasks.machine])
def test_a_log_of_like_steps_does_not_contradict_tied(build, episodes):
    for seed in range(3):
        log = abfsim.simulate_log(build(seed), episodes=episodes, seed=seed)
        assert not forms.against_tying(log, has_features=False)


def test_a_log_keeps_the_states_that_its_episodes_ended_in(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "episode,step,state,action,total_reward\n"
        "a,1,ice,left,\na,2,goal,,1\nb,1,ice,left,\nb,2,ice,up,0\nc,1,ice,up,\nc,2,hole,,0\n"
    )
    for _ in range(2):
        log = abfsim.load_log(path)
        assert log.state_labels == ("goal", "hole", "ice")
        assert (log.last_states.tolist(), log.totals.tolist()) == ([0, -1, 1], [1, 0, 0])
        log.save(path)


@pytest.mark.slow
def test_pessimism_wins_where_the_log_barely_covers_some_actions():
    losses = []
    for seed in range(20):
        env = abfsim.make_env("random-linear", seed=seed)
        best = abfsim.fit_offline(abfsim.simulate_log(env, episodes=2e4)).policy
        log = abfsim.simulate_log(env, 0.98 * best + 0.02 / env.actions, episodes=300)
        fits = (abfsim.fit_offline(log, beta_r=beta, beta_p=beta) for beta in (0.3, 0))
        losses.append([loss(env, fit.policy) for fit in fits])
    pessimistic, plain = np.mean(losses, axis=0)
    assert pessimistic < 0.9 * plain


def test_the_command_answers_in_the_logs_own_labels(cli, tmp_path):
    env = abfsim.load_env(ROOT / "examples/data/machine.csv", horizon=4)
    abfsim.simulate_log(env, episodes=5000).save(tmp_path / "log.csv")
    status, text, _ = cli("offline", tmp_path / "log.csv", "--out", tmp_path)
    assert status == 0
    assert "Coverage" in text
    assert "cannot identify" in text
    policy = (tmp_path / "policy.csv").read_text()
    assert "\n1,worn,service," in policy
    assert ",new,service," not in policy  # the log never offers it


def test_a_fit_can_be_pickled():
    fit = abfsim.fit_offline(abfsim.simulate_log(instances.tabular(), episodes=50))
    twin = pickle.loads(pickle.dumps(fit))
    assert (twin.value, twin.notes) == (fit.value, fit.notes)


def test_features_must_fit_the_log():
    log = dataclasses.replace(abfsim.simulate_log(instances.linear(), episodes=5), features=None)
    with pytest.raises(abfsim.InputError, match="11 states and 3 actions"):
        abfsim.fit_offline(log, np.ones((10, 3, 2)))
    with pytest.raises(abfsim.InputError, match="outcome needs one-hot features"):
        abfsim.fit_offline(log, np.ones((11, 3, 2)), reward_features="outcome")
    function = instances.linear().features.__getitem__
    with pytest.raises(abfsim.InputError, match="only an agent takes a function"):
        abfsim.fit_offline(log, function)
    with pytest.raises(abfsim.InputError, match="a feature function cannot take"):
        abfsim.RELSVI().agent(function, 4).observe_log(log)


def test_only_the_default_clip_widens_with_a_reward_beyond_the_range():
    log = abfsim.simulate_log(abfsim.make_env("deepsea", size=4), episodes=2000)
    default, given = (abfsim.fit_offline(log, beta_clip=clip) for clip in (None, 10))
    assert default.parameters["beta_clip"] > given.parameters["beta_clip"] == 10


@pytest.mark.parametrize("seed", [41, 45, 55, 74, 95])
def test_a_rare_reward_is_not_taken_for_steps_that_differ(seed):
    """On these logs, the fit's error leaves small residuals of one sign where no total is noisy."""
    log = abfsim.simulate_log(abfsim.make_env("riverswim", horizon=8), episodes=1000, seed=seed)
    assert abfsim.fit_offline(log, tied=True).parameters["tied"]
