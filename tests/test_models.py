"""Models: textbook values, equivalent forms, and bad input."""

import gymnasium
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import abfsim
from tests import instances
from tests.instances import fingerprint
from tests.reference.dynamic_programming import optimal_values, policy_values

P = np.random.default_rng(0).dirichlet(np.ones(4), (4, 2))
R = np.random.default_rng(1).uniform(size=(4, 2))
LINEAR = instances.linear()


@pytest.mark.parametrize(
    ("name", "parameters", "value"),
    [
        ("riverswim", {"states": 6, "horizon": 20}, 3.39726395915),
        ("deepsea", {"size": 8}, 0.99),
        ("gap", {"gap": 0.2, "horizon": 3}, 1.8),
        ("combination-lock", {"actions": 3}, 1.0),
        ("gym", {"id": "FrozenLake-v1", "horizon": 20}, 0.199132700835),
        ("gym", {"id": "FrozenLake-v1", "horizon": 6, "is_slippery": False}, 1.0),
        ("gym", {"id": "CliffWalking-v1", "horizon": 20}, -13.0),
    ],
)
def test_known_optimal_values(name, parameters, value):
    assert abfsim.make_env(name, **parameters).optimal_value == pytest.approx(value, abs=1e-11)


def test_the_lock_opens_by_chance_once_in_a_to_the_h():
    env = abfsim.make_env("combination-lock", actions=3, horizon=4)
    assert env.policy_value(np.full((5, 3), 1 / 3)) == pytest.approx(3.0**-4)


def test_gymnasium_tables():
    lake = abfsim.from_gymnasium(gymnasium.make("FrozenLake-v1"), 20)
    assert (lake.states, lake.return_bound, lake.can_end) == (16, 1, True)
    assert lake.transitions[0, 0, 0, 0] == pytest.approx(2 / 3)  # a repeated outcome
    assert set(abfsim.simulate_log(lake, episodes=5000).totals) == {0.0, 1.0}
    assert abfsim.from_gymnasium("CliffWalking-v1", 20).reward_range == (-100, 0)
    assert np.count_nonzero(abfsim.from_gymnasium(taxi_id(), 20).initial) == 300


def taxi_id():
    return max(name for name in gymnasium.registry if name.startswith("Taxi"))


@given(
    st.integers(1, 7), st.integers(1, 3), st.integers(1, 4), st.integers(1, 4), st.integers(0, 99)
)
def test_values_match_the_reference(states, actions, dim, horizon, seed):
    policy = np.random.default_rng(seed).dirichlet(np.ones(actions), (horizon, states))
    for env in (
        instances.linear(states, actions, dim, horizon, seed),
        instances.tabular(states, actions, horizon, seed),
        abfsim.make_env("block", states=states + dim, size=dim, actions=actions, horizon=horizon),
    ):
        assert env.optimal_value == pytest.approx(optimal_values(*instances.dense(env))[0])
        if env.states == states:
            expected = policy_values(*instances.dense(env), policy)[0]
            assert env.policy_value(policy) == pytest.approx(expected)


@pytest.mark.parametrize(
    "build",
    [
        lambda: abfsim.TabularMDP(P.transpose(1, 0, 2), R, 3, layout="ass"),
        lambda: abfsim.TabularMDP(P.transpose(0, 2, 1), R, 3, layout="ssa"),
        lambda: abfsim.TabularMDP([P] * 3, [R] * 3),
        lambda: abfsim.TabularMDP(
            scipy.sparse.csr_matrix(np.vstack([P[:, 0], P[:, 1]])), R, 3, layout="ass"
        ),
        lambda: abfsim.TabularMDP(P.tolist(), [R] * 3, 3.0),
        lambda: abfsim.TabularMDP(scipy.sparse.csr_matrix(P.reshape(8, 4)), R, 3),
        lambda: abfsim.TabularMDP([scipy.sparse.csc_array(P[:, a]) for a in range(2)], R, 3),
        lambda: abfsim.TabularMDP(P, np.repeat(R[:, :, None], 4, 2), 3, noise="bernoulli"),
        lambda: abfsim.TabularMDP(
            P, scipy.sparse.csr_matrix(np.repeat(R.reshape(8, 1), 4, 1)), 3, noise="bernoulli"
        ),
    ],
)
def test_forms_of_one_table_are_the_same_model(build):
    assert fingerprint(build()) == fingerprint(abfsim.TabularMDP(P, R, 3))


def test_a_sparse_matrix_for_each_action_may_stand_in_an_object_array():
    matrices = np.empty(2, object)
    matrices[:] = [scipy.sparse.csr_matrix(P[:, action]) for action in range(2)]
    assert fingerprint(abfsim.TabularMDP(matrices, R, 3)) == fingerprint(abfsim.TabularMDP(P, R, 3))


def test_as_many_actions_as_states_get_a_note_unless_the_layout_is_stated():
    cube = instances.tabular(3, 3)
    with pytest.warns(abfsim.InputNote, match="pass layout="):
        unstated = abfsim.TabularMDP(cube.transitions[0], cube.rewards[0], 4)
    stated = abfsim.TabularMDP(cube.transitions[0], cube.rewards[0], 4, layout="sas")
    assert fingerprint(unstated) == fingerprint(stated)
    assert (unstated.name, stated.name) == ("tabular (layout=sas)", "tabular")


