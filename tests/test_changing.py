"""Rewards that change: both regrets, the models, and what results make of them."""

import itertools
import json
import pickle

import numpy as np
import pytest

import abfsim
from abfsim.figures.curves import linear_and_log_figure
from abfsim.results.result import styles_of
from tests import instances
from tests.lockstep import assert_close, simulation_of
from tests.reference.dynamic_programming import both_regrets

LENGTHS = [3, 1, 7, 2]


def block_with_starts():
    return abfsim.make_env("block", states=9, size=3, horizon=3, initial=np.full(9, 1 / 9))


def terminal():
    base = instances.tabular(states=4, actions=2, horizon=3)
    return abfsim.TabularMDP(
        base.transitions[0], base.rewards[0], 3, terminal=[3], discount=0.9, noise="none"
    )


# A model, and the shape of a phase's rewards.
CASES = {
    "table": (instances.tabular, (5, 3)),
    "by step": (instances.tabular, (4, 5, 3)),
    "by state": (instances.tabular, (5,)),
    "ending": (instances.ending, (4, 3)),
    "by outcome": (terminal, (4, 2, 4)),
    "deepsea": (lambda: abfsim.make_env("deepsea", size=3), (3, 2)),
    "linear": (instances.linear, (4, 4)),
    "signed": (instances.signed_linear, (4,)),
    "duplicates": (block_with_starts, (3, 6)),
}


def moving(case, lengths=LENGTHS):
    """The changing model, its transitions, and each phase's mean rewards [H, S, A]."""
    build, shape = CASES[case]
    env, given = build(), np.random.default_rng(1).uniform(size=(len(lengths), *shape))
    transitions, own = instances.dense(env)
    if isinstance(env, abfsim.LinearMDP):
        means = np.einsum("sad,nhd->nhsa", env.features, given.reshape(len(given), -1, env.dim))
    elif case == "by outcome":
        means = (instances.tabular(4, 2, 3).transitions[0] * given).sum(axis=3)
    else:
        means = given[..., None] if len(shape) == 1 else given
    means = [np.broadcast_to(phase, own.shape) for phase in means]
    return env.with_rewards(given, lengths), np.asarray(transitions), means


def by_episode(means, lengths, episodes):
    phases = itertools.cycle(np.repeat(np.arange(len(lengths)), lengths))
    return [means[phase] for phase in itertools.islice(phases, episodes)]


def switching(lengths=(600, 1400), **options):
    arms = abfsim.TabularMDP([[[1.0], [1.0]]], [[0.5, 0.5]], 1, **options)
    return arms.with_rewards([[[0.9, 0.1]], [[0.1, 0.9]]], lengths)


def fixed(policy):
    class Fixed:
        def __init__(self, problem, rng):
            pass

        def policy(self, initial_state):
            return policy

        def observe(self, states, actions, total_reward):
            pass

    return abfsim.PythonLearner(Fixed)


@pytest.mark.parametrize("case", CASES)
def test_both_regrets_match_dynamic_programming(case):
    (env, transitions, means), episodes = moving(case), 30
    simulation = simulation_of(env, "re-lsvi:preset=practical", episodes)
    classes = simulation.setup.state_classes
    classes = np.arange(env.states) if classes is None else classes
    policies, starts = [], []
    for _ in range(episodes):
        starts.append(np.eye(env.states)[np.argmax(classes == simulation.world.start[0])])
        simulation.play(1, keeps_policy=False)
        policies.append(simulation.learner.policy.as_probabilities()[:, classes])
    rewards = by_episode(means, LENGTHS, episodes)
    regret, dynamic = both_regrets(transitions, rewards, policies, starts, env.offered[0])
    result = abfsim.run(env, "re-lsvi:preset=practical", episodes, record="all")
    assert_close(result.regret[0], regret)
    assert_close(result.dynamic_regret[0], dynamic)
    assert dynamic[-1] > regret[-1]
    assert_close(
        np.mean(by_episode(means, LENGTHS, 13), axis=0) * env.offered, instances.dense(env)[1]
    )


