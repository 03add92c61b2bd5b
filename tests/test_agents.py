"""Step-by-step agents."""

import numpy as np
import pytest

import abfsim
from examples import cart_pole, frozen_lake_agent
from tests import instances
from tests.lockstep import Lockstep, assert_close, trajectory

ENV = instances.linear()
TABLE = instances.tabular(11, 3)


def play(agent, episodes, seed=0, as_state=int):
    """On a made-up system with 11 states, whose episodes sometimes end early."""
    rng, played = np.random.default_rng(seed), []
    for _ in range(episodes):
        states = [as_state(state) for state in rng.integers(11, size=rng.choice([3, 5, 5]))]
        actions = [agent.act(step, state) for step, state in enumerate(states[:-1])]
        played.append((*actions, agent.value))
        agent.observe(states, actions, rng.uniform(0, 2))
    return played


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (instances.signed_linear, "re-lsvi"),
        (instances.linear, "repo:warmup=10"),
        (instances.ending, "re-lsvi:tied=true,segments=2"),
        (instances.ending, "repo-tabular"),
    ],
)
def test_an_agent_is_the_simulators_learner(build, name):
    env = build()
    settings = abfsim.make_algorithm(name, preset="practical")
    run = Lockstep(env, settings, 40, has_defaults=True)
    agent = settings.agent(
        env.features,
        env.horizon,
        reward_range=env.reward_range,
        return_bound=env.return_bound,
        offered=env.offered,
    )
    for played in run:
        assert_close(agent.policy(played.start), played.policy)
        assert_close(agent.value, run.span * played.values[played.chosen] + env.horizon * run.low)
        estimated = run.span * np.einsum("sad,hd->hsa", run.features, played.estimate) + run.low
        assert_close(np.einsum("sad,hd->hsa", env.features, agent.reward_estimate) - estimated, 0)
        segments = len(played.observation.feedback)
        states, actions = trajectory(played.observation)
        rewards = run.simulation.world.rewards * (np.arange(env.horizon) < len(actions))
        agent.observe(states, actions, rewards.reshape(segments, -1).sum(axis=1))


def test_a_plan_holds_for_its_episode():
    agent = abfsim.RELSVI().agent(ENV.features, 4)
    policy = agent.policy(2)
    assert np.array_equal(agent.policy(2), policy)
    assert [agent.act(step, 2) for step in range(4)] == policy[:, 2].argmax(axis=1).tolist()


def test_a_held_agent_acts_by_its_present_plan():
    agent = abfsim.RELSVI(preset="auto").agent(abfsim.one_hot_features(3, 4), horizon=2)
    rng, plans = np.random.default_rng(0), set()
    for _ in range(300):
        actions = [[agent.act(step, state) for state in range(3)] for step in range(2)]
        assert actions == agent.policy(2).argmax(axis=2).tolist()
        plans.add(str(actions))
        states = rng.integers(3, size=2).tolist()
        agent.observe(states, [actions[0][states[0]], actions[1][states[1]]], 2 * rng.random())
    assert 5 < len(plans) < 100


@pytest.mark.parametrize("tied", [False, True])
def test_the_last_state_is_optional_on_counts_as_on_features(tied):
    settings = abfsim.RELSVI(tied=tied, beta_r=0, beta_p=0.75, spread_factor=0.5, ridge_p=0.5)
    one_hot, rng = abfsim.one_hot_features(3, 2), np.random.default_rng(0)
    # A column of zeros sends the same features down the linear path.
    agents = [settings.agent(f, 3) for f in (one_hot, np.pad(one_hot, [(0, 0), (0, 0), (0, 1)]))]
    for episode in range(30):
        states, actions = rng.integers(3, size=3 + episode % 2), rng.integers(2, size=3)
        for agent in agents:
            agent.observe(states, actions, float(actions.sum()))
        assert_close(agents[0].value, agents[1].value)


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        (([0, 1, 2, 3, 11], [0] * 4, 1), r"states\[4\] is 11"),
        (([0, -1, 2], [0, 0], 1), r"states\[1\] is -1"),
        (([0, 1], [3], 1), r"actions\[0\] is 3"),
        (([0, 1], [0.5], 1), r"actions\[0\] is 0.5"),
        (([0] * 6, [0] * 5, 1), "the horizon is 4"),
        (([0] * 4, [0] * 2, 1), "2 or 3 states"),
        (([0], [], 1), "actions is empty"),
        (([0, 1], [0], np.nan), "total_reward is NaN"),
        (([0, 1], [0], [1, 2]), "one sum for each of 1"),
        ((0, [0], 1), "sequence of states"),
    ],
)
def test_a_rejected_trajectory_changes_nothing(episode, message):
    disturbed, twin = (abfsim.REPO().agent(ENV.features, 4) for _ in range(2))
    assert play(disturbed, 5) == play(twin, 5)
    with pytest.raises(abfsim.InputError, match=message):
        disturbed.observe(*episode)
    assert play(disturbed, 10) == play(twin, 10)


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("re-lsvi", ENV.features),
        ("repo:warmup=8", ENV.features),
        ("repo-tabular", TABLE.features),
        ("re-lsvi", lambda state: ENV.features[state]),
    ],
)
@pytest.mark.parametrize("episodes", [0, 20])
def test_a_saved_agent_goes_on_as_it_would_have(name, features, episodes, tmp_path):
    agent = abfsim.make_algorithm(name).agent(features, 4, seed=3, reward_range=(-1, 2))
    play(agent, episodes)
    if episodes:
        agent.act(0, 5)  # it is saved in the middle of an episode
    agent.save(tmp_path / "agent.npz")
    loaded = abfsim.load_agent(tmp_path / "agent.npz", features if callable(features) else None)
    assert loaded.episodes == episodes
    if episodes:
        assert [loaded.act(1, x) for x in range(11)] == [agent.act(1, x) for x in range(11)]
    assert play(loaded, 20, seed=1) == play(agent, 20, seed=1)


