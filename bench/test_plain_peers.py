"""The plain baselines do the work that they are timed on, and every row of their benchmark runs."""

from functools import partial

import gymnasium
import numpy as np
import pytest

import abfsim
from abfsim.algorithms.registry import ALGORITHMS
from bench import interfaces
from bench.interfaces import LineSystem, RandomAgent, TableSystem, drive
from bench.peers import plain, plain_agents
from bench.workloads import linear_factors

HORIZON, EPISODES = 3, 2000
# abfsim's default β's grow from their resolved values, and the baselines' stay where they are put.
FIXED_BETAS = {"beta_r": 0.5, "beta_p": 0.5}
SLOW_LEARNERS = {"u-po": 20_000}  # its steps are small


def detour():
    """Action 0 pays a little at once. Action 1 mostly leads to the state in which it pays well."""
    transitions = [[[0.9, 0.1], [0.1, 0.9]]] * 2
    return abfsim.TabularMDP(transitions, [[0.2, 0.0], [0.1, 0.9]], HORIZON, layout="sas")


def uniform_regret(env):
    policy = np.full((env.horizon, env.states, env.actions), 1 / env.actions)
    return env.optimal_value - env.policy_value(policy)


def late(values):
    return values[3 * len(values) // 4 :].mean()


def parameters_of(name, env):
    resolved = abfsim.Experiment(env, interfaces.unheld(name), EPISODES).parameters
    return resolved | FIXED_BETAS


def test_every_learner_has_a_row():
    assert set(ALGORITHMS) <= set(interfaces.ROWS)


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name not in ("uniform", "greedy")])
def test_a_baseline_learns_a_detour(name):
    env = detour()
    run = interfaces.new_baseline(name, env, parameters_of(name, env), seed=0)
    regrets = run.advance(SLOW_LEARNERS.get(name, EPISODES))
    # Under labels, values are probabilities, so abfsim supplies them in the learner's own unit.
    values = abfsim.run(env, interfaces.unheld(name), 1, progress=False)
    assert regrets.min() > -1e-12
    assert late(regrets) < 0.25 * (values.optimal_value - values.uniform_value)
    if hasattr(run, "optimal_value"):
        assert run.optimal_value == pytest.approx(values.optimal_value)


def test_greedy_learns_where_its_features_generalise():
    env = interfaces.linear_env(10, 4, 3, HORIZON)
    run = interfaces.new_baseline("greedy", env, parameters_of("greedy", env), seed=0)
    assert late(run.advance(EPISODES)) < 0.25 * uniform_regret(env)


def test_uniform_has_its_closed_form():
    env = interfaces.table_env(4, 3, 5)
    regrets = interfaces.new_baseline("uniform", env, {}, seed=0).advance(10)
    assert regrets == pytest.approx(np.full(10, uniform_regret(env)))


def test_a_delayed_learner_learns_only_once_its_episodes_arrive():
    env, delay = detour(), 30
    run = plain.DelayedRELSVI(*linear_factors(env), parameters_of("re-lsvi", env), 0, delay=delay)
    run.advance(delay)
    assert not run.next_state_moments.any()
    run.advance(1)
    assert run.next_state_moments.sum() == HORIZON
    assert late(run.advance(EPISODES)) < 0.25 * uniform_regret(env)


def test_the_python_learner_learns_in_both_loops():
    env = detour()
    hosted = {"learner": interfaces.tied_learner(env, np.random.default_rng(0))}
    regrets = plain_agents.Hosted(*interfaces.table_of(env), hosted, 0).advance(500)
    result = abfsim.run(env, abfsim.PythonLearner(interfaces.tied_learner), 500, progress=False)
    assert max(late(regrets), result.tail_regret[0]) < 0.25 * uniform_regret(env)


TABLE_AGENTS = {
    "untied": partial(plain_agents.TableAgent, tied=False),
    "tied": partial(plain_agents.TableAgent, tied=True),
    "held": plain_agents.HeldTableAgent,
}


@pytest.mark.parametrize("kind", TABLE_AGENTS)
def test_a_table_agent_learns_a_detour(kind):
    env, agent = detour(), TABLE_AGENTS[kind](2, 2, HORIZON, 0)
    totals = drive(agent, TableSystem(env, 0), HORIZON, EPISODES)
    assert env.optimal_value - late(totals) < 0.25 * uniform_regret(env)


@pytest.mark.parametrize("kind", ["tied", "held"])
def test_a_table_agent_learns_episodes_that_end(kind):
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    lake.reset(seed=0)
    assert late(drive(TABLE_AGENTS[kind](16, 4, 10, 0), lake, 10, 1000)) > 0.5


def test_the_function_agent_learns_to_move_right():
    horizon, episodes, line = 4, 300, LineSystem(4, seed=0)
    agent = plain_agents.FunctionAgent(line.features, line.ACTIONS, line.dim, horizon, episodes, 0)
    uniform = drive(RandomAgent(line.ACTIONS, 0), line, horizon, episodes).mean()
    assert late(drive(agent, line, horizon, episodes)) > uniform + 1


# The larger table has enough cells, if untied, for the sparse product.
@pytest.mark.parametrize("size", [(4, 2, 4), (12, 3, 5)])
@pytest.mark.parametrize("tied", [True, False])
def test_the_offline_baseline_finds_the_policy_of_fit_offline(size, tied):
    log = abfsim.simulate_log(interfaces.table_env(*size), episodes=100_000)
    fit, actions = (fit() for fit in interfaces.offline_fits(log, tied))
    is_met = fit.visits.sum(axis=2) > 0
    assert fit.parameters["tied"] == tied
    np.testing.assert_array_equal(actions[is_met], fit.policy.argmax(axis=2)[is_met])


@pytest.mark.parametrize("name", interfaces.ROWS)
def test_a_row_runs(name):
    measured = interfaces.measure(interfaces.ROWS[name], "tiny", seed=0, turns=1)
    assert all(0 < value < np.inf for value in measured.values())
