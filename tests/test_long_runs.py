"""Held runs as users meet them: resumed, extended, diagnosed, very long, and in agents."""

import copy
import pickle
import re
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import abfsim
from abfsim.storage.documents import Document, read_document, write_document
from abfsim_kernels import stepwise
from abfsim_kernels.state import SHORTCUTS, export_state
from tests import instances, released, test_blocks
from tests.lockstep import HeldLockstep, assert_close, dense_root, simulation_of
from tests.test_agents import play
from tests.test_run import ENV, assert_same

GAP = abfsim.make_env("gap", gap=1e-3)
CASES = {
    "re-lsvi:hold=8": (lambda: instances.linear(states=25, dim=9, horizon=5), 60_000),
    "re-lsvi:hold=2,segments=2": (instances.signed_linear, 30_000),
    "repo:hold=1,warmup=300": (instances.linear, 30_000),
    "re-lsvi:hold=1,tied=true": (instances.ending, 10**7),
    "repo-tabular:hold=1": (lambda: GAP, 10**11),
    "ucbvi:hold=1": (instances.tabular, 10**6),
    "psrl:hold=1": (instances.ending, 10**6),
    "re-lsvi:preset=auto": (instances.ending, 10**7),
    "re-lsvi:preset=auto,segments=2": (instances.signed_linear, 30_000),
    "re-lsvi:preset=auto,tied=true": (lambda: instances.tabular(16, 32), 1000),
    "repo:preset=auto,tied=false,hold=1": (instances.ending, 10**4),
    "re-lsvi:hold=1,reward_features=additive": (instances.ending, 10**5),
}


