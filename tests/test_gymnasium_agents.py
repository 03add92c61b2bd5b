"""What `run_gymnasium` finds out from the episodes: unlike steps, masks, cuts and the range."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import abfsim

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than uniform")


class Battery(gymnasium.Env):
    """Holds up to two units, and may sell one, wait or buy one. It does not show the hour."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def __init__(self, prices=(1, 2, 8, 9, 3, 7)):
        self.prices = prices

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = self.level = 0
        return 0, {}

    def step(self, action):
        before, self.level = self.level, min(max(self.level + action - 1, 0), 2)
        self.hour += 1
        return self.level, (before - self.level) * self.prices[self.hour - 1], False, False, {}


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
@pytest.mark.parametrize("features", [None, abfsim.one_hot_features(3, 3).__getitem__])
def test_hourly_prices_untie_the_agent(name, features):
    played = abfsim.run_gymnasium(Battery(), name, features, horizon=6, episodes=1500)
    assert set(played.label.partition(":")[2].split(",")) == {"preset=auto", "tied=false"}
    assert (played.agents[0].parameters["tied"], played.agents[0].episodes) == (False, 1500)
    assert np.median(played.returns[0, -200:]) == 8 + 9 + 7 - 1 - 2 - 3 or features


def test_like_steps_and_a_users_own_choice_stay_tied():
    for env, name in ((Battery([2] * 6), "re-lsvi"), (Battery(), "re-lsvi:tied=true")):
        played = abfsim.run_gymnasium(env, name, horizon=6, episodes=200)
        assert played.agents[0].parameters["tied"] and "tied=false" not in played.label


class Corridor(gymnasium.Env):
    """In each place one action leads on, another back to the start, and the third is forbidden.

    Random episodes hardly ever see the far places, so their masks are met only later.
    """

    observation_space, action_space = spaces.Discrete(14), spaces.Discrete(3)

    def __init__(self, told_in="info", forbidden=lambda place, step: place % 3):
        self.told_in, self.forbidden = told_in, forbidden
        if told_in == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.arange(3) != self.forbidden(self.place, self.steps)

    def seen(self):
        return self.place, {"action_mask": self.mask()} if self.told_in == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.place = self.steps = 0
        return self.seen()

    def step(self, action):
        assert self.mask()[action]
        self.place = min(self.place + 1, 13) if action == (self.place + 2) % 3 else 0
        self.steps += 1
        place, info = self.seen()
        return place, float(place == 13), False, False, info


MASKS = np.arange(3) != np.arange(14)[:, None] % 3


@pytest.mark.parametrize("told_in", ["info", "method", "offered"])
def test_only_allowed_actions_are_played_and_the_agent_keeps_to_them(told_in):
    options = {"offered": MASKS} if told_in == "offered" else {}
    played = abfsim.run_gymnasium(Corridor(told_in), "re-lsvi", horizon=14, episodes=300, **options)
    assert (played.label, np.median(played.returns[0, -50:])) == ("re-lsvi:preset=auto", 2)
    assert not played.agents[0].policy(0)[:, ~MASKS].any()


def test_a_mask_holds_for_a_feature_function_too():
    features = abfsim.one_hot_features(14, 3).__getitem__
    played = abfsim.run_gymnasium(Corridor(), "re-lsvi", features, horizon=14, episodes=30)
    assert played.agents[0].episodes == 30 and played.agents[0].act(0, 0) in range(3)


def test_masks_that_change_with_the_step_untie_the_agent():
    env = Corridor(forbidden=lambda place, step: step % 2)
    played = abfsim.run_gymnasium(env, "re-lsvi", horizon=3, episodes=50)
    assert "tied=false" in played.label
    assert not played.agents[0].policy(0)[range(3), 0, [0, 1, 0]].any()


class Toll(gymnasium.Env):
    """Action 0 pays `first` and ends. Action 1 pays 0.3, and is often cut off."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, first=0.9):
        self.first = first

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 0.3 if action else self.first, not action, self.np_random.random() < 0.8, {}


def test_an_episode_that_was_cut_off_has_not_ended():
    (agent,) = abfsim.run_gymnasium(Toll(), "re-lsvi", horizon=4, episodes=500).agents
    assert agent.greedy_policy()[:, 0].argmax(axis=1).tolist() == [1, 1, 1, 0]


def test_rewards_that_leave_the_range_widen_it():
    with pytest.warns(abfsim.InputNote, match="pays from 0 to 500"):
        played = abfsim.run_gymnasium(
            Toll(500), "re-lsvi", horizon=1, episodes=50, reward_range=(0, 1)
        )
    assert played.agents[0].episodes == 50
    assert played.agents[0].reward_estimate[0, 0] == pytest.approx(500, rel=0.01)


class Market(Toll):
    """Action 0 pays 1. Action 1 pays the hour's price if there is demand, as half the time."""

    def reset(self, *, seed=None, options=None):
        self.prices = [4, 4, 1.2, 1.2, 1.2]
        return super().reset(seed=seed)

    def step(self, action):
        price = self.prices.pop() * self.np_random.integers(2)
        return 0, price if action else 1, False, False, {}


def test_steps_that_differ_only_in_the_size_of_a_random_reward():
    played = abfsim.run_gymnasium(Market(), "re-lsvi", horizon=5, episodes=1000)
    assert played.agents[0].greedy_policy()[:, 0].argmax(axis=1).tolist() == [0, 0, 0, 1, 1]


def test_what_an_array_of_features_cannot_express_is_refused():
    def by_chance(place, step):
        return env.np_random.integers(2)

    env = Corridor(forbidden=by_chance)
    env.step = lambda action: (0, 0.0, False, False, env.seen()[1])
    with pytest.raises(abfsim.InputError, match=r"two action masks.*as a function"):
        abfsim.run_gymnasium(env, "re-lsvi", horizon=3, episodes=50)
    with pytest.raises(abfsim.InputError, match="14 states, and the features 2"):
        abfsim.run_gymnasium(env, "re-lsvi", abfsim.one_hot_features(2, 3), horizon=3, episodes=1)
