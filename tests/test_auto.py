"""preset=auto and reward_features as users meet them."""

import dataclasses
import tracemalloc

import gymnasium
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import abfsim
from abfsim.models.mdp import model_of
from tests import instances, tasks
from tests.lockstep import assert_close
from tests.test_agents import ENV, TABLE, play

AUTO = "re-lsvi:preset=auto"


def chosen(env, algorithm):
    parameters = abfsim.Experiment(env, algorithm, 1).parameters
    return [parameters[name] for name in ("tied", "hold", "reward_features")]


def test_it_chooses_only_what_was_not_given():
    env = tasks.inventory()
    assert chosen(env, AUTO) == [True, 0.25, "additive"]
    assert chosen(env, "repo-tabular:preset=auto") == [True, 0.25, "additive"]
    assert chosen(instances.linear(), AUTO) == [False, 0.25, "pair"]
    given = abfsim.RELSVI(preset="auto", tied=False, hold=0, reward_features="pair")
    assert chosen(env, given) == chosen(env, str(given)) == [False, 0, "pair"]
    changed = dataclasses.replace(abfsim.RELSVI(preset="auto"), segments=2)
    assert (str(changed), chosen(env, changed)) == (AUTO + ",segments=2", [True, 0.25, "additive"])
    replaced = dataclasses.replace(abfsim.RELSVI(), preset="auto")
    assert (replaced, chosen(env, replaced)) == (abfsim.RELSVI(preset="auto"), chosen(env, AUTO))


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
def test_the_preset_only_fills_in_values(name):
    auto = abfsim.run(env := tasks.machine(), f"{name}:preset=auto", 2000)
    spelt_out = abfsim.make_algorithm(name, **auto.parameters | {"preset": "practical"})
    assert np.array_equal(abfsim.run(env, spelt_out, 2000).regret, auto.regret)


def test_too_many_outcomes_get_additive_rewards_and_a_note():
    rng = np.random.default_rng(0)
    env = tasks.table(rng.dirichlet(np.ones(60), (60, 2)), rng.normal(size=(60, 2, 60)), 3, "big")
    with pytest.warns(abfsim.InputNote, match="7,200 outcomes.*additive"):
        assert chosen(env, AUTO) == [True, 0.25, "additive"]
        assert abfsim.Experiment(env, "re-lsvi", 1).label == f"{AUTO},reward_features=additive"


@given(st.integers(0, 2**32), st.sampled_from(["pair", "next-state", "additive", "outcome"]))
def test_the_smallest_form_that_fits_is_found(seed, form):
    rng = np.random.default_rng(seed)
    by_pair, by_state = rng.normal(size=(6, 3, 1)), rng.normal(size=6)
    terms = {"pair": by_pair, "next-state": by_state, "additive": by_pair + by_state}
    rewards = np.zeros((6, 3, 6)) + terms.get(form, rng.normal(size=(6, 3, 6)))
    env = tasks.table(
        rng.dirichlet(np.ones(6), (6, 3)), 10.0 ** rng.integers(-9, 9) * rewards, 3, ""
    )
    assert model_of(env).reward_form == form


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
@pytest.mark.parametrize("unit", [2.0**-14, 2.0**20])
def test_the_unit_of_the_rewards_changes_no_episode(name, unit):
    plain, scaled = (
        abfsim.run(tasks.machine(unit=own), f"{name}:preset=auto", 3000) for own in (1, unit)
    )
    assert_close(scaled.regret / unit, plain.regret)
    assert_close(scaled.tail_regret, plain.tail_regret)


@pytest.mark.parametrize("build", [tasks.gridworld, tasks.queue, tasks.machine])
def test_it_learns_tasks_in_their_own_units(build):
    assert abfsim.run(build(seed=9), AUTO, 1e5, 2).tail_regret.max() < 0.01


def test_only_features_of_outcomes_pay_a_reward_to_the_step_that_earned_it():
    """Action 0 pays 1 if it leads to state 1, and so ½ on average. Action 1 pays nothing."""
    rng, differences = np.random.default_rng(0), []
    for form in ("pair", "outcome"):
        algorithm = abfsim.RELSVI(tied=True, ridge_r=1e-6, reward_features=form)
        agent = algorithm.agent(abfsim.one_hot_features(2, 2), 3)
        for actions in rng.integers(2, size=(3000, 3)):
            states = [0, *((actions == 0) * rng.integers(2, size=3))]
            agent.observe(states, actions, sum(states))
        differences.append(np.subtract(*agent.reward_estimate[0].reshape(2, 2)[0]))
    assert differences[0] < 0.3
    assert differences[1] == pytest.approx(0.5, abs=0.03)


def test_the_state_in_which_an_episode_ended_survives_saving(tmp_path):
    env = abfsim.from_gymnasium("FrozenLake-v1", 20)
    env.save(tmp_path / "lake.npz")
    again = abfsim.load_env(tmp_path / "lake.npz")
    assert np.array_equal(*(abfsim.run(own, AUTO, 3000).regret for own in (env, again)))
    assert model_of(again).naming_endings() is not model_of(again)


def test_one_hot_features_of_a_table_are_the_table():
    runs = (abfsim.run(TABLE, AUTO, 1000, features=own) for own in (None, TABLE.features))
    assert np.array_equal(*(run.regret for run in runs))


def test_good_bad_has_the_published_values():
    env = abfsim.make_env("good-bad")
    assert_close([env.optimal_value, env.policy_value(np.full((9, 5), 0.2))], [39.6, -23.76])


