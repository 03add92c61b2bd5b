"""The defaults learn. These are long statistical runs: `make test-slow`."""

from fractions import Fraction
from functools import partial

import gymnasium
import numpy as np
import pytest

import abfsim
from tests import tasks
from tests.lockstep import dense_root, simulation_of
from tests.test_long_runs import exact_inverse

pytestmark = pytest.mark.slow

LINEAR = {
    "small": ("random-linear", {"states": 20, "actions": 4, "dim": 5, "horizon": 5}),
    "medium": ("random-linear", {"states": 50, "actions": 4, "dim": 8, "horizon": 10}),
}
TABULAR = {
    "riverswim": ("riverswim", {"states": 6, "horizon": 12}),
    "deepsea": ("deepsea", {"size": 8}),
    "tabular": ("random-tabular", {"states": 5, "actions": 3, "horizon": 5}),
}
SUITE = LINEAR | TABULAR
# The models that each learner applies to, and the limits on its mean and its worst tail regret.
TARGETS = {
    "re-lsvi": (SUITE, 0.05, 0.10),
    "repo": (SUITE, 0.05, 0.15),
    "repo-tabular": (TABULAR, 0.05, 0.15),
    "repo:warmup=5000": (SUITE, 0.10, np.inf),
    "ucbvi-ts": (["riverswim", "tabular"], 0.05, np.inf),
    "lsvi-ucb": (SUITE, 0.05, np.inf),
    "rlsvi": (SUITE, 0.05, np.inf),
    "ucbvi": (TABULAR, 0.05, np.inf),
    "psrl": (TABULAR, 0.05, np.inf),
    "pr-lsvi": (["small"], 0.10, np.inf),
}


def tails(env, algorithm, episodes=100_000):
    tail = abfsim.run(env, algorithm, episodes, 8).tail_regret
    print(f"\n{algorithm} on {env.name}: mean {tail.mean():.4f}, worst {tail.max():.4f}", end="")
    return tail


@pytest.mark.parametrize(("algorithm", "model"), [(a, m) for a in TARGETS for m in TARGETS[a][0]])
def test_the_learning_suite(algorithm, model):
    name, sizes = SUITE[model]
    preset = {"preset": "practical"} if algorithm.startswith("re") else {}
    tail = tails(abfsim.make_env(name, **sizes), abfsim.make_algorithm(algorithm, **preset))
    assert tail.mean() <= TARGETS[algorithm][1]
    assert tail.max() <= TARGETS[algorithm][2]


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("model", ["small", "medium", "tabular"])
@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo"])
def test_other_random_instances(algorithm, model, seed):
    name, sizes = SUITE[model]
    tail = tails(abfsim.make_env(name, seed=seed, **sizes), algorithm)
    assert tail.mean() <= TARGETS[algorithm][1]
    assert tail.max() <= TARGETS[algorithm][2]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("algorithm", ["label-ucbvi", "label-ts"])
def test_label_learners(algorithm, seed):
    env = abfsim.make_env("random-tabular", states=3, actions=2, horizon=3, seed=seed)
    assert tails(env, algorithm).mean() <= 0.10


@pytest.mark.parametrize("model", SUITE)
@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo"])
def test_held_plans_lose_at_most_twice_as_much(algorithm, model):
    name, sizes = SUITE[model]
    env = abfsim.make_env(name, **sizes)
    specs = (f"{algorithm}:preset=practical,hold={hold}" for hold in (0, 0.25))
    plain, held = (abfsim.run(env, spec, 3e5, 8) for spec in specs)
    before, after = plain.regret[:, -1].mean(), held.regret[:, -1].mean()
    print(
        f"\n{algorithm} on {model}: {before:.0f}, held {after:.0f}, {held.plans.mean():.0f} plans"
    )
    assert after <= 2 * before


@pytest.mark.parametrize("name", ["re-lsvi", "repo", "repo-tabular"])
def test_held_plans_follow_the_root_of_k_and_no_seed_is_stuck(name, tmp_path):
    (fit,) = abfsim.scaling(f"{name}:hold=0.25", 1e12, out=tmp_path)
    print(f"\n{fit.label}: {fit.exponent:.3f} {fit.interval}")
    assert 0.45 <= fit.exponent <= 0.58
    assert max(result.regret.max() for result in abfsim.load(tmp_path)) < 10 * fit.regret[-1]


def gym(name, horizon, **options):
    latest = max(own for own in gymnasium.registry if own.startswith(f"{name}-"))
    return lambda: abfsim.from_gymnasium(latest, horizon, **options)


# Each with the most that RE-LSVI may lose in a late episode.
REAL_TASKS = {
    "FrozenLake": (gym("FrozenLake", 20), np.inf),
    "FrozenLake 8×8": (gym("FrozenLake", 50, map_name="8x8"), np.inf),
    "CliffWalking": (gym("CliffWalking", 20), 0.1),
    "CliffWalking, slippery": (gym("CliffWalking", 60, is_slippery=True), 1),
    "Taxi": (gym("Taxi", 30), 0.5),
}
REAL_TASKS |= {
    f"{build.__name__} {seed}": (partial(build, seed), np.inf)
    for build in (tasks.gridworld, tasks.queue, tasks.inventory, tasks.machine)
    for seed in range(10, 13)
}
REAL_TASKS |= {
    f"short queue {seed}": (
        partial(tasks.queue, seed, room=8, speeds=seed, horizon=10 * seed),
        np.inf,
    )
    for seed in (2, 3)
}
REAL_TASKS |= {
    model: (partial(abfsim.make_env, name, **sizes), np.inf)
    for model, (name, sizes) in SUITE.items()
}


