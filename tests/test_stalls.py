"""The defaults do not stall. Most of these are long statistical runs: `make test-slow`.

No K is round, since a formula with a step there would hide behind one.
"""

import numpy as np
import pytest

import abfsim
from tests import instances, released, tasks

NAMES = ("re-lsvi", "repo")
UNHELD = [f"{name}:preset=practical" for name in NAMES]
HELD = [f"{name}:preset={preset}" for preset in ("practical,hold=0.25", "auto") for name in NAMES]
SHORT, LONG = 1_300_000, 1_300_000_000_000


def gaussian(deviation):
    return {"noise": "gaussian", "noise_scale": deviation}


def loud_arms(deviation=100):
    return abfsim.make_env("gap", states=1, horizon=2, gap=1, **gaussian(deviation))


def quiet_best_arm():
    """Late totals hardly vary, though each step's estimates rest on noisy early ones."""
    return tasks.bandit([1.0, 0.8, 0.5], 12)


def discounted():
    table = instances.tabular(3, 2, seed=5)
    return tasks.table(table.transitions[0], table.rewards[0] + 1000, 5, "", discount=0.6)


# On each of these, fixed β's, a fixed clip or a bonus by the variance alone leave seeds stalled.
SMALL = {
    "hidden door": lambda: abfsim.make_env("hidden-door"),
    "noisy arms": lambda: abfsim.make_env("gap", states=1, gap=0.2, **gaussian(1)),
    "noisy table": lambda: abfsim.make_env(
        "random-tabular", states=3, actions=2, horizon=3, **gaussian(2)
    ),
    "almost sure arms": lambda: tasks.bandit([0.95, 0.99]),
    "mixed arms": lambda: abfsim.LinearMDP(
        [[[1, 0], [0.5, 0.5], [0, 1]]], [[1.0], [1.0]], [0.8, 0.9], horizon=1
    ),
    "deviation 15": lambda: loud_arms(15),
    "discount": discounted,
    "crossing": tasks.crossing,
    "a quiet best arm": quiet_best_arm,
}


def random_model(number):
    """A table, or a linear model in a random basis, with noise of a deviation up to 100."""
    rng = np.random.default_rng([2027, number])
    states, actions, horizon, dim = rng.integers([1, 2, 1, 2], [7, 5, 7, 6]).tolist()
    noises = [{}, {"noise": "none"}, gaussian(rng.uniform(0, 5)), gaussian(10 ** rng.uniform(0, 2))]
    sizes = {"states": states, "actions": actions, "horizon": horizon, "seed": 1000 + number}
    if number % 2:
        return abfsim.make_env("random-tabular", **sizes, **noises[rng.integers(4)])
    env, noise = abfsim.make_env("random-linear", dim=dim, **sizes), noises[rng.integers(4)]
    return instances.in_basis(env, instances.random_basis(rng, dim, rng.integers(2)), **noise)