@pytest.mark.parametrize(
    "name", ["re-lsvi", "re-lsvi:tied=true", "repo:warmup=15,known_threshold=0.4"]
)
def test_a_feature_function_gives_the_agent_of_its_table(name):
    settings = abfsim.make_algorithm(name, scaled_features=False)
    listed = settings.agent(ENV.features, 4)
    reused = np.empty((3, 4))
    unlisted = settings.agent(lambda state: np.add(ENV.features[int(state)], 0, out=reused), 4)
    for one, other in zip(play(listed, 60), play(unlisted, 60, as_state=str), strict=True):
        assert_close(one, other)
    assert unlisted.stored_states == 11


@pytest.mark.parametrize("limit", [None, 100])
def test_storage_grows_without_changing_the_learner_and_can_be_bounded(limit):
    env, rng = instances.linear(states=1500), np.random.default_rng(0)
    listed = abfsim.RELSVI(scaled_features=False).agent(env.features, 4)
    unlisted = abfsim.RELSVI().agent(lambda x: env.features[x], 4, max_states=limit)
    for _ in range(80):
        states, actions = rng.integers(1500, size=5), rng.integers(3, size=4)
        for agent in (listed, unlisted):
            agent.observe(states, actions, 2.0)
    assert unlisted.stored_states == limit if limit else unlisted.stored_states > 200
    assert_close(unlisted.reward_estimate, listed.reward_estimate)
    assert unlisted.value == pytest.approx(listed.value, abs=0.3 if limit else 1e-9)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: abfsim.RELSVI(preset="theory").agent(ENV.features, 4), "planned_episodes"),
        (lambda: abfsim.RELSVI().agent(ENV.features, 4, max_states=3), "unknown option"),
        (lambda: abfsim.RELSVI().agent(ENV.features, 4, reward_range=(1, 0)), "lowest, highest"),
        (lambda: abfsim.RELSVI().agent(ENV.features[0], 4), r"\[S, A, d\]"),
        (lambda: abfsim.RELSVI().agent(ENV.features, 4).act(1, 0), "begins at step 0"),
        (lambda: abfsim.RELSVI().agent(ENV.features, 4).act(0, 11), "state can be at most 10"),
        (lambda: abfsim.RELSVI().agent(lambda x: np.ones((2, 4)), 4).act(0, 0), "feature_norm"),
        (lambda: abfsim.RELSVI().agent(lambda x: np.zeros(4), 4).act(0, 0), r"\[A, d\]"),
        (lambda: abfsim.TabularREPO().agent(lambda x: x, 4), "counts states"),
        (
            lambda: abfsim.run_gymnasium("Pendulum-v1", "repo", horizon=5, episodes=1),
            "discrete act",
        ),
        (
            lambda: abfsim.run_gymnasium("CartPole-v1", "repo", horizon=5, episodes=1),
            "give features",
        ),
    ],
)
def test_bad_input(use, message):
    with pytest.raises(abfsim.InputError, match=message):
        use()


@pytest.mark.parametrize("kind", [abfsim.TileCoding, abfsim.FourierFeatures])
def test_feature_maps_are_bounded_local_and_separate_the_actions(kind):
    features = kind([0, -1], [1, 1], actions=3)
    here, near, far = (features(state) for state in ([0.3, 0], [0.31, 0], [5, 5]))
    assert here.shape == (3, features.dim)
    assert np.linalg.norm([here, far], axis=2).max() <= 1 + 1e-12
    assert here[0] @ here[1] == 0
    assert np.linalg.norm(here - near) < 0.6 * np.linalg.norm(here - far)


@pytest.mark.slow
def test_an_agent_learns_frozen_lake_through_gymnasium():
    model = abfsim.from_gymnasium("FrozenLake-v1", 20)
    agent = frozen_lake_agent.learn(12_000)
    assert model.policy_value(agent.policy(0)) > 0.85 * model.optimal_value


@pytest.mark.slow
def test_cart_pole_is_learnt_from_totals():
    learnt = cart_pole.learn(episodes=60, seeds=2)
    assert learnt.returns[:, -20:].mean() > 2 * learnt.uniform_returns.mean()
    assert len(learnt.plot().axes[0].lines) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
def test_cart_pole_stays_learnt(name):
    """It needs the clip, a store of states that stays spread out, and REPO's warm start."""
    late = cart_pole.learn(1000, range(100, 110), name).returns[:, -300:].mean(axis=1)
    print(f"\n{name}: {late.mean():.2f}", late.round(1), end="")
    assert late.mean() >= 99.5
    assert late.min() > 98