@pytest.mark.parametrize("case", ["ending", "by outcome", "linear", "duplicates"])
def test_a_held_runs_regrets_are_means_over_the_starts(case):
    lengths, episodes = [5, 1, 17], 60
    env, transitions, means = moving(case, lengths)
    results = [abfsim.run(env, "re-lsvi:hold=20", k, record="all") for k in range(1, episodes + 1)]
    policies, starts = [result.policy[0] for result in results], [env.initial] * episodes
    rewards = by_episode(means, lengths, episodes)
    regret, dynamic = both_regrets(transitions, rewards, policies, starts, env.offered[0])
    assert results[-1].plans[0] < episodes / 2
    assert_close(results[-1].regret[0], regret)
    assert_close(results[-1].dynamic_regret[0], dynamic)


@pytest.mark.parametrize("case", CASES)
def test_the_uniform_policy_needs_no_episodes(case):
    env, transitions, means = moving(case)
    result = abfsim.run(env, "uniform:hold=1", 30, record="all")
    played = by_episode(means, LENGTHS, 30), [result.policy[0]] * 30, [env.initial] * 30
    expected = both_regrets(transitions, *played, env.offered[0])
    assert_close([result.regret[0], result.dynamic_regret[0]], expected)


def test_it_reaches_any_length_however_short_the_phases():
    assert abfsim.run(abfsim.make_env("phases"), "uniform", 1e15).regret[0, -1] == pytest.approx(
        1.5e14
    )
    quick = abfsim.run(switching(1), "uniform", 1001, record=[])
    assert_close([quick.regret[0, -1], quick.dynamic_regret[0, -1]], [0.4, 400.4])


@pytest.mark.parametrize("layout", ["sas", "ass", "ssa"])
def test_rewards_of_outcomes_have_the_models_layout(layout):
    rng = np.random.default_rng(0)
    transitions, rewards = np.full((3, 3, 3), 1 / 3), rng.uniform(size=(3, 3, 3))
    env = abfsim.TabularMDP(transitions, rewards, 5, layout=layout)
    assert_close(env.with_rewards([rewards, 3 * rewards], 1).rewards, 2 * env.rewards)


def test_a_study_tells_listed_sequences_apart():
    listed = [{"rewards": [[1, 0], [0, 1]], "lengths": n} for n in (1, [9, 1])]
    env = {
        "name": "random-tabular:states=2",
        "instances": 2,
        "with_rewards": listed,
        "misspecification": [0, 0.1],
    }
    pools = abfsim.pool(abfsim.run_study({"env": env, "algo": "re-lsvi", "episodes": 10}))
    assert [len(pooled.instances) for pooled in pools] == [2] * 4


def test_a_learner_is_paid_each_episodes_own_rewards():
    env, _, _ = moving("by outcome")
    given, seen = np.random.default_rng(1).uniform(size=(4, 4, 2, 4)), []

    class Watcher:
        def __init__(self, problem, rng):
            self.rng = rng

        def policy(self, initial_state):
            return self.rng.integers(2, size=(3, 4))

        def observe(self, states, actions, total_reward):
            seen.append((states, actions, total_reward))

    abfsim.run(env, abfsim.PythonLearner(Watcher), 100)
    whole = 0
    for rewards, (states, actions, total) in zip(
        by_episode(given, LENGTHS, 100), seen, strict=True
    ):
        if states[-1] >= 0:
            assert total == pytest.approx(rewards[states[:-1], actions, states[1:]].sum())
            whole += 1
    assert whole > 10


