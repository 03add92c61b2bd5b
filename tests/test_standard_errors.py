"""What a log identifies, how well, and an agent that starts from one."""

import dataclasses

import numpy as np
import pytest

import abfsim
from tests import instances, tasks
from tests.lockstep import assert_close
from tests.reference.parted import fit_log
from tests.test_offline import episodes_of


@pytest.mark.parametrize(
    ("build", "tied", "episodes"),
    [
        (instances.stationary_linear, True, 50),
        (instances.tabular, True, 40),
        (instances.ending, False, 60),
    ],
)
def test_errors_match_the_formula_on_the_whole_design(build, tied, episodes):
    log = abfsim.simulate_log(env := build(), episodes=episodes)
    fit = abfsim.fit_offline(log, tied=tied, offered=env.offered, reward_features="pair")
    data = fit_log(list(episodes_of(log, 0, 1)), env.features, env.horizon, tied=tied)
    rows, inverse = data.reward_rows, np.linalg.pinv(data.reward_rows)
    targets = np.kron(np.eye(data.groups), env.features.reshape(-1, env.dim))
    hat, weights = rows @ inverse, targets @ inverse
    squares = (log.totals - hat @ log.totals) ** 2
    noise = squares + hat.diagonal() * squares.sum() / (len(log) - hat.trace())
    moved = weights @ log.totals - fit.rewards[: data.groups].ravel()
    is_identified = np.abs(weights @ rows - targets).max(axis=1) < 1e-8
    expected = np.where(is_identified, np.sqrt(weights**2 @ noise + moved**2), np.inf)
    assert is_identified.any()
    assert_close(fit.reward_error[: data.groups].ravel(), expected)


def test_untied_totals_identify_no_reward_and_an_unseen_pair_shows_none():
    log = abfsim.simulate_log(env := instances.tabular(), episodes=2000)
    fit = abfsim.fit_offline(log, offered=env.offered)
    table = fit.to_pandas()
    assert np.isinf(fit.reward_error).all()
    assert "identifies 0 of" in fit.notes[1]
    assert table["estimated_reward"].isna().equals(table["visits"] == 0)
    assert (table["visits"] == 0).any() and table["standard_error"].isna().all()
    assert abfsim.fit_offline(log, tied=True).to_pandas()["identified"].all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "episodes"),
    [
        (instances.tabular, 100),
        (instances.tabular, 3000),
        (instances.stationary_linear, 300),
        (lambda: instances.tabular(horizon=1, actions=6), 300),
        (lambda: abfsim.make_env("riverswim", horizon=8), 1000),
    ],
)
def test_the_intervals_cover_identifiable_rewards(build, episodes):
    truth, covered = instances.dense(env := build())[1][0], []
    for seed in range(100):
        log = abfsim.simulate_log(env, episodes=episodes, seed=seed)
        fit = abfsim.fit_offline(log, tied=True)
        is_covered = np.abs(fit.rewards[0] - truth) <= 1.96 * fit.reward_error[0]
        covered += is_covered[np.isfinite(fit.reward_error[0])].tolist()
    print(np.mean(covered))
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_reward_of_outcomes_is_as_uncertain_as_their_shares():
    arrivals = np.arange(400) % 4 // 3
    zeros, ones = np.zeros(400, int), np.ones(400, int)
    log = abfsim.Log(zeros, zeros, ones, 1.0 * arrivals, 1, range(2), range(1), None, 0, arrivals)
    fit = abfsim.fit_offline(log, reward_features="outcome", ridge_r=1e-9)
    assert fit.reward_error[0, :, 0] == pytest.approx([np.sqrt(0.25 * 0.75 / 400), np.inf])


@pytest.mark.parametrize("build", [instances.linear, instances.ending])
def test_an_agent_that_starts_from_a_log_has_the_offline_estimate(build):
    log = abfsim.simulate_log(env := build(), episodes=200)
    options = {"reward_range": env.reward_range, "offered": env.offered}
    agent = abfsim.RELSVI(ridge_r=1).agent(env.features, env.horizon, **options)
    agent.observe_log(log)
    assert agent.episodes == 200
    fit = abfsim.fit_offline(log, ridge_r=1, reward_features="pair", **options)
    assert_close(agent.reward_estimate, fit.reward_estimate)


def test_a_rejected_log_changes_nothing():
    log = abfsim.simulate_log(env := instances.ending(), episodes=50)
    states, actions = log.states.copy(), log.actions.copy()
    states[-1] = actions[-1] = 0
    agent = abfsim.RELSVI().agent(env.features, env.horizon, offered=env.offered)
    mistakes = {
        "action 0 in state 0": dataclasses.replace(log, states=states, actions=actions),
        "has 3 states, and the agent 4": dataclasses.replace(log, state_labels="abc"),
        "length of an episode": abfsim.simulate_log(instances.ending(9), episodes=50),
        "must come from load_log": "log.csv",
    }
    for message, own in mistakes.items():
        with pytest.raises(abfsim.InputError, match=message):
            agent.observe_log(own)
    assert agent.episodes == 0


FORMS = ("pair", "next-state", "additive", "outcome")


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_rewards_is_found_from_the_log(form):
    log = abfsim.simulate_log(env := tasks.of_form(form, noise_scale=0.1), episodes=4000)
    fit = abfsim.fit_offline(log, tied=True)
    assert fit.parameters["reward_features"] == form
    assert (np.abs(fit.rewards - env.rewards) < 4 * fit.reward_error).all()
    assert fit.reward_error.max() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [300, 1500, 5000])
@pytest.mark.parametrize("form", FORMS)
def test_the_intervals_cover_rewards_of_each_form(form, episodes):
    covered = []
    for seed in range(200):
        log = abfsim.simulate_log(env := tasks.of_form(form, seed), episodes=episodes, seed=seed)
        fit = abfsim.fit_offline(log, tied=True)
        covered.append(np.abs(fit.rewards - env.rewards) <= 1.96 * fit.reward_error)
    print(f"\n{form}, {episodes}: {np.mean(covered):.3f}")
    assert 0.9 <= np.mean(covered) <= 0.99
