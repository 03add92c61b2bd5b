"""Gymnasium's wrappers, starts, spaces and habits."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import abfsim
from tests.instances import fingerprint

LAKE = 0.199132700835


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


def value(env, horizon=20):
    return abfsim.from_gymnasium(env, horizon).optimal_value


def test_wrappers_that_change_each_reward_are_applied_from_the_inside_out():
    scaled = wrappers.TransformReward(wrappers.RecordEpisodeStatistics(lake()), lambda r: 100 * r)
    assert value(scaled) == pytest.approx(100 * LAKE)
    assert value(wrappers.ClipReward(scaled, 0, 7)) == pytest.approx(7 * LAKE)


def test_a_wrapper_that_changes_each_action_is_applied():
    never_down = wrappers.TransformAction(
        lake(is_slippery=False), [0, 2, 3].__getitem__, spaces.Discrete(3)
    )
    model = abfsim.from_gymnasium(never_down, 20)
    assert (model.actions, model.optimal_value) == (3, 0)


def test_a_time_limit_shortens_the_horizon():
    model = abfsim.from_gymnasium("FrozenLake-v1", 20, max_episode_steps=5)
    assert (model.horizon, model.optimal_value, model.stationary) == (5, 0, True)
    assert model.policy_value(np.full((20, 16, 4), 0.25)) == 0
    assert value(wrappers.TimeLimit(lake(), 10)) == value(lake(), 10)
    assert value(lake(), 150) == value(lake(), 100) < value(lake(max_episode_steps=-1), 150)


class PaysByPlace(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + self.unwrapped.s


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.NormalizeReward,
        PaysByPlace,
        lambda env: wrappers.StickyAction(env, 0.5),
        lambda env: wrappers.TransformReward(env, lambda r: r + np.random.default_rng().random()),
        lambda env: wrappers.TransformObservation(env, lambda state: state // 4, None),
    ],
)
def test_a_wrapper_that_no_table_can_express_gets_a_note(wrap):
    env = wrap(lake())
    with pytest.warns(abfsim.InputNote, match=f"{type(env).__name__} cannot be applied"):
        assert value(env) == pytest.approx(LAKE)


class Walk(gymnasium.Env):
    """Three places in a row. A step pays the number of the place that it reaches."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3, start=-1)

    def __init__(self, starts=(2,)):
        self.starts, self.closed = starts, False
        moves = {s: {a: min(max(s + a, 0), 2) for a in (-1, 0, 1)} for s in range(3)}
        self.P = {s: {a: [(1.0, to, to, False)] for a, to in moves[s].items()} for s in moves}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.choice(self.starts))
        return self.place, {}

    def step(self, action):
        ((_, self.place, reward, _),) = self.P[self.place][action]
        return self.place, reward, False, False, {}


def test_the_start_comes_from_isd_or_from_reset():
    model = abfsim.from_gymnasium(Walk(), 2)
    assert (model.optimal_value, model.action_labels) == (4, (-1, 0, 1))
    old = Walk()
    old.isd = np.array([0.5, 0.5, 0])
    assert value(old, 2) == 3.5
    with pytest.warns(abfsim.InputNote, match="estimated from 10,000 resets"):
        assert value(Walk((0, 1)), 2) == pytest.approx(3.5, abs=0.02)


def test_a_table_on_a_wrapper_is_the_one_read():
    outer = gymnasium.Wrapper(wrappers.TransformReward(lake(), lambda r: 5 * r))
    outer.P = {state: {0: [(1.0, state, 3.0, False)]} for state in range(16)}
    assert (value(outer), value(outer, 150)) == (60, 300)
    outer.P = outer.unwrapped.P
    assert value(outer) == pytest.approx(5 * LAKE)


def test_a_folder_never_continues_one_random_lake_on_another(tmp_path):
    first, second = (
        abfsim.make_env("gym", id="FrozenLake-v1", horizon=3, map_name=None) for _ in "ab"
    )
    assert fingerprint(first) != fingerprint(second)
    abfsim.run(first, "uniform", 5, out=tmp_path)
    with pytest.raises(abfsim.InputError, match="model fingerprint is"):
        abfsim.run(second, "uniform", 10, out=tmp_path)
    stored = abfsim.load_env(next((tmp_path / "models").iterdir()))
    assert abfsim.run(stored, "uniform", 10, out=tmp_path).finished


def test_environments_that_abfsim_makes_are_closed_and_others_are_not(monkeypatch):
    closed = []
    monkeypatch.setattr(type(lake().unwrapped), "close", lambda env: closed.append(env))
    for env in (lake(), "FrozenLake-v1"):
        abfsim.from_gymnasium(env, 3)
        abfsim.run_gymnasium(env, "repo-tabular", horizon=3, episodes=1)
        assert len(closed) == 2 * isinstance(env, str)


class Die(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.np_random.integers(6)), True, False, {}


@pytest.mark.filterwarnings("ignore:.*no better than uniform")
def test_the_uniform_baseline_cannot_guess_a_die():
    returns = abfsim.run_gymnasium(Die(), "re-lsvi", horizon=1, episodes=600)
    assert returns.uniform_returns.mean() == pytest.approx(1 / 6, abs=0.06)


class InPlace(gymnasium.ObservationWrapper):
    def __init__(self, env, reuses):
        super().__init__(env)
        self.reuses, self.seen = reuses, {"place": [0]}

    def observation(self, place):
        self.seen["place"][0] = place
        return self.seen if self.reuses else {"place": [place]}


def test_an_observation_changed_in_place_does_not_corrupt_the_episode():
    table, options = (
        abfsim.one_hot_features(3, 3),
        {"horizon": 3, "episodes": 30, "reward_range": (0, 2)},
    )
    fresh, reused = (
        abfsim.run_gymnasium(
            InPlace(Walk((0,)), reuses), "re-lsvi", lambda own: table[own["place"][0]], **options
        )
        for reuses in (False, True)
    )
    assert np.array_equal(fresh.agents[0].reward_estimate, reused.agents[0].reward_estimate)


@pytest.mark.filterwarnings("ignore:.*no better than uniform")
def test_blackjacks_tuples_are_states():
    options = {"horizon": 4, "episodes": 300, "reward_range": (-1, 1)}
    (agent,) = abfsim.run_gymnasium(
        "Blackjack-v1", "repo-tabular:tied=true,ensemble_size=2", **options
    ).agents
    learnt = agent.reward_estimate[0].reshape(32, 11, 2, 2) != -1
    assert set(np.nonzero(learnt)[0]) <= set(range(4, 22))
    assert learnt.sum() > 100


@pytest.mark.parametrize("kind", [abfsim.TileCoding, abfsim.FourierFeatures])
@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max, np.finfo(float).max])
def test_the_largest_float_is_no_bound(kind, bound):
    with pytest.raises(abfsim.InputError, match=r"low\[1\].*stands for infinite"):
        kind([0, -bound], [1, bound], 2)
