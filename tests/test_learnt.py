"""What a run has learnt: its visits, rewards and greedy policy, and their figure."""

import numpy as np
import pytest

import abfsim
from abfsim.models.mdp import model_of
from tests import instances
from tests.lockstep import HeldLockstep, assert_close

# Action 1 leads on to state 1, where action 0 pays most. State 2 cannot be reached.
CHAIN = abfsim.TabularMDP(
    np.eye(3)[[[0, 1], [1, 0], [2, 2]]],
    [[-1.0, -2.0], [5.0, 0.0], [3.0, 3.0]],
    horizon=2,
    layout="sas",
)


def test_the_optimal_policy_has_the_optimal_value_and_plays_only_what_is_offered():
    for env in (instances.ending(), instances.signed_linear(), instances.linear(states=40)):
        assert env.policy_value(env.optimal_policy) == pytest.approx(env.optimal_value)
    assert CHAIN.optimal_policy.argmax(axis=2).tolist() == [[1, 0, 0], [0, 0, 0]]


class Counting:
    def __init__(self, problem, rng):
        self.actions = rng.integers(problem.actions, size=(problem.horizon, problem.states))
        Counting.seen = np.zeros((problem.horizon, problem.states, problem.actions))

    def policy(self, initial_state):
        return self.actions

    def observe(self, states, actions, total_reward):
        self.seen[range(len(actions)), states[: len(actions)], actions] += 1


def test_visits_are_the_episodes_that_the_learner_saw():
    result = abfsim.run(instances.tabular(), abfsim.PythonLearner(Counting), 300)
    assert np.array_equal(result.visits[0], Counting.seen)
    assert np.isnan([result.reward_estimate, result.greedy_policy]).all()
    assert np.isnan(result.greedy_value).all()
    assert len(result.plot_policy().axes) == 8  # four panels with their scales


@pytest.mark.parametrize("build", [instances.ending, instances.signed_linear])
@pytest.mark.parametrize(("algorithm", "episodes"), [("re-lsvi", 4000), ("re-lsvi:hold=0.25", 1e6)])
def test_the_regret_by_pair_adds_up_to_the_regret(build, algorithm, episodes):
    result = abfsim.run(env := build(), algorithm, episodes, seeds=4)
    assert_close(result.visits[:, 0].sum(axis=(1, 2)), np.full(4, episodes))
    assert (np.diff(result.visits.sum(axis=(2, 3))) < (0 if env.can_end else 1e-6)).all()
    assert result.regret_by_pair.sum() == pytest.approx(result.regret[:, -1].sum(), rel=0.06)


def ending_from_one_start():
    return abfsim.from_gymnasium(instances.Table(*instances.ending_table()), 4, initial=1)


@pytest.mark.parametrize("build", [ending_from_one_start, instances.linear])
def test_episodes_that_are_not_drawn_count_by_their_expected_visits(build):
    result = abfsim.run(build(), "uniform", 1e12)
    assert result.regret_by_pair.sum() == pytest.approx(result.regret[0, -1], rel=1e-12)


@pytest.mark.parametrize("algorithm", ["re-lsvi:hold=0.25", "repo:hold=0.25"])
@pytest.mark.parametrize(
    "build",
    [
        instances.linear,
        lambda: instances.linear(states=3, dim=2, horizon=2),  # its trajectories repeat
        instances.signed_linear,
        instances.ending,
    ],
)
def test_a_blocks_visits_are_those_of_its_trajectories(build, algorithm):
    run = HeldLockstep(build(), algorithm, 3000)
    visits, seen = run.simulation.world.visits, np.zeros(run.simulation.world.visits.shape)
    for _ in run:
        for count, states, actions, _ in run.rows():
            steps = np.arange(len(actions))
            seen[steps, run.classes[list(states[:-1])], actions] += count
    assert np.array_equal(visits, seen)


def test_merged_states_share_their_visits():
    result = abfsim.run(abfsim.make_env("block", states=10, size=3), "re-lsvi", 200)
    assert_close(result.visits.sum(axis=(0, 2, 3)), np.full(result.visits.shape[1], 200))
    assert np.array_equal(result.visits[:, :, 0], result.visits[:, :, 3])


@pytest.mark.parametrize("algorithm", ["ucbvi", "re-lsvi:tied=true,hold=0.25,ridge_r=0.001"])
def test_rewards_are_in_the_users_units_and_absent_where_nothing_was_seen(algorithm):
    result = abfsim.run(CHAIN, algorithm, 3000)
    rewards, is_seen = result.reward_estimate[0], result.visits[0] > 0
    assert rewards[is_seen] == pytest.approx(CHAIN.rewards[is_seen], abs=0.05)
    assert np.isnan(rewards[:, 2]).all()
    assert result.greedy_value == CHAIN.policy_value(result.greedy_policy[0]) == 3


def test_a_folder_gives_back_what_was_learnt_and_an_extended_run_has_every_visit(tmp_path):
    env, algorithm = instances.ending(), "re-lsvi:hold=0.25"
    abfsim.run(env, algorithm, 700, out=tmp_path)
    abfsim.run(env, algorithm, 2000, out=tmp_path)
    (stored,), whole = abfsim.load(tmp_path), abfsim.run(env, algorithm, 2000)
    for name in ("visits", "reward_estimate", "greedy_policy", "greedy_value", "regret_by_pair"):
        assert np.array_equal(getattr(stored, name), getattr(whole, name), equal_nan=True)
    with pytest.raises(abfsim.InputError, match="seed must be one of"):
        stored.plot_policy(seed=1)


@pytest.mark.parametrize("states", [11, 1200])
@pytest.mark.parametrize("hold", [0, 0.25])
def test_an_agents_greedy_policy_is_the_best_for_its_log(states, hold):
    """With 1,200 states it stores only those that it has met."""
    env = instances.linear(states, horizon=2)
    agent = abfsim.RELSVI(hold=hold).agent(env.features, env.horizon)
    agent.observe_log(abfsim.simulate_log(env, episodes=3000))
    loss = env.optimal_value - env.policy_value(agent.greedy_policy())
    assert loss < 0.1 * (env.optimal_value - model_of(env).uniform_value)


def test_a_grid_is_drawn_as_a_map_whose_arrows_follow_the_table(tmp_path):
    pytest.importorskip("gymnasium")
    cliff = abfsim.make_env("gym", id="CliffWalking-v1", horizon=20, is_slippery=True)
    assert model_of(cliff).board.arrows == "↑→↓←"
    lake = abfsim.make_env("gym", id="FrozenLake-v1", horizon=6, is_slippery=False)
    abfsim.run(lake, "ucbvi", 3000, out=tmp_path)
    panel = abfsim.load(tmp_path)[0].plot_policy().axes[1]
    marks = {text.get_position(): text.get_text() for text in panel.texts}
    assert (marks[2, 3], marks[2, 2], marks[3 - 0.42, 3 - 0.42]) == ("→", "↓", "G")
    assert "What was learnt" in abfsim.report(tmp_path).read_text()


def test_a_model_with_one_state_is_read_back(tmp_path):
    abfsim.TabularMDP(np.ones((1, 2, 1)), [[0.1, 0.7]], 1).save(tmp_path / "arms.npz")
    assert abfsim.load_env(tmp_path / "arms.npz").optimal_value == 0.7