def stalled(env, algorithm, episodes, seeds, least=0.0):
    """Whose regret is above `least`, and has grown in proportion to K since K/10 and since K/2.

    Under √K the two ratios below would be 2.2 and 1.4.
    """
    points = [episodes // 10, episodes // 2, episodes]
    result = abfsim.run(env, algorithm, episodes, seeds, record=points)
    tenth, half, whole = result.regret[:, np.isin(result.episodes, points)].T
    return (half > 4 * tenth) & (whole > 1.8 * half) & (whole > least)


def expect_a_miss(request, reason):
    """The limit stays, so that this test fails once a change meets it."""
    request.applymarker(pytest.mark.xfail(reason=reason, strict=True))


def share(flags):
    print(f"\n{np.sum(flags)} of {np.size(flags)} ", end="")
    return np.mean(flags)


def hidden_by_noise(env, episodes):
    """σ√(dHK). A gap that is tiny beside the noise makes any learner's regret linear up to that."""
    deviation = max(env.noise_scale if env.noise == "gaussian" else 0, 0.5) * env.horizon**0.5
    return deviation * np.sqrt(env.dim * env.horizon * episodes)


def test_fixed_betas_are_found_to_stall():
    timid = "re-lsvi:hold=0.25,beta_r=0.5,beta_p=0.5"
    assert stalled(loud_arms(), timid, LONG, 20).mean() > 0.3


@pytest.mark.parametrize("algorithm", HELD)
@pytest.mark.parametrize("build", [SMALL["hidden door"], loud_arms, discounted])
def test_a_few_held_seeds(build, algorithm):
    assert not stalled(build(), algorithm, 2_300_000_000, 12).any()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("build", [released.from_file, tasks.crossing])
def test_a_risky_move_that_first_fails_is_tried_again(build, name):
    assert not stalled(build(), f"{name}:preset=auto", SHORT, 300).any()


def test_the_ridge_does_not_shrink_a_good_action_away():
    assert not stalled(random_model(85), HELD[0], SHORT, 100).any()


def test_quiet_late_totals_do_not_hide_the_noise_of_early_ones():
    assert not stalled(quiet_best_arm(), HELD[0], SHORT, 100).any()


def test_a_tables_width_allows_for_loud_noise():
    envs = map(random_model, (3, 15, 63, 87))  # their deviations are from 0.9 to 2.7
    flags = [stalled(e, "re-lsvi:preset=auto", SHORT, 600, hidden_by_noise(e, SHORT)) for e in envs]
    assert share(flags) <= 1 / 200


@pytest.mark.parametrize("algorithm", HELD)
def test_a_few_random_models(algorithm):
    for env in map(random_model, range(6)):
        least = hidden_by_noise(env, episodes := 230_000_000)
        assert not stalled(env, algorithm, episodes, 2, least).any()


@pytest.mark.parametrize("name", NAMES)
def test_a_tables_regret_has_no_step_at_a_round_k(name):
    """It would be a tenth of K that loses several times as much as those around it."""
    points = np.arange(5, 16) * 10**4
    env = tasks.inventory(3, room=8, orders=4, horizon=6)
    result = abfsim.run(env, name, points[-1], 8, record=points)
    losses = np.diff(result.regret[:, np.isin(result.episodes, points)].mean(axis=0))
    assert losses[5:].mean() < 1.5 * losses[:5].mean()


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [SHORT, LONG])
@pytest.mark.parametrize("algorithm", HELD)
@pytest.mark.parametrize("model", SMALL)
def test_held_runs_on_small_models(model, algorithm, episodes):
    least = hidden_by_noise(env := SMALL[model](), episodes) * (episodes == SHORT)
    flags = stalled(env, algorithm, episodes, range(5000, 6000), least)
    assert share(flags) <= (1 / 200 if episodes == SHORT else 1 / 1000)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", HELD)
def test_held_runs_with_noise_of_deviation_100(algorithm):
    least = hidden_by_noise(env := loud_arms(), 100 * SHORT)
    assert share(stalled(env, algorithm, 100 * SHORT, range(5000, 6000), least)) <= 1 / 200
    assert not share(stalled(env, algorithm, LONG, range(5000, 6000)))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", UNHELD)