@pytest.mark.parametrize("algorithm", CASES)
def test_a_run_continues_exactly_from_any_batch(algorithm):
    build, episodes = CASES[algorithm]
    whole = simulation_of(env := build(), algorithm, episodes)
    whole.advance()
    checkpoint, slices = None, 0
    while checkpoint is None or checkpoint.episodes < episodes:
        simulation = simulation_of(env, algorithm, episodes)
        if checkpoint:
            simulation.resume(checkpoint)
        simulation.take_turns(2 + slices // 3, 10**6)
        checkpoint, slices = pickle.loads(pickle.dumps(simulation.checkpoint(True))), slices + 1
    expected = whole.checkpoint(with_state=True)
    np.testing.assert_equal(checkpoint.state, expected.state)
    np.testing.assert_equal(checkpoint.curves, expected.curves)
    assert slices > 20


@pytest.mark.parametrize("algorithm", CASES)
def test_another_version_drops_the_shortcuts_and_loses_no_data(algorithm, tmp_path, monkeypatch):
    def estimates(simulation):
        learner = copy.deepcopy(simulation.learner)
        stepwise.commit(learner.new_data)
        state = export_state(rewards=learner.rewards, dynamics=learner.dynamics)
        return [array for name, array in state.items() if not name.startswith(SHORTCUTS)]

    build, episodes = CASES[algorithm]
    run = simulation_of(env := build(), algorithm, episodes)
    for turns in (40, 41, 83):
        run.take_turns(turns, 10**6)
        write_document(tmp_path / "run.npz", "run", Document({}, {}, run.checkpoint(True).state))
        with monkeypatch.context() as patch:
            patch.setattr("abfsim.storage.documents._writer", lambda: 0)
            state = read_document(tmp_path / "run.npz", "run").state
        assert not [name for name in state if re.search("paths|bound|raw_|waiting|listed", name)]
        resumed = simulation_of(env, algorithm, episodes)
        resumed.resume(replace(run.checkpoint(False), state=state))
        for found, expected in zip(estimates(resumed), estimates(run), strict=True):
            assert_close(found, expected)
    resumed.advance()
    assert resumed.checkpoint(False).learnt["visits"][0].sum() == pytest.approx(episodes)


@pytest.mark.parametrize("algorithm", CASES)
def test_a_longer_run_extends_a_shorter_one(algorithm, tmp_path):
    env, episodes = CASES[algorithm][0](), CASES[algorithm][1]
    for count in (1, 50, episodes // 7, episodes):
        extended = abfsim.run(env, algorithm, count, out=tmp_path, diagnostics=True)
    with ThreadPoolExecutor(1) as pool:
        plain = abfsim.run(env, algorithm, episodes, executor=pool, checkpoint_seconds=1e-3)
    shared = np.isin(extended.episodes, plain.episodes)
    np.testing.assert_array_equal(extended.regret[:, shared], plain.regret)
    np.testing.assert_array_equal(extended.policy, plain.policy)
    assert extended.plans == plain.plans == abfsim.load(tmp_path)[0].plans
    terms = extended.diagnostics["optimism_term"] + extended.diagnostics["estimation_term"]
    assert terms == pytest.approx(extended.regret, rel=1e-6)


def test_regret_is_exact_at_every_episode_inside_a_block():
    result = abfsim.run(ENV, "re-lsvi:hold=5", 5000, record="all")
    each = np.diff(result.regret[0], prepend=0)
    assert 5 < np.count_nonzero(np.abs(np.diff(each)) > 1e-9) < result.plans[0] < 100
    assert each[-1] == pytest.approx(ENV.optimal_value - result.policy_value[0], abs=1e-9)


def test_a_hold_of_0_plans_in_every_episode():
    plain = abfsim.run(ENV, "re-lsvi", 300)
    assert_same(abfsim.run(ENV, "re-lsvi:hold=0", 300), plain)
    assert plain.plans.tolist() == [300]


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
def test_a_quadrillion_episodes_take_no_more_memory_than_a_million(name):
    peaks = []
    for episodes in (10, 10**6, 10**15):
        tracemalloc.start()
        result = abfsim.run(GAP, f"{name}:hold=0.25", episodes)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2**21  # a chunk's curve follows the machine's speed
    assert (result.episodes[-1], result.tail_regret[0] < 1e-6) == (10**15, True)


def test_an_optimal_policy_has_no_regret_however_long_it_is_played():
    """V* − V^π would leave rounding, times K."""
    env = instances.linear(states=3, actions=1, horizon=3)
    assert not abfsim.run(env, "re-lsvi:hold=1", 10**15).regret.any()


def exact_inverse(matrix):
    """Gauss and Jordan's, in rational numbers."""
    rows = np.hstack([matrix, np.eye(len(matrix), dtype=int).astype(object)])
    for pivot in range(len(rows)):
        own = rows[pivot] / rows[pivot, pivot]
        rows = rows - np.outer(rows[:, pivot], own)
        rows[pivot] = own
    return rows[:, len(matrix) :]


def sums_at_the_last_plan(run):
    """How often each trajectory was played, and the sum of its totals."""
    counts, totals = Counter(), Counter()
    for block in run:
        if block.is_new and run.held.episodes[0] > 10**12:
            return counts, totals
        for count, states, actions, (summed,) in run.rows():
            counts[states[:-1], actions] += count
            totals[states[:-1], actions] += Fraction(summed)


@pytest.mark.parametrize("build", [test_blocks.signed, lambda: GAP], ids=["signed", "one-hot"])
def test_after_a_trillion_episodes_the_regression_agrees_with_exact_arithmetic(build):
    run = HeldLockstep(build(), "re-lsvi:hold=1", 10**15)
    counts, totals = sums_at_the_last_plan(run)
    features, rewards = np.vectorize(Fraction)(run.features), run.learner.rewards
    rows = np.array([features[path].ravel() for path in counts])
    gram = rows.T * np.array(list(counts.values()), object) @ rows
    identity = np.eye(len(gram), dtype=int).astype(object)
    inverse = exact_inverse(gram + identity * Fraction(run.parameters["ridge_r"]))
    predicted = (rows @ inverse @ rows.T @ np.array(list(totals.values()))).astype(float)
    covariance, rows = (rows @ inverse @ rows.T).astype(float), rows.astype(float)
    deviations = np.sqrt(covariance.diagonal())
    assert deviations.min() < 2e-6
    assert np.abs(rows @ rewards.estimate[: len(gram)] - predicted).max() < 1e-9
    root = dense_root(rewards.covariance)[np.argsort(rewards.order)]
    error = rows @ root @ (rows @ root).T - covariance
    assert np.abs(error / np.outer(deviations, deviations)).max() < 1e-8
    assert_close(root @ root.T, inverse.astype(float))


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (instances.linear, "re-lsvi:hold=1"),
        (instances.linear, "repo:hold=1,warmup=10"),
        (instances.ending, "re-lsvi:hold=1,tied=true,segments=2"),
        (instances.ending, "repo-tabular:hold=1"),
    ],
)
def test_a_held_agent_is_the_simulators_learner(build, name):
    run = HeldLockstep(env := build(), name, 400)
    options = {"reward_range": env.reward_range, "return_bound": env.return_bound}
    algorithm = instances.with_fixed_betas(env, name)  # the agent's totals below have no scatter
    agent = algorithm.agent(env.features, env.horizon, offered=env.offered, **options)
    for block in run:
        for count, states, actions, sums in run.rows():
            ended = bool(states[-1] < 0)
            ends = np.arange(len(sums) + 1) * env.horizon // len(sums)
            total = run.span * sums / count + run.low * np.diff(np.minimum(ends, len(actions)))
            for _ in range(count):
                assert_close(agent.policy(block.start), block.policy)
                agent.observe(states[: len(states) - ended], actions, total, ended=ended)
    assert run.held.plans[0] < 300