def test_held_blocks_are_paid_each_phases_rewards_for_a_trillion_episodes():
    arm = abfsim.TabularMDP([[[1.0]]], [[0.5]], 1).with_rewards([[[0.2]], [[0.8]]], [3e8, 1e8])
    result = abfsim.run(arm, "re-lsvi:hold=1e-3", 4e9)
    assert result.reward_estimate[0, 0, 0, 0] == pytest.approx(0.35, abs=1e-3)
    long = abfsim.run(abfsim.make_env("phases"), "re-lsvi:hold=0.25", 1e12)
    assert long.blocks == "flows"
    assert long.regret[0, -1] == pytest.approx(long.dynamic_regret[0, -1], abs=0.1)


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("length", [10**6, 10**11])
def test_a_small_regret_keeps_its_digits_over_many_phases(offset, length):
    """The first arm is the best fixed one, though it loses to the second in every other phase."""
    rewards = np.array([[[0.9, 0.2]], [[0.6, 0.7]]]) + offset
    arms = abfsim.TabularMDP([[[1.0], [1.0]]], rewards[0], 1, noise="none")
    env = arms.with_rewards(rewards, length)
    held = abfsim.run(env, "re-lsvi:preset=practical,hold=0.25", 10**4 * length, record=[])
    second = held.visits[0, 0, 0, 1]
    assert 0 < second < length and held.dynamic_regret[0, -1] > 499 * length
    gains = (
        0.7 * second - held.regret[0, -1]
    ) / 0.8  # its plays that gain 0.1, and do not lose 0.7
    assert 0 <= round(gains) <= second and gains == pytest.approx(round(gains), abs=0.05)
    even = arms.with_rewards([rewards[0], rewards[0, :, ::-1]], length)
    assert abs(abfsim.run(even, "uniform", 10**4 * length, record=[]).regret[0, -1]) < 0.2


def test_regret_in_closed_form_falls_and_turns_negative():
    env = switching()
    uniform = abfsim.run(env, "uniform", 2000, record=[600, 1200])
    assert_close(uniform.regret[0], [240, 0, 320])
    assert_close(uniform.dynamic_regret[0], [240, 480, 800])
    assert (uniform.optimal_value, uniform.uniform_value) == pytest.approx((0.66, 0.5))

    class Clairvoyant:
        def __init__(self, problem, rng):
            self.played = 0

        def policy(self, initial_state):
            return [[int(self.played >= 600)]]

        def observe(self, states, actions, total_reward):
            self.played += 1

    result = abfsim.run(env, abfsim.PythonLearner(Clairvoyant), 1200, seeds=2)
    assert_close(result.regret[:, -1], -480)
    assert_close(result.dynamic_regret, 0)
    assert_close([result.late_loss[0], result.tail_regret[0], uniform.tail_regret[0]], [0, 0, 1])
    assert not result.stalled.any()
    (ax,) = abfsim.plot([result], log=True).axes
    assert ax.get_yscale() == "symlog"
    assert ax.get_ylim()[0] < -480
    assert "median" not in ax.get_ylabel()
    left, right = linear_and_log_figure([result], styles_of([result])).axes
    assert "best fixed policy" in left.get_ylabel()
    assert right.get_ylabel() == "dynamic regret"


def test_the_best_fixed_policy_has_no_regret_whatever_its_starts():
    env, _, _ = moving("ending")
    assert_close(abfsim.run(env, fixed(env.optimal_policy), 13 * 20, seeds=2).regret[:, -1], 0)


@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo:hold=0.25"])
@pytest.mark.parametrize("build", [instances.tabular, instances.ending, instances.signed_linear])
def test_a_constant_sequence_plays_the_ordinary_episodes(build, algorithm):
    env = build()
    own = env.theta if isinstance(env, abfsim.LinearMDP) else env.rewards
    ordinary = abfsim.run(env, algorithm, 300)
    same = abfsim.run(env.with_rewards([own, own], [2, 5]), algorithm, 300, delay=0, corrupted=0)
    np.testing.assert_equal((same.visits, same.dynamic_regret), (ordinary.visits, ordinary.regret))


@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo:hold=0.25"])
@pytest.mark.parametrize("build", [instances.tabular, instances.linear])
def test_so_does_a_first_phase_that_outlasts_the_run(build, algorithm):
    env = build()
    own = env.theta if isinstance(env, abfsim.LinearMDP) else env.rewards
    ordinary = abfsim.run(env, algorithm, 5000)
    same = abfsim.run(env.with_rewards([own, own / 2], [5000, 1]), algorithm, 5000)
    assert same.rewards_change
    np.testing.assert_equal(same.visits, ordinary.visits)
    np.testing.assert_allclose(same.regret, ordinary.regret, rtol=1e-9, atol=1e-9)