def test_unheld_runs_with_noise_of_deviation_100(algorithm):
    """A million episodes barely show this gap, so the seeds that look stalled then play on."""
    env, seeds = loud_arms(), np.arange(5000, 5200)
    share(flags := stalled(env, algorithm, SHORT, seeds, hidden_by_noise(env, SHORT)))
    flags[flags] = [stalled(env, algorithm, 100 * SHORT, [seed])[0] for seed in seeds[flags]]
    assert share(flags) <= 1 / 200


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", UNHELD)
@pytest.mark.parametrize("model", SMALL)
def test_unheld_runs_on_small_models(model, algorithm):
    env, episodes = SMALL[model](), SHORT // (10 if model == "hidden door" else 1)
    least = hidden_by_noise(env, episodes)
    assert share(stalled(env, algorithm, episodes, range(5000, 5200), least)) <= 1 / 200


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [*UNHELD, *HELD])
def test_random_models(algorithm):
    count, flags = 2 if algorithm in UNHELD else 30, []
    for number, env in enumerate(map(random_model, range(100))):
        seeds, least = range(number * count, (number + 1) * count), hidden_by_noise(env, SHORT)
        flags.append(stalled(env, algorithm, SHORT, seeds, least))
    assert share(flags) <= 1 / 100


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_auto_on_a_table_with_many_actions(name):
    """It has shorter waits between fits there."""
    env = abfsim.make_env("random-tabular", states=2, actions=30, horizon=2, seed=77)
    least = hidden_by_noise(env, SHORT)
    assert share(stalled(env, f"{name}:preset=auto", SHORT, range(5000, 5200), least)) <= 1 / 200


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [*UNHELD, *HELD])
def test_the_hidden_slope(algorithm):
    """Unheld REPO needs a minute for each seed."""
    env = abfsim.make_env("hidden-slope", states=200, gap=0.1)
    seeds = range(5000, 5004 if algorithm in UNHELD else 5200)
    assert share(stalled(env, algorithm, SHORT, seeds, hidden_by_noise(env, SHORT))) <= 1 / 200


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", UNHELD)
def test_many_unheld_seeds_on_the_hidden_slope(algorithm, seeds=range(5000, 5200)):
    """To count, a seed must go on from K/10 at ¾ of its mean loss so far. Only such play on."""
    env, points = abfsim.make_env("hidden-slope", states=200, gap=0.1), [SHORT // 20, SHORT // 10]
    result = abfsim.run(env, algorithm, points[-1], seeds, record=points)
    twentieth, tenth = result.regret[:, np.isin(result.episodes, points)].T
    flags, least = 2 * (tenth - twentieth) > 0.75 * tenth, hidden_by_noise(env, SHORT)
    doubtful = np.array(seeds)[flags]
    flags[flags] = [stalled(env, algorithm, SHORT, [seed], least)[0] for seed in doubtful]
    assert share(flags) <= 1 / 200


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [*UNHELD, *HELD])
def test_a_random_basis_has_the_regret_of_the_simplex(algorithm):
    """The models are also given the basis as `features`. No seed's regret is linear."""
    episodes, regrets = SHORT // 10 if algorithm in UNHELD else 1000 * SHORT, []
    for number in range(60):
        rng = np.random.default_rng([2028, number])
        env = instances.linear(*rng.integers([3, 2, 2, 2], [12, 5, 6, 5]).tolist(), 2000 + number)
        basis = instances.random_basis(rng, env.dim, number % 3)
        cases = (env, None), (instances.in_basis(env, basis), None), (env, env.features @ basis)
        runs = [abfsim.run(model, algorithm, episodes, 2, features=own) for model, own in cases]
        regrets.append([run.regret[:, -1] for run in runs])
        assert np.max(regrets[-1]) < 10 * hidden_by_noise(env, episodes)
    logs = np.log1p(regrets).mean(axis=2)
    excess = logs[:, 1:] - logs[:, :1]
    print(f"\n{np.exp(excess.mean(axis=0)).round(3)} times the simplex's ", end="")
    assert (np.abs(excess.mean(axis=0)) < 4 * excess.std(axis=0) / np.sqrt(len(excess))).all()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [*NAMES, *UNHELD, *HELD])
def test_one_large_penalty_is_learnt_around(algorithm, request):
    if "practical" in algorithm:
        expect_a_miss(request, "practical still explores, since a gap is 1/1,000 of the range")
    result = abfsim.run(tasks.penalised_river(), algorithm, 1e5, 20)
    assert (result.greedy_value > 0.95 * result.optimal_value).all()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", HELD)
@pytest.mark.parametrize("family", ["gap", "hypercube", "hidden-door"])
def test_the_worst_case_exponent(family, algorithm, tmp_path):
    for quantile in (None, 0.95):
        (fit,) = abfsim.scaling(algorithm, 1e12, 20, family=family, quantile=quantile, out=tmp_path)
        low, high = fit.interval
        print(f"\n{family}, {fit.label}, {quantile}: {fit.exponent:.3f} [{low:.2f}, {high:.2f}]")
        assert 0.45 <= fit.exponent <= 0.58


@pytest.mark.slow
def test_repo_retries_a_pair_that_only_the_first_step_meets():
    """Its noise needs that step's width, and not one averaged over the tied steps."""
    env, seeds = SMALL["hidden door"](), range(30_000, 33_000)
    least = hidden_by_noise(env, SHORT)
    assert share(stalled(env, "repo:preset=auto", SHORT, seeds, least)) <= 1 / 1000