SHORT_OF_THE_TARGET = {
    "Taxi": "a late episode loses 1.2, probably since each retry lasts until the next costly fit",
    "inventory 10": "its mean tail is 0.012, since the width's third term retries many pairs",
    "medium": "its mean tail is 0.011, with the β_p of practical",
}


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(task, marks=pytest.mark.xfail(reason=SHORT_OF_THE_TARGET[task], strict=True))
        if task in SHORT_OF_THE_TARGET
        else task
        for task in REAL_TASKS
    ],
)
def test_auto_relsvi_learns_untuned(task):
    build, most = REAL_TASKS[task]
    result = abfsim.run(build(), "re-lsvi:preset=auto", 1e5, 8)
    tail, gap = result.tail_regret, result.optimal_value - result.uniform_value
    print(f"\n{task}: mean {tail.mean():.4f}, worst {tail.max():.4f}, loss {gap * tail.mean():.3g}")
    assert tail.mean() <= 0.01
    assert tail.max() <= 0.03
    assert gap * tail.mean() <= most
    assert result.advice is None


@pytest.mark.parametrize("task", [task for task in REAL_TASKS if task != "Taxi"])
def test_auto_repo_learns_untuned(task):
    assert tails(REAL_TASKS[task][0](), "repo:preset=auto").mean() <= 0.03


def test_the_price_of_one_sum_grows_with_the_horizon():
    prices = []
    for horizon in (4, 16, 32):
        env = abfsim.make_env("hypercube", gap=0.25, horizon=horizon)
        runs = (abfsim.run(env, f"re-lsvi:hold=0.25,segments={m}", 1e7, 8) for m in (1, horizon))
        prices.append(np.divide(*(np.median(run.regret[:, -1]) for run in runs)))
    print(f"\n{np.round(prices, 1)}", end="")
    assert prices == sorted(prices)
    assert prices[-1] >= 8


def test_frozen_lake():
    env = abfsim.from_gymnasium("FrozenLake-v1", horizon=20)
    assert tails(env, "re-lsvi:preset=practical,tied=true", 50_000).max() <= 0.1


def test_tuning_finds_the_way_along_the_cliff():
    env = abfsim.from_gymnasium("CliffWalking-v1", horizon=20)
    tuning = abfsim.tune(env, "re-lsvi:preset=practical,tied=true", 10_000)
    print(
        f"\n{tuning.algorithm}: {tuning.tuned.policy_value}, defaults {tuning.default.policy_value}"
    )
    assert (tuning.tuned.policy_value > -20).all()


def test_the_inverses_barely_drift_in_ten_million_episodes():
    env, episodes = abfsim.make_env("random-linear"), 10**7
    pairs, horizon, dim = env.states * env.actions, env.horizon, env.dim
    simulation = simulation_of(env, "re-lsvi", episodes)
    # Whole-number counts of which pairs met give Λ with no error from summing.
    together = np.zeros((horizon * pairs, horizon * pairs), np.int64)
    _count_pairs(simulation, together, episodes)
    features = simulation.setup.blueprint.known.features  # as they were scaled
    embedding = np.kron(np.eye(horizon), features.reshape(pairs, dim)).astype(np.longdouble)
    gram = (embedding.T @ together @ embedding).astype(float)
    rewards, dynamics, errors = simulation.learner.rewards, simulation.learner.dynamics, []
    fresh = np.linalg.inv(gram + horizon * np.eye(len(gram)))[np.ix_(rewards.order, rewards.order)]
    errors.append(_relative_error(dense_root(rewards.covariance), fresh))
    # One start leaves Λ_1 so ill-conditioned that only rational numbers can check it.
    exact = np.vectorize(Fraction)(features.reshape(pairs, dim))
    ridge = Fraction(simulation.setup.blueprint.parameters.ridge_p) * np.eye(dim, dtype=object)
    for step, visits in enumerate(together.diagonal().reshape(horizon, pairs).astype(object)):
        fresh = exact_inverse(exact.T @ (visits[:, None] * exact) + ridge).astype(float)
        errors.append(_relative_error(dense_root(dynamics.covariance, step), fresh))
    print(f"\nrelative errors of Λ⁻¹, then of each Λ_h⁻¹: {errors}")
    assert max(errors) < 1e-8


def _relative_error(root, fresh):
    return float(np.linalg.norm(root @ root.T - fresh) / np.linalg.norm(fresh))


def _count_pairs(simulation, together, episodes):
    from numba import njit

    from abfsim_kernels.loop import simulate

    @njit
    def count(world, feedback, learner, tally, curve, together):
        episode, pairs = feedback.observation, world.states * world.actions
        for _ in range(episodes):
            simulate(world, feedback, learner, tally, curve, False)
            cells = np.arange(5) * pairs + episode.states[:5] * world.actions + episode.actions
            for one in cells:
                for other in cells:
                    together[one, other] += 1

    parts = (simulation.world, simulation.feedback, simulation.learner, simulation.tally)
    count(*parts, np.empty((1, 2)), together)
