"""Logs of random tasks, whose rows must show whether they are steps, and of which stream."""

import gymnasium
import numpy as np
import pandas
import pytest

import abfsim
from abfsim.files.likelihood import surprise
from tests.test_log_rows import COLUMNS, PADDINGS, TAXI, padded, played, with_resets


class RandomTask(gymnasium.Env):
    """Tasks that end in holes, by an action, by chance or never, and pay in several ways."""

    def __init__(self, seed, stops=("hole", "action", "chance", "cut")):
        rng = np.random.default_rng(seed)
        self.size, actions = int(rng.choice([3, 5, 10, 30, 100])), int(rng.integers(2, 5))
        self.action_space = gymnasium.spaces.Discrete(actions)
        self.starts, self.limit = rng.choice([1, 2, self.size]), rng.choice([5, 12, 50])
        shape = rng.choice([1, 1, 4]), self.size, actions, rng.integers(1, 4)
        self.moves = rng.integers(self.size, size=shape)
        self.holes, self.prizes = rng.random((2, self.size, actions)) < 0.25
        self.stop, self.pay = rng.choice(stops), rng.choice(["end", "pair", "always", "late"])
        self.state = 0

    def reset(self, seed=None):
        self.rng, self.time = np.random.default_rng([seed, 1]), 0
        if self.stop == "pieces":
            self.limit = self.rng.integers(3, 12)
        else:
            self.state = int(self.rng.integers(self.starts))
        return self.state, {}

    def step(self, action):
        pair, self.time = (self.state, action), self.time + 1
        reached = int(self.rng.choice(self.moves[self.time % len(self.moves)][pair]))
        ends, last = {
            "hole": (self.holes[pair], self.size + reached % 3),
            "action": (action == 0, self.state),
            "chance": (self.rng.random() < 0.25, reached),
        }.get(self.stop, (False, None))
        self.state, is_cut = last if ends else reached, self.time >= self.limit and not ends
        pays = {"end": ends or is_cut, "pair": self.prizes[pair], "late": self.time > 1}
        return self.state, float(pays.get(self.pay, True)), bool(ends), bool(is_cut), {}


def lengths(frame):
    return abfsim.load_log(frame.rename(columns={"reward": "step_reward"})).lengths.tolist()


@pytest.mark.parametrize("dropped", [["episode"], ["episode", "next_state"]])
@pytest.mark.parametrize(
    ("spoil", "most_refused"),
    [
        (lambda frame: frame, 0),
        (lambda frame: padded(frame, PADDINGS["latched"]), 0),
        (with_resets, 1),  # a task of mere chance may leave them in doubt
    ],
)
def test_sixty_episodes_show_which_rows_are_steps(spoil, most_refused, dropped):
    refusals = []
    for seed in range(24):
        frame = played(RandomTask(seed), seed=1000 * seed)
        expected = frame.groupby("episode").size().tolist()
        try:
            assert lengths(spoil(frame).drop(columns=dropped)) == expected
        except abfsim.InputError as error:
            refusals.append(error)
    assert len(refusals) <= most_refused


@pytest.mark.parametrize("seed", range(12))
def test_a_task_that_is_only_cut_into_pieces_keeps_its_first_steps(seed):
    frame = played(RandomTask(seed, stops=["pieces"]), 200, 1000 * seed)
    expected = frame.groupby("episode").size().tolist()
    assert lengths(frame) == lengths(frame.drop(columns="next_state")) == expected


@pytest.mark.parametrize("dropped", [["episode"], ["episode", "next_state"]])
@pytest.mark.parametrize("seed", range(12))
def test_resets_that_leave_the_state_as_it_is_are_found(seed, dropped):
    frame = played(RandomTask(seed, stops=["pieces"]), 200, 1000 * seed)
    assert lengths(with_resets(frame).drop(columns=dropped)) == lengths(frame)


def in_turn(streams):
    frames = [
        own.assign(env_id=number).reset_index(drop=True) for number, own in enumerate(streams)
    ]
    return pandas.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def taxis(count, rows, resets=lambda frame: frame):
    """Random drivers, whom the time limit cuts off together after 200 steps."""
    logs = (played(gymnasium.make(TAXI), 2, 10 * seed) for seed in range(count))
    return in_turn(resets(own)[:rows] for own in logs).drop(columns=["episode", "next_state"])


def test_resets_are_found_though_only_each_streams_first_episode_is_whole():
    assert lengths(taxis(6, 231, with_resets)) == lengths(taxis(6, 230))


@pytest.mark.parametrize(("count", "rows"), [(2, 50), (8, 15), (32, 50)])
def test_nameless_streams_are_seen_before_any_episode_stops(count, rows):
    with pytest.raises(abfsim.InputError, match="parallel environments"):
        lengths(taxis(count, rows).drop(columns="env_id"))


@pytest.mark.parametrize("count", [2, 8])
@pytest.mark.parametrize("seed", range(12))
def test_nameless_streams_are_seen_though_a_time_limit_keeps_them_in_step(seed, count):
    task = RandomTask(seed, stops=["cut"])
    task.limit = 5
    logs = [played(task, 50, 1000 * own).iloc[:, 1:] for own in range(count)]
    assert lengths(logs[0].drop(columns="next_state")) == [5] * 50
    with pytest.raises(abfsim.InputError, match="parallel environments"):
        lengths(in_turn(logs).drop(columns=["next_state", "env_id"]))


@pytest.mark.parametrize("name", ["env_id", "worker"])
def test_streams_that_all_rest_in_one_state_stay_apart(name):
    rows = [(t // 6, min(t % 6, 1), 0, 1.0, 1, False, t % 6 == 5) for t in range(18)]
    frame = in_turn([pandas.DataFrame(rows, columns=["episode", *COLUMNS])] * 8)
    assert lengths(frame.drop(columns="next_state").rename(columns={"env_id": name})) == [6] * 24


def test_the_surprise_is_that_of_drawing_from_an_urn():
    rng = np.random.default_rng(0)
    values, causes, chances = rng.integers(3, size=30), rng.integers(4, size=(2, 30)), []
    for groups in causes:
        for weight in 4.0 ** np.arange(-3, 5):
            urns, chance = np.full((4, 5), weight / 5), 1.0
            for group, value in zip(groups, values, strict=True):
                chance *= urns[group, value] / urns[group].sum()
                urns[group, value] += 1
            chances.append(chance)
    assert surprise(values, 5, causes) == pytest.approx(-np.log(np.mean(chances)))
    assert surprise(values[:1], 5) == pytest.approx(np.log(5))