@pytest.mark.parametrize("kind", ["array", "function"])
def test_a_held_agent_is_saved_whole_and_its_estimate_is_up_to_date(kind, tmp_path):
    features = released.features(11, 3) / 5
    given = features if kind == "array" else features.__getitem__
    agent, plain = (abfsim.RELSVI(hold=hold).agent(given, 4) for hold in (3, 0))
    for episode in range(60):
        states = (np.arange(5) * episode) % 11
        for own in (agent, plain):
            own.act(0, states[0])
            own.observe(states, states[:4] % 3, episode % 3)
    assert_close(agent.reward_estimate, plain.reward_estimate)
    agent.save(tmp_path / "agent.npz")
    loaded = abfsim.load_agent(tmp_path / "agent.npz", None if kind == "array" else given)
    assert play(loaded, 40) == play(agent, 40)


def test_a_held_function_agent_estimates_signed_rewards_as_an_unheld_one_does():
    features = np.array([[[0.6, 0.0], [0.6, 0.5]], [[0.2, 0.1], [0.3, 0.7]]])
    agents = [
        abfsim.RELSVI(hold=hold).agent(features.__getitem__, 1, reward_range=(-1, 1))
        for hold in (3, 0)
    ]
    for episode in range(50):
        for agent in agents:
            agent.act(0, state := episode // 20 % 2)
            agent.observe([state], [episode % 2], features[state, episode % 2] @ [0.8, -1])
    assert_close(*(agent.reward_estimate for agent in agents))


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("pr-lsvi:hold=0.25", {}, "pr-lsvi cannot hold"),
        ("label-ts:hold=0.25", {}, "label-ts cannot hold"),
        ("ucbvi-ts:hold=1,switch_factor=2", {}, "switch_factor"),
        ("re-lsvi:hold=-1", {}, "hold must be"),
        ("re-lsvi:hold=1", {"evaluate": 0.5}, "leave out evaluate"),
    ],
)
def test_what_cannot_hold_says_so(algorithm, options, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run(GAP, algorithm, 10, **options)


def test_the_uniform_policy_is_held_where_its_starts_differ():
    env = instances.tabular(initial=[0.5, 0.5, 0, 0, 0])
    gap = env.optimal_value - env.policy_value(np.full((5, 3), 1 / 3))
    assert abfsim.run(env, "uniform:hold=1", 1e15).regret[0, -1] == pytest.approx(1e15 * gap)
    assert np.ptp(abfsim.run(env, "uniform", 100, 4).regret[:, -1]) > 0