def test_rounded_probabilities_are_normalised_with_a_note():
    with pytest.warns(abfsim.InputNote, match="normalised"):
        assert abfsim.TabularMDP(P * 0.9995, R, 3).transitions.sum(axis=3) == pytest.approx(1)
    with pytest.warns(abfsim.InputNote, match="normalised"):
        env = abfsim.LinearMDP(LINEAR.features.round(4), LINEAR.psi.round(4), LINEAR.theta)
    assert instances.dense(env)[0].sum(axis=3) == pytest.approx(1, abs=1e-12)


def test_a_model_keeps_its_own_copy():
    rewards = R.copy()
    env = abfsim.TabularMDP(P, rewards, 3)
    rewards[:] = np.nan
    assert env.rewards[0] == pytest.approx(R)
    with pytest.raises(AttributeError, match="cannot be changed"):
        env.horizon = 20


def changed(array, place, value):
    array = np.array(array)
    array[place] = value
    return array


def linear(**changes):
    factors = {"features": LINEAR.features, "psi": LINEAR.psi, "theta": LINEAR.theta}
    return abfsim.LinearMDP(**factors | changes)


BAD_INPUT = {
    r"transitions\[1, 0, 2\] is NaN": lambda: abfsim.TabularMDP(
        changed(P, (1, 0, 2), np.nan), R, 3
    ),
    "state 1, action 0 to state 2 is -0.1": lambda: abfsim.TabularMDP(
        changed(P, (1, 0, 2), -0.1), R, 3
    ),
    "state 3, action 1 sums to 2": lambda: abfsim.TabularMDP(changed(P, (3, 1), 0.5), R, 3),
    "state 3, action 1 sums to 0.*offered=": lambda: abfsim.TabularMDP(changed(P, (3, 1), 0), R, 3),
    "pass layout='ass'": lambda: abfsim.TabularMDP(P.transpose(1, 0, 2), R, 3),
    r"rewards must have shape.*not \(2, 4\)": lambda: abfsim.TabularMDP(P, R.T, 3),
    "rectangular": lambda: abfsim.TabularMDP([[[1]], [[1, 0]]], R, 3),
    "real numbers": lambda: abfsim.TabularMDP(P, R.astype(str), 3),
    "horizon is missing": lambda: abfsim.TabularMDP(P, R),
    "horizon is 2, but transitions has 3": lambda: abfsim.TabularMDP([P] * 3, R, 2),
    "could be": lambda: abfsim.TabularMDP(np.full((2, 2, 2), 0.5), np.ones((2, 2, 2)), 2),
    "initial can be at most 3": lambda: abfsim.TabularMDP(P, R, 3, initial=4),
    "initial sums to 2": lambda: abfsim.TabularMDP(P, R, 3, initial=[0.5] * 4),
    "Bernoulli noise needs": lambda: abfsim.TabularMDP(P, -R, 3, noise="bernoulli"),
    "below the optimal value": lambda: abfsim.TabularMDP(P, R, 3, return_bound=0.1),
    r"offered\[2\] has no action": lambda: abfsim.TabularMDP(
        P, R, 3, offered=changed(R > -1, 2, 0)
    ),
    "psi must have shape": lambda: linear(psi=LINEAR.psi.transpose(0, 2, 1)),
    "psi has 4, theta has 3": lambda: linear(theta=LINEAR.theta[:3]),
    r"features\[2, 1\] @ psi\[0\] sums to 4": lambda: linear(
        features=changed(LINEAR.features, (2, 1), 1)
    ),
    r"features\[2, 1\] @ psi\[0\] gives state.*negative": lambda: linear(
        features=changed(LINEAR.features, (2, 1), [3, -2, 0, 0])
    ),
    "Did you mean 'riverswim'": lambda: abfsim.make_env("riverswin"),
    "Did you mean 'states'": lambda: abfsim.make_env("riverswim", state=3),
    "states must be a whole number": lambda: abfsim.make_env("riverswim", states=2.5),
    "needs a horizon .*or a discount": lambda: abfsim.make_env("gym", id="FrozenLake-v1"),
    "no table of outcomes": lambda: abfsim.from_gymnasium("CartPole-v1", 5),
    "Did you mean.*FrozenLake": lambda: abfsim.from_gymnasium("FrozenLak-v1", 5),
    "needs about .* of memory": lambda: abfsim.make_env("random-tabular", states=1e7),
    "policy must be probabilities": lambda: LINEAR.policy_value(np.ones((2, 2))),
    r"policy\[0, 0\] is 7": lambda: LINEAR.policy_value(np.full((4, 11), 7)),
    "state 0 lacks": lambda: instances.ending().policy_value(np.zeros((4, 4), int)),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_its_cause(message):
    with pytest.raises(abfsim.InputError, match=message):
        BAD_INPUT[message]()


def test_a_name_says_if_only_a_sample_of_the_signs_was_checked(monkeypatch, tmp_path):
    env, rng = instances.linear(12, 3, 4, 2, 1), np.random.default_rng(0)
    basis = rng.normal(size=(4, 4))
    factors = env.features @ basis, np.linalg.solve(basis, env.psi), np.zeros(4)
    assert abfsim.LinearMDP(*factors).name == "linear"
    monkeypatch.setattr("abfsim.models.linear._MOST_PRODUCTS_CHECKED", 1000)
    abfsim.LinearMDP(*factors).save(tmp_path / "signed.npz")
    assert abfsim.LinearMDP(*factors).name == "linear (signs checked on a sample)"
    assert abfsim.load_env(tmp_path / "signed.npz").name.count("sample") == 1
