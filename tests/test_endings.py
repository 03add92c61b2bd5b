"""Discounts, terminal states and the other things that a model's arrays or file can state."""

import struct

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import abfsim
from tests.instances import fingerprint
from tests.test_files import written

HEADER = "state,action,next_state,probability,reward"
WALK = """home,walk,road,1,0,{0}
home,wait,home,1,0,{0}
road,walk,shop,1,1,{1}
shop,walk,shop,1,1,{1}
"""
# A corridor in which each step forwards from state 1 on pays 1.
NEXT = np.array([[0, 1], [0, 2], [1, 2]])
P, R = np.eye(3)[NEXT], np.array([[0, 0], [0, 1.0], [0, 1.0]])


def best_value(transitions, rewards, horizon, discount=1.0, terminal=0):
    values = np.zeros(len(transitions))
    for _ in range(horizon):
        later = discount * values * (1 - np.asarray(terminal, float))
        values = (transitions * (rewards + later)).sum(axis=2).max(axis=1)
    return values[0]


@pytest.fixture(params=[".npz", ".mat"])
def stored(request, tmp_path):
    def load(arrays, *horizon, **options):
        path = tmp_path / f"model{request.param}"
        np.savez(path, **arrays) if request.param == ".npz" else scipy.io.savemat(path, arrays)
        return abfsim.load_env(path, *horizon, **options)

    return load


@given(st.integers(0, 10**6), st.floats(0, 1), st.booleans())
def test_values_are_discounted_and_stop_at_terminal_states(seed, discount, by_outcome):
    rng = np.random.default_rng(seed)
    transitions, terminal = rng.dirichlet(np.ones(4), (4, 2)), rng.random(4) < 0.3
    rewards = rng.normal(size=(4, 2, 4 if by_outcome else 1))
    env = abfsim.TabularMDP(transitions, rewards.squeeze(), 7, discount=discount, terminal=terminal)
    assert env.stationary
    assert env.optimal_value == pytest.approx(
        best_value(transitions, rewards, 7, discount, terminal)
    )
    assert abfsim.TabularMDP(env.transitions, env.rewards).optimal_value == pytest.approx(
        env.optimal_value
    )


def test_discounted_totals_have_the_discounted_mean_and_are_learnt():
    env = abfsim.TabularMDP(P, R, 30, discount=0.5)
    totals = abfsim.simulate_log(env, env.optimal_policy, episodes=20_000).totals
    assert totals.mean() == pytest.approx(1, abs=0.04)
    assert abfsim.run(env, "re-lsvi", 10**5).tail_regret[0] < 0.01


@pytest.mark.parametrize(("discount", "steps"), [(0, 1), (0.2, 6), (0.5, 11), (0.9, 67)])
def test_a_discount_gives_the_horizon(discount, steps):
    with pytest.warns(abfsim.InputNote, match=f"horizon {steps}: under a thousandth"):
        env = abfsim.TabularMDP(P, R, discount=discount)
    assert env.optimal_value == pytest.approx(discount / (1 - discount), rel=1e-3)


