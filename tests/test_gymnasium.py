"""Gymnasium's wrappers, starts, spaces and habits."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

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
        return reward + self.bonus()

    def bonus(self):
        return self.get_wrapper_attr("s") == 62  # beside the goal, where random actions seldom go


class LeansDown(FrozenLakeEnv):
    """Only the probabilities differ from its table's."""

    def step(self, action):
        is_sure = action == 1 and self.np_random.random() < 0.2
        if not is_sure:
            return super().step(action)
        _, self.s, reward, ends = self.P[self.s][action][1]
        return self.s, reward, ends, False, {}


class ChargesForHoles(FrozenLakeEnv):
    def step(self, action):
        state, reward, ends, *rest = super().step(action)
        return state, reward - (ends and not reward), ends, *rest


class GivesUp(gymnasium.Wrapper):
    def reset(self, **options):
        self.steps = 0
        return self.env.reset(**options)

    def step(self, action):
        self.steps += 1
        return *self.env.step(action)[:3], self.steps >= 7, {}


def by_closure(env):
    return wrappers.TransformReward(env, lambda reward: reward + (env.unwrapped.s == 14))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: wrappers.NormalizeReward(lake()), "NormalizeReward"),
        (lambda: PaysByPlace(lake(map_name="8x8")), "led to 62 and paid 1.*PaysByPlace"),
        (lambda: by_closure(lake()), "led to 14 and paid 1"),
        (lambda: wrappers.StickyAction(lake(), 0.1), "StickyAction"),
        (
            lambda: wrappers.TransformReward(lake(), lambda r: np.random.default_rng().random()),
            "paid",
        ),
        (lambda: wrappers.TransformObservation(lake(), lambda x: x // 4, None), "two states alike"),
        (ChargesForHoles, "paid -1, as the last step"),
        (LeansDown, "action 1 in state .* and has probability 0.333"),
        (lambda: GivesUp(lake()), "pass horizon=7"),
    ],
)
def test_an_environment_that_leaves_its_table_is_refused(build, message):
    with pytest.raises(abfsim.InputError, match=f"{message}.*run_gymnasium"):
        value(build(), 40)


class StartsByTheGoal(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 14
        return self.s, {}


class ShowsItsCell(FrozenLakeEnv):
    def reset(self, **options):
        return divmod(super().reset(**options)[0], 4), {}

    def step(self, action):
        state, *rest = super().step(action)
        return divmod(state, 4), *rest


def test_an_environment_that_keeps_to_a_table_is_read():
    assert value(StartsByTheGoal(), 1) == pytest.approx(1 / 3)
    assert value(GivesUp(lake()), 7) == value(lake(), 7)
    one_hot = wrappers.TransformReward(wrappers.FlattenObservation(lake()), float)
    for env in (ShowsItsCell(), one_hot, lake().unwrapped.P):
        assert value(env) == pytest.approx(LAKE)
    mirrored = abfsim.from_gymnasium(wrappers.TransformObservation(lake(), (15).__sub__, None), 20)
    assert np.array_equal(mirrored.rewards[:, ::-1], abfsim.from_gymnasium(lake(), 20).rewards)
    assert (mirrored.initial[15], mirrored.optimal_value) == (1, pytest.approx(LAKE))


def test_a_trial_leaves_recorders_and_the_random_stream_alone():
    env = wrappers.RecordEpisodeStatistics(wrappers.TransformReward(lake(), float))
    env.reset(seed=5)
    value(env)
    assert (env.episode_count, env.np_random_seed) == (0, 5)
    assert env.np_random.random() == np.random.default_rng(5).random(2)[1]


def test_a_discount_is_given_or_published():
    options = {"is_slippery": False, "discount": 0.9}
    with pytest.warns(abfsim.InputNote, match="horizon 66"):
        env = abfsim.make_env("gym", id="FrozenLake-v1", **options)
    assert (env.stationary, env.optimal_value) == (True, pytest.approx(0.9**5))
    with pytest.warns(abfsim.InputNote, match="horizon 100: its time limit"):
        abfsim.from_gymnasium("FrozenLake-v1", discount=0.99)
    (own := Walk()).gamma = 0.5
    with pytest.warns(abfsim.InputNote, match="gamma=0.5"):
        model = abfsim.from_gymnasium(own, 2)
    assert (model.optimal_value, model.name) == (3, "Walk (discount=0.5)")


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
    old = Walk((0, 1))
    old.isd = np.array([0.5, 0.5, 0])
    assert value(old, 2) == 3.5
    with pytest.warns(abfsim.InputNote, match="estimated from 10,000 resets"):
        model = abfsim.from_gymnasium(Walk((0, 1)), 2)
    assert model.optimal_value == pytest.approx(3.5, abs=0.02)
    assert model.name == "Walk (estimated start)"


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


class Scripted(gymnasium.Env):
    """Shows one observation, and pays its action."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, seen, values=5):
        self.observation_space, self.seen, self.values = space, seen, values

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        return (self.seen, np.array([action], np.float32), False, False, {})[: self.values]


def test_flags_are_states_and_a_reward_may_be_an_array():
    env = Scripted(spaces.MultiBinary([1, 3]), np.array([[1, 0, 1]], np.int8))
    played = abfsim.run_gymnasium(env, "re-lsvi", horizon=1, episodes=200)
    assert played.returns[0, -50:].mean() > 0.9
    assert played.agents[0].reward_estimate[0].argmax() == 2 * 0b101 + 1


class OldReset(Scripted):
    def reset(self):
        return self.seen


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Scripted(spaces.Discrete(2), 0, values=4), "old Gym API, since its step"),
        (OldReset(spaces.Discrete(2), 0), "old Gym API, since its reset"),
        (Scripted(spaces.Discrete(2), 0.5), "outside its space"),
        (Scripted(spaces.MultiDiscrete([3, 2]), np.array([0, 2])), "outside its space"),
        (Scripted(spaces.MultiBinary(2), np.array([0, 2])), "outside its space"),
        (Scripted(spaces.Tuple([spaces.Discrete(2)] * 2), (1, -1)), "outside its space"),
        (Scripted(spaces.Tuple([spaces.Discrete(2)] * 2), (1, 1, 1)), "outside its space"),
    ],
)
def test_an_environment_that_breaks_the_api_is_refused(env, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run_gymnasium(env, "re-lsvi", horizon=1, episodes=2)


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
        "Blackjack-v1", "repo-tabular:preset=practical,tied=true,ensemble_size=2", **options
    ).agents
    learnt = agent.reward_estimate[0].reshape(32, 11, 2, 2) != -1
    assert set(np.nonzero(learnt)[0]) <= set(range(4, 22))
    assert learnt.sum() > 100


@pytest.mark.parametrize("kind", [abfsim.TileCoding, abfsim.FourierFeatures])
@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max, np.finfo(float).max])
def test_the_largest_float_is_no_bound(kind, bound):
    with pytest.raises(abfsim.InputError, match=r"low\[1\].*stands for infinite"):
        kind([0, -bound], [1, bound], 2)