@pytest.mark.parametrize("segments", [1, 10, 100])
def test_good_bad_is_learnt_from_sums(segments):
    result = abfsim.run(abfsim.make_env("good-bad", size=1), f"{AUTO},segments={segments}", 1000, 8)
    assert result.regret[:, -1].mean() < 1500


def test_counts_take_room_for_the_transitions_that_a_model_has():
    states, rng = 2000, np.random.default_rng(0)
    entries = np.repeat(np.arange(states), 3)
    transitions = [
        scipy.sparse.csr_matrix(
            (np.full(3 * states, 1 / 3), (entries, rng.integers(states, size=3 * states))),
            (states, states),
        )
        for _ in range(4)
    ]
    env = abfsim.TabularMDP(transitions, rng.uniform(size=(states, 4)), 20)
    abfsim.run(env, "ucbvi", 1)
    tracemalloc.start()
    abfsim.run(env, "ucbvi", 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8  # a dense table of counts would take 2.6e9


@pytest.mark.parametrize(
    ("name", "features"),
    [
        (AUTO, TABLE.features),
        (AUTO, ENV.features),
        (AUTO, ENV.features.__getitem__),
        ("repo:preset=auto,tied=false,hold=1", TABLE.features),
        ("re-lsvi:reward_features=additive", TABLE.features),
    ],
)
def test_a_saved_agent_goes_on_as_it_would_have(name, features, tmp_path):
    agent = abfsim.make_algorithm(name).agent(features, 4)
    play(agent, 70)
    agent.save(tmp_path / "agent.npz")
    loaded = abfsim.load_agent(tmp_path / "agent.npz", features if callable(features) else None)
    assert np.array_equal(agent.reward_estimate, loaded.reward_estimate)
    assert play(loaded, 30, seed=1) == play(agent, 30, seed=1)


@pytest.mark.parametrize(
    "name",
    [
        AUTO,
        "repo:preset=auto,tied=false",
        "re-lsvi:reward_features=outcome,segments=2",
        "repo:reward_features=outcome,hold=1,segments=2",
    ],
)
def test_an_agent_that_runs_out_of_room_for_outcomes_is_one_that_had_enough(name, tmp_path):
    settings, rng = abfsim.make_algorithm(name), np.random.default_rng(0)
    small, ample = (
        settings.agent(abfsim.one_hot_features(5, 2), 3, max_outcomes=n) for n in (1, 99)
    )
    for _ in range(150):
        episode = rng.integers(5, size=4), rng.integers(2, size=3), rng.random(settings.segments)
        for agent in (small, ample):
            agent.observe(*episode)
    small.save(tmp_path / "agent.npz")
    for agent in (small, abfsim.load_agent(tmp_path / "agent.npz")):
        np.testing.assert_allclose(agent.reward_estimate, ample.reward_estimate, atol=1e-4)


@pytest.mark.parametrize("hold", [0, 1])
@pytest.mark.parametrize("form", ["next-state", "additive", "outcome"])
def test_episodes_without_their_last_state_bias_no_reward(form, hold):
    """Arriving in state 1 pays 1. Action 0 does that with the chance 0.8, and action 1 with 0.3."""
    settings, rng = (
        abfsim.RELSVI(preset="auto", reward_features=form, hold=hold),
        np.random.default_rng(0),
    )
    agent = settings.agent(abfsim.one_hot_features(2, 2), 2)
    for actions in rng.integers(2, size=(3000, 2)):
        arrivals = rng.random(2) < np.where(actions, 0.3, 0.8)
        agent.observe([rng.integers(2), int(arrivals[0])], actions, arrivals.sum())
    np.testing.assert_allclose(
        agent.reward_estimate[0].reshape(2, 2).mean(axis=0), [0.8, 0.3], atol=0.05
    )


def test_gymnasium_supplies_what_its_table_says_of_the_rewards():
    lake = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: 1e-4 * r)
    returns = abfsim.run_gymnasium(lake, AUTO, horizon=20, episodes=1500)
    assert returns.label == AUTO
    assert returns.agents[0].parameters["reward_features"] == "additive"
    assert returns.advice is None
    assert returns.returns[:, 1000:].mean() > 0.1e-4


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
@pytest.mark.parametrize("unit", [50, -50])
def test_without_a_table_random_episodes_show_the_range_of_the_rewards(name, unit):
    pole = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: unit * r)
    features = abfsim.FourierFeatures([-3] * 4, [3] * 4, actions=2, count=4)
    (agent,) = abfsim.run_gymnasium(pole, name, features, horizon=5, episodes=20).agents
    assert agent.value == pytest.approx(5 * unit, rel=0.3)


def test_gymnasium_says_when_a_learner_is_no_better_than_uniform():
    with pytest.warns(UserWarning, match="no better than uniform.*preset=auto"):
        abfsim.run_gymnasium(
            "FrozenLake-v1", "re-lsvi:tied=true,beta_r=99", horizon=20, episodes=200
        )


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("re-lsvi:reward_features=outcome", {}, "needs one-hot features"),
        ("re-lsvi:reward_features=next_state", {}, "next-state"),
        ("repo:preset=auto,warmup=5", {}, "has no warmup"),
        (AUTO, {"evaluate": 0.5}, "leave out evaluate"),
    ],
)
def test_bad_input(algorithm, options, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run(ENV, algorithm, 10, **options)
