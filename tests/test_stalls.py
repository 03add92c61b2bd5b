"""The defaults do not stall. These are long statistical runs: `make test-slow`."""

import numpy as np
import pytest

import abfsim
from tests import tasks

pytestmark = pytest.mark.slow

NAMES = ("re-lsvi", "repo")
HELD = [f"{name}:{setting}" for setting in ("hold=0.25", "preset=auto") for name in NAMES]


def in_units(env, units, **options):
    units = np.asarray(units, float)
    psi, theta = env.psi / units[:, None], env.theta / units
    return abfsim.LinearMDP(env.features * units, psi, theta, **options)


def gaussian(deviation):
    return {"noise": "gaussian", "noise_scale": deviation}


def ten_states():
    return abfsim.make_env("random-linear", states=10, horizon=4)


# On each of these, fixed β's or a bonus by the measured variance alone leave seeds stalled.
SMALL = {
    "hidden door": lambda: abfsim.make_env("hidden-door"),
    "noisy arms": lambda: tasks.bandit([0.4, 0.6], 3, **gaussian(1)),
    "noisy table": lambda: abfsim.make_env(
        "random-tabular", states=3, actions=2, horizon=3, **gaussian(2)
    ),
    "almost sure arms": lambda: tasks.bandit([0.95, 0.99]),
    "mixed arms": lambda: abfsim.LinearMDP(
        [[[1, 0], [0.5, 0.5], [0, 1]]], [[1.0], [1.0]], [0.8, 0.9], horizon=1
    ),
}


def random_model(number):
    """A table or a linear model in mixed units, with noise of a deviation up to 5."""
    rng = np.random.default_rng([2027, number])
    states, actions, horizon, dim = rng.integers([1, 2, 1, 2], [7, 5, 7, 6]).tolist()
    noise = [{}, {"noise": "none"}, gaussian(rng.uniform(0, 1)), gaussian(rng.uniform(1, 5))]
    sizes = {"states": states, "actions": actions, "horizon": horizon, "seed": 1000 + number}
    if number % 2:
        return abfsim.make_env("random-tabular", **sizes, **noise[rng.integers(4)])
    env = abfsim.make_env("random-linear", dim=dim, **sizes)
    return in_units(env, 10 ** rng.uniform(-3, 3, dim), **noise[rng.integers(4)])


def stalls(env, algorithm, episodes, seeds):
    result = abfsim.run(env, algorithm, episodes, seeds)
    print(
        f"\n{result.label}, K={episodes:g}: {result.stalled.sum()} of {len(result.seeds)}", end=""
    )
    return result.stalled


@pytest.mark.parametrize("algorithm", HELD)
@pytest.mark.parametrize("model", SMALL)
def test_held_runs_on_small_models(model, algorithm):
    seeds = range(5000, 6000)
    assert stalls(SMALL[model](), algorithm, 1e6, seeds).mean() <= 1 / 200
    assert not stalls(SMALL[model](), algorithm, 1e12, seeds).any()


@pytest.mark.parametrize("algorithm", NAMES)
@pytest.mark.parametrize("model", SMALL)
def test_unheld_runs_on_small_models(model, algorithm):
    episodes = 1e5 if model == "hidden door" else 1e6
    assert stalls(SMALL[model](), algorithm, episodes, range(5000, 5200)).mean() <= 1 / 200


@pytest.mark.parametrize("algorithm", [*NAMES, *HELD])
def test_random_models(algorithm):
    count = 2 if algorithm in NAMES else 10
    stalled = [
        abfsim.run(random_model(n), algorithm, 1e6, range(n * count, (n + 1) * count)).stalled
        for n in range(100)
    ]
    print(f"\n{algorithm}: {np.sum(stalled)} of {np.size(stalled)}", np.nonzero(stalled)[0], end="")
    assert np.mean(stalled) <= 1 / 200


@pytest.mark.parametrize("name", NAMES)
def test_auto_on_a_table_with_many_actions(name):
    """It has shorter waits between fits there, and REPO less noise."""
    env = abfsim.make_env("random-tabular", states=2, actions=30, horizon=2, seed=77)
    assert stalls(env, f"{name}:preset=auto", 1e6, range(5000, 5200)).mean() <= 1 / 200


@pytest.mark.parametrize("algorithm", [*NAMES, *HELD])
def test_the_hidden_slope(algorithm):
    """Unheld REPO needs a minute for each seed."""
    env = abfsim.make_env("hidden-slope", states=200, gap=0.1)
    seeds = range(5000, 5004 if algorithm in NAMES else 5200)
    assert stalls(env, algorithm, 1e6, seeds).mean() <= 1 / 200


@pytest.mark.parametrize("algorithm", [*NAMES, *HELD])
def test_a_feature_ten_times_as_large(algorithm):
    env, episodes = in_units(ten_states(), [10, 1, 1, 1, 1]), 1e6 if algorithm in NAMES else 1e7
    assert stalls(env, algorithm, episodes, range(5000, 5200)).mean() <= 1 / 200


@pytest.mark.parametrize("algorithm", HELD)
def test_a_feature_in_other_units(algorithm):
    regrets = [
        abfsim.run(in_units(ten_states(), [unit, 1, 1, 1, 1]), algorithm, 1e6, 100).regret[:, -1]
        for unit in (1, 1e-3, 1e3)
    ]
    error = np.std(regrets[0]) * np.sqrt(2 / 100)
    assert np.ptp(np.mean(regrets, axis=1)) < 4 * error


@pytest.mark.parametrize("algorithm", [*NAMES, *HELD])
def test_one_large_penalty_is_learnt_around(algorithm):
    result = abfsim.run(tasks.penalised_river(), algorithm, 1e5, 20)
    assert (result.greedy_value > 0.95 * result.optimal_value).all()


@pytest.mark.parametrize("algorithm", HELD)
@pytest.mark.parametrize("family", ["gap", "hypercube", "hidden-door"])
def test_the_worst_case_exponent(family, algorithm, tmp_path):
    for quantile in (None, 0.95):
        (fit,) = abfsim.scaling(algorithm, 1e12, 20, family=family, quantile=quantile, out=tmp_path)
        low, high = fit.interval
        print(f"\n{family}, {fit.label}, {quantile}: {fit.exponent:.3f} [{low:.2f}, {high:.2f}]")
        assert 0.45 <= fit.exponent <= 0.58