SEEING_SUMS = ["repo", "repo-tabular:hold=1", "ucbvi-ts", "psrl", "re-lsvi:preset=auto", "u-po"]


@pytest.mark.parametrize("algorithm", [*SEEING_SUMS, "uniform", "pr-lsvi", "seg-ts"])
def test_a_resumed_run_is_an_undisturbed_one(algorithm):
    env, _, _ = moving("ending", [40, 1, 23])
    whole, first, resumed = (simulation_of(env, algorithm, 200, diagnostics=True) for _ in range(3))
    whole.advance()
    first.advance(watcher=lambda _: first.episodes > 20)
    resumed.resume(pickle.loads(pickle.dumps(first.checkpoint(with_state=True))))
    resumed.advance()
    assert first.episodes < 200
    np.testing.assert_equal(resumed.checkpoint(False).curves, whole.checkpoint(False).curves)


@pytest.mark.parametrize("algorithm", ["re-lsvi", "re-lsvi:hold=1", "uniform:hold=1"])
@pytest.mark.parametrize("case", ["by outcome", "signed"])
def test_a_folder_extends_and_loads(case, algorithm, tmp_path):
    env, _, _ = moving(case, [40, 1, 23])
    for episodes in (100, 400):
        abfsim.run(env, algorithm, episodes, out=tmp_path)
    (stored,), whole = abfsim.load(tmp_path), abfsim.run(env, algorithm, 400, record="all")
    np.testing.assert_equal(stored.regret, whole.regret[:, stored.episodes - 1])
    assert stored.optimal_value == whole.optimal_value != env.optimal_value
    assert list(stored.to_pandas())[-2:] == ["regret", "dynamic_regret"]
    with pytest.raises(abfsim.InputError, match="holds other settings"):
        abfsim.run(moving(case, [40, 2, 23])[0], algorithm, 400, out=tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_or_pickled_model_is_the_same(case, tmp_path):
    env, _, _ = moving(case)
    env.save(tmp_path / "moving.npz")
    for twin in (abfsim.load_env(tmp_path / "moving.npz"), pickle.loads(pickle.dumps(env))):
        assert type(twin) is type(env)
        assert instances.fingerprint(twin) == instances.fingerprint(env)


@pytest.mark.process
def test_a_dask_cluster_plays_the_same():
    from distributed import Client

    env, options = moving("by outcome")[0], {"seeds": 2, "delay": 5, "corrupted": 9}
    local = abfsim.run(env, "u-po", 3000, **options)
    cluster = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(set_as_default=False, **cluster) as client:
        remote = abfsim.run(env, "u-po", 3000, executor=client, checkpoint_seconds=1e-3, **options)
    np.testing.assert_equal(remote.regret, local.regret)


def test_a_compiled_learner_gets_late_totals_of_their_own_phase():
    seen = np.zeros(11)

    def plan(state, initial_state, policy):
        policy[0, 0, 0] = 1.0

    def observe(state, states, actions, total_reward):
        state[-1] += 1
        state[int(state[-1]) - 1] = total_reward

    learner = abfsim.CompiledLearner(lambda problem, rng: seen, plan, observe)
    result = abfsim.run(switching((2, 3), noise="none"), learner, 10, delay=3, corrupted=1)
    assert_close(seen, [0.1, 0.9, 0.1, 0.1, 0.1, 0.9, 0.9, 0, 0, 0, 7])
    assert_close(result.regret[0, -1], 1.6)


def test_a_sampled_regret_estimates_the_exact_one():
    env, _, _ = moving("linear")
    exact, sampled = (abfsim.run(env, "re-lsvi", 2000, evaluate=share) for share in (1, 0.3))
    assert 0 < abs(exact.regret[0, -1] - sampled.regret[0, -1]) < 4 * sampled.regret_error[0, -1]
    assert_close(exact.dynamic_regret - exact.regret, sampled.dynamic_regret - sampled.regret)


def test_a_models_own_rewards_keep_its_bound():
    rng = np.random.default_rng(0)
    rewards = rng.uniform(size=(4, 2))
    env = abfsim.TabularMDP(rng.dirichlet(np.ones(4), (4, 2)), rewards, 3, return_bound=2.9)
    assert env.with_rewards([rewards], 1).return_bound == 2.9
    assert env.with_rewards([rewards, 1 - rewards], 1).return_bound is None


def test_the_range_and_the_preset_cover_every_phase():
    arms = abfsim.make_env("gap", states=1, horizon=1, noise="none")
    wide = arms.with_rewards([[[0, 1]], [[-3, 2]]], 5)
    assert wide.reward_range == (-3, 2)
    assert abfsim.run(wide, "re-lsvi", 1).label == "re-lsvi:preset=auto"
    flat_on_average = arms.with_rewards([[[0, 1]], [[1, 0.01]]], 5)
    assert abfsim.run(flat_on_average, "re-lsvi", 1).label == "re-lsvi"
    assert instances.linear(noise="none").with_rewards(
        [[0] * 4, [7] * 4], 1
    ).reward_range == pytest.approx((0, 7))


def test_phases_alternate_and_grow():
    env = abfsim.make_env("phases", gap=0.25, noise="none")
    totals = abfsim.simulate_log(env, env.optimal_policy, episodes=18).totals
    assert totals.tolist() == np.repeat([0.75, 3, 0.75, 3, 0.75], [1, 2, 3, 5, 7]).tolist()


def test_a_learner_that_has_caught_up_is_advised_but_not_stalled():
    env = switching((2000, 8000))
    assert abfsim.run(env, fixed([[0]]), 10_000).stalled.all()
    result = abfsim.run(
        abfsim.make_env("gap", gap=0.8).with_rewards([np.eye(2), 1 - np.eye(2)], [1e4, 4e4]),
        "re-lsvi",
        5e4,
    )
    assert not result.stalled.any()
    assert "assume rewards that never change" in result.advice
    with pytest.raises(abfsim.InputError, match="these rewards change"):
        result.plot_policy()


@pytest.mark.parametrize(
    ("rewards", "lengths", "cause"),
    [
        (np.ones((2, 3, 5)), 1, r"cannot have the shape \(2, 3, 5\)"),
        (np.ones((2, 5, 3)), [1, 2, 3], "each of the 2 phases"),
        (np.ones((2, 5, 3)), [1, 0], r"lengths\[1\] must be a whole number"),
        (np.ones((2, 5, 3)), 2.5, "lengths must be a whole number"),
        (np.full((2, 5, 3), np.nan), 1, r"rewards\[0, 0, 0\] is NaN"),
        (np.full((2, 5, 3), -np.inf), 1, "Only rewards can change"),
        (np.arange(30).reshape(2, 5, 3), 1, "Bernoulli noise needs rewards in"),
    ],
)
def test_bad_sequences_are_refused(rewards, lengths, cause):
    with pytest.raises(abfsim.InputError, match=cause):
        instances.tabular().with_rewards(rewards, lengths)


def test_a_regret_in_probability_is_refused():
    with pytest.raises(abfsim.InputError, match="no best policy in hindsight"):
        abfsim.run(abfsim.make_env("phases"), "label-ts", 1)


def test_the_command_takes_a_file_of_rewards(cli, tmp_path):
    np.savez(tmp_path / "r.npz", rewards=[np.eye(2), 1 - np.eye(2)], lengths=[30, 70])
    line = "run --env gap --algo uniform --episodes 100 --json --with-rewards"
    (record,) = json.loads(cli(line, tmp_path / "r.npz")[1])
    assert (record["regret"], record["dynamic_regret"]) == pytest.approx((60, 150))
    spec = f"gap:with_rewards={tmp_path / 'r.npz'}"
    assert cli("run --algo uniform --episodes 100 --env", spec)[0] == 0
    np.savez(tmp_path / "r.npz", rewards=[np.eye(2)])
    assert "must hold just rewards and lengths" in cli(line, tmp_path / "r.npz")[2]