def test_the_horizon_reaches_a_far_reward():
    chain, rewards = np.minimum(np.arange(1, 21), 19)[:, None], np.eye(20)[19]
    with pytest.warns(abfsim.InputNote):
        env = abfsim.TabularMDP(chain, rewards, discount=0.5)
    assert env.optimal_value == pytest.approx(0.5**18, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1.1}, "discount must be at most 1"),
        ({"discount": 1}, "horizon is missing"),
        ({"discount": 1 - 1e-7}, "Give a horizon"),
        ({"horizon": 3, "terminal": [True, False]}, "a flag for each of 3 states"),
        ({"horizon": 3, "terminal": [3]}, "terminal state can be at most 2"),
        ({"horizon": 3, "terminal": np.ones((2, 2))}, "terminal must have shape"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.TabularMDP(P, R, **options)


@pytest.mark.parametrize("terminal", [[0, 0, 1], [2], 2, "c", ["c"], NEXT == 2, P * [0, 0, 1]])
def test_each_way_to_mark_an_end(terminal):
    env = abfsim.TabularMDP(P, R, 10, terminal=terminal, state_labels="abc")
    assert env.optimal_value == 1


def test_a_terminal_state_needs_no_rows_and_others_do():
    hollow = P * np.array([1, 1, 0])[:, None, None]
    assert abfsim.TabularMDP(hollow, R, 10, terminal=[2]).optimal_value == 1
    for short, way_out in ((hollow, "terminal="), (0.5 * P, "can_end=True")):
        with pytest.raises(abfsim.InputError, match=way_out):
            abfsim.TabularMDP(short, R, 10)
    assert abfsim.TabularMDP(0.5 * P, R, 60, can_end=True).optimal_value == pytest.approx(1)
    with pytest.raises(abfsim.InputError, match="pay it on arrival"):
        abfsim.TabularMDP(P, [0, 0, 1], 10, terminal=[2])


def test_a_models_own_arrays_keep_its_ends_and_actions():
    lake = abfsim.from_gymnasium("FrozenLake-v1", 20)
    costs = abfsim.TabularMDP(P, R - 2, 5, offered=NEXT > 0)
    for env in (lake, costs, abfsim.make_env("riverswim")):
        for arrays in ((env.transitions, env.rewards), (env.transitions[0], env.rewards[0])):
            copy = abfsim.TabularMDP(*arrays, env.horizon)
            assert copy.stationary
            assert np.array_equal(copy.offered, env.offered)
            assert copy.optimal_value == pytest.approx(env.optimal_value)
    assert type(lake.transitions.sum()) is np.float64


def test_a_saved_model_is_discounted_once(tmp_path):
    env = abfsim.TabularMDP(P, R, 40, discount=0.9, terminal=[0])
    env.save(path := tmp_path / "model.npz")
    assert (fingerprint(abfsim.load_env(path)), env.discount) == (fingerprint(env), 0.9)
    assert abfsim.load_env(path, discount=1).optimal_value == 39


@pytest.mark.parametrize(
    ("more", "value"),
    [
        *[({name: 0.5}, 1 - 0.5**9) for name in ("discount", "gamma", "Discount_Factor")],
        *[
            ({name: [0, 0, 1]}, 1)
            for name in ("terminal", "done", "is_terminal", "terminal_states")
        ],
        *[({name: [0, 0.5, 0.5]}, 10) for name in ("start", "mu0", "isd", "initial_distribution")],
        ({"gamma": 0.5, "discount": 0.5, "H": 10}, 1 - 0.5**9),
    ],
)
def test_a_files_usual_names(stored, more, value):
    assert stored({"P": P, "R": R, **more}, 10).optimal_value == pytest.approx(value)


def test_an_array_is_used_named_or_refused(stored):
    with pytest.warns(abfsim.InputNote, match="goal, P0 went unused"):
        assert stored({"P": P, "R": R, "goal": [0, 0, 1], "P0": P[:, 0]}, 10).optimal_value == 9
    assert stored({"P": P, "R": R, "goal": [0, 0, 1]}, 10, terminal="goal").optimal_value == 1
    assert stored({"P": P, "R": R, "beta": 0.5}, 2, discount="beta").optimal_value == 0.5
    assert stored({"P": P, "R": R, "gamma": 0.5}, 10, discount=1).optimal_value == 9
    linear = {"features": np.ones((1, 2, 1)), "psi": [[1.0]], "theta": [0.5]}
    for arrays, message in [
        ({"P": P, "R": R, "beta": 0.5}, "may be a discount"),
        ({"P": P, "R": R, "gamma": 0.5, "discount": 0.9}, "discount twice"),
        ({"P": P, "R": R, "terminal_reward": [0, 0, 5]}, "paid at the end"),
        (linear | {"gamma": 0.5}, "discount needs a table"),
        (linear | {"offered": [[1, 0]]}, "offered needs a table"),
    ]:
        with pytest.raises(abfsim.InputError, match=message):
            stored(arrays, 10)


def test_a_table_of_next_states(stored):
    expected = fingerprint(abfsim.TabularMDP(P, R, 4))
    assert fingerprint(abfsim.TabularMDP(NEXT.tolist(), R, 4)) == expected
    assert fingerprint(abfsim.TabularMDP(NEXT.T, R, 4, layout="ass")) == expected
    assert fingerprint(stored({"next_state": NEXT, "reward": R}, 4)) == expected
    with pytest.raises(abfsim.InputError, match="next states run from 0 to 2"):
        abfsim.TabularMDP(NEXT + 1, R, 4)
    with pytest.raises(abfsim.InputError, match="must have shape"):  # rows of probabilities
        abfsim.TabularMDP(P.reshape(6, 3), R.ravel(), 4)


def matlab_object(name):
    """A variable of class 17, as MATLAB writes a string or a table: three names and a matrix."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))

    numbers = struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)
    inner = matrix(13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), element(6, numbers))
    return matrix(17, *(element(1, text) for text in (name, b"MCOS", b"string")), inner)


def test_matlabs_structs_objects_and_indices(tmp_path):
    path = tmp_path / "model.mat"
    scipy.io.savemat(path, {"mdp": {"P": NEXT + 1.0, "R": R, "options": {"gamma": 0.5}}})
    assert abfsim.load_env(path, 2).optimal_value == 0.5
    path.write_bytes(path.read_bytes() + matlab_object(b"author"))
    with pytest.warns(abfsim.InputNote, match="author went unused"):
        assert abfsim.load_env(path, 2).optimal_value == 0.5
    for variables, message in [
        ({"P": np.maximum(NEXT, 1), "R": R}, "next states may count from 1"),
        ({"P": P, "R": R, "terminal": 2}, "terminal states may count from 1"),
        ({"a": {"P": P, "R": R}, "b": {"P": P[::-1]}}, "Choose with transitions="),
    ]:
        scipy.io.savemat(path, variables)
        with pytest.raises(abfsim.InputError, match=message):
            abfsim.load_env(path, 2)
    assert abfsim.load_env(path, 3, transitions="a.P").optimal_value == 2


@pytest.mark.parametrize(
    ("column", "cells", "value"),
    [
        *[(name, ("False", "True"), 1) for name in ("terminal", "terminated", "Done", "dones")],
        ("is_terminal", ("0.00", "1.00"), 1),
        ("start", ("road", "road"), 10),
        ("is_start", ("false", "true"), 10),
        ("initial_probability", ("0.5", "0.25"), 9.5),
        ("gamma", ("0.5", "0.5"), 1 - 0.5**9),
        ("discount", ("", "50%"), 1 - 0.5**9),
    ],
)
def test_a_tables_other_columns(tmp_path, column, cells, value):
    path = written(tmp_path, f"{HEADER},{column}\n{WALK.format(*cells)}")
    assert abfsim.load_env(path, 10).optimal_value == pytest.approx(value)


def test_a_tables_title_and_doubtful_columns(tmp_path, cli):
    path = written(tmp_path, f"# gamma = 0.5\n{HEADER},remark\n{WALK.format('a', 'b')}")
    status, _, messages = cli("run --algo uniform --episodes 5 --env", path)
    assert (status, "horizon 11" in messages) == (0, True)
    plain = written(tmp_path, f"{HEADER},at_home\n{WALK.format(1, 0)}")
    env = abfsim.load_env(plain, 10)
    assert (env.optimal_value, env.name) == (9, f"{plain.name} (without at_home)")
    own_rows = f"{HEADER},over\na,go,b,1,0,0\nb,go,c,1,0,0\nc,go,c,1,1,1\n"
    with pytest.raises(abfsim.InputError, match="over may mark where an episode ends"):
        abfsim.load_env(written(tmp_path, own_rows), 10)
    refusals = {
        "truncated": "is a time limit",
        "discount": "has one discount",
        "finished": "may mark where an episode ends",
    }
    for column, message in refusals.items():
        with pytest.raises(abfsim.InputError, match=message):
            abfsim.load_env(written(tmp_path, f"{HEADER},{column}\n{WALK.format(0, 1)}"), 10)
