"""Learners and building blocks that users write."""

import functools

import numpy as np
import pytest
from numba import njit

import abfsim
from examples import own_block, own_compiled_learner, own_learner
from tests import instances
from tests.lockstep import assert_close
from tests.test_run import assert_same

ENV = instances.tabular()


class Fixed:
    def __init__(self, problem, rng, probabilities=(0.5, 0.5, 0.0)):
        self.probabilities = np.tile(probabilities, (problem.states, 1))

    def policy(self, initial_state):
        return self.probabilities

    def observe(self, states, actions, total_reward):
        assert len(states) == len(actions) + 1


def test_a_python_learner_gets_exact_regret():
    result = abfsim.run(ENV, abfsim.PythonLearner(Fixed), 50)
    gap = ENV.optimal_value - ENV.policy_value(np.tile([0.5, 0.5, 0], (5, 1)))
    assert_close(result.regret[0], gap * result.episodes)
    assert result.label == "Fixed"


def test_an_agent_as_a_python_learner_is_the_compiled_run():
    """So totals arrive in the user's units, and endings as the state -1."""
    env = instances.ending()
    known = {"reward_range": env.reward_range, "return_bound": env.return_bound}

    def agent(problem, rng):
        return abfsim.TabularREPO().agent(
            problem.features, problem.horizon, offered=problem.offered, **known
        )

    own, compiled = (
        abfsim.run(env, algorithm, 200, diagnostics=True)
        for algorithm in (abfsim.PythonLearner(agent), "repo-tabular:preset=practical")
    )
    assert_close(own.regret, compiled.regret)
    assert_close(own.diagnostics["optimism_term"], compiled.diagnostics["optimism_term"])


def test_the_python_example_runs_and_is_stored(tmp_path):
    learner = abfsim.PythonLearner(own_learner.EpsilonGreedyPlans)
    abfsim.run(ENV, learner, 100, out=tmp_path)
    assert_same(abfsim.run(ENV, learner, 300, out=tmp_path), abfsim.run(ENV, learner, 300))


@pytest.mark.parametrize("segments", [2, "H"])
def test_an_agent_that_is_shown_segments_is_the_compiled_run(segments):
    env, built_in = instances.ending(), abfsim.TabularREPO(segments=segments, preset="practical")
    known = {"reward_range": env.reward_range, "return_bound": env.return_bound}

    def agent(problem, rng):
        return built_in.agent(problem.features, problem.horizon, offered=problem.offered, **known)

    own = abfsim.run(env, abfsim.PythonLearner(agent, segments=segments), 200)
    assert_close(own.regret, abfsim.run(env, built_in, 200).regret)
    assert own.parameters["segments"] == (env.horizon if segments == "H" else 2)


@njit
def play_the_first(state, initial_state, policy):
    policy[:, :, 0] = 1.0


@njit
def keep_the_sums(state, states, actions, sums):
    state[:] = sums


@pytest.mark.parametrize("kind", ["compiled", "declared"])
def test_other_learners_are_shown_segments_and_the_model(kind):
    env = abfsim.TabularMDP([[[0, 1]], [[0.25, 0.75]]], [[0.5], [0.5]], 5, initial=1, noise="none")
    shown = []

    def new_state(problem, rng):
        shown.extend([problem, np.zeros(2)])
        return shown[-1]

    @abfsim.parts.algorithm("shown-segments")
    class Declared(abfsim.parts.PythonAlgorithm):
        def new_learner(self, problem, rng):
            learner, state = Fixed(problem, rng, (1.0,)), new_state(problem, rng)
            learner.observe = functools.partial(keep_the_sums.py_func, state)
            return learner

    compiled = functools.partial(abfsim.CompiledLearner, new_state, play_the_first, keep_the_sums)
    settings = compiled if kind == "compiled" else Declared
    abfsim.run(env, settings(segments=2, known_model=True), 3)
    problem, sums = shown[-2:]
    assert sums.tolist() == [1, 1.5]
    assert (problem.transitions == env.transitions).all()
    assert (problem.initial.tolist(), problem.transitions.flags.writeable) == ([0, 1], False)
    abfsim.run(env, settings(segments=2), 3)
    assert (shown[-2].transitions, shown[-2].initial) == (None, None)


def test_an_edited_learner_is_refused_by_its_folder(tmp_path):
    abfsim.run(ENV, abfsim.PythonLearner(Fixed), 5, out=tmp_path)
    edited = abfsim.PythonLearner(functools.partial(Fixed, probabilities=(1, 0, 0)))
    with pytest.raises(abfsim.InputError, match="parameter source"):
        abfsim.run(ENV, edited, 5, out=tmp_path)


def test_the_compiled_example_learns():
    example = own_compiled_learner
    learner = abfsim.CompiledLearner(example.reinforce, example.plan, example.observe)
    assert abfsim.run(ENV, learner, 30_000).tail_regret[0] < 0.2


def test_a_compiled_learner_may_hold_a_generator_and_its_policy_is_checked():
    def plan(rng, initial_state, policy):
        policy[:] = 1 / 3
        policy[1, 2, 0] += rng.random() < 0.05

    learner = abfsim.CompiledLearner(lambda problem, rng: rng, plan, lambda rng, x, a, total: None)
    with pytest.raises(abfsim.InputError, match=r"policy\[1, 2\] sums to 2"):
        abfsim.run(ENV, learner, 1000)


@pytest.mark.parametrize("wrapper", [abfsim.Argmax, abfsim.Hedge])
def test_the_example_block_learns(wrapper):
    result = abfsim.run(ENV, wrapper(own_block.PerturbedModel, ensemble_size=4), 1500)
    assert result.tail_regret[0] < 0.2


class Coin:
    """Optimistic with probability 1/9, and then its policy is optimal on a one-state model."""

    draws = 0

    def __init__(self, problem):
        pass

    def draw(self, rng):
        Coin.draws += 1
        return rng.random() < 1 / 9

    def plan(self, noise, initial_state):
        return np.array([[int(noise)]]), 2.0 * noise

    def observe(self, states, actions, total_reward):
        pass


BANDIT = abfsim.TabularMDP(np.ones((1, 2, 1)), [[0, 1]], 1)


@pytest.mark.parametrize("members", [1, 9])
def test_argmax_lifts_weak_optimism(members):
    result = abfsim.run(BANDIT, abfsim.Argmax(Coin, ensemble_size=members), 3000, diagnostics=True)
    assert result.regret[0, -1] / 3000 == pytest.approx((8 / 9) ** members, abs=0.035)
    assert result.diagnostics["optimistic_members"][0, -1] == pytest.approx(1 / 9, abs=0.025)


def test_hedge_keeps_its_members_for_an_epoch_and_finds_an_optimistic_one():
    Coin.draws = 0
    result = abfsim.run(BANDIT, abfsim.Hedge(Coin, ensemble_size=100), 255)
    assert Coin.draws == 8 * 100
    assert 4 <= result.regret[0, -1] <= 8  # only an epoch's first choice is blind


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: abfsim.PythonLearner(3), "class or function"),
        (lambda: abfsim.PythonLearner(lambda problem, rng: object()), r"needs a method policy\(\)"),
        (
            lambda: abfsim.PythonLearner(functools.partial(Fixed, probabilities=(1, 1, 0))),
            "sums to 2",
        ),
        (lambda: abfsim.Argmax(lambda problem: object()), r"needs a method draw\(\)"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run(ENV, build(), 5)


def test_learners_that_differ_only_in_a_closure_are_told_apart(tmp_path):
    def playing(action):
        class Constant(Fixed):
            value, _chosen = np.zeros(3), 7  # names that abfsim must not mistake for its own

            def policy(self, initial_state):
                return np.full((4, 5), action)

        return abfsim.PythonLearner(Constant)

    for _ in range(2):
        result = abfsim.run(ENV, playing(0), 5, out=tmp_path, diagnostics=True)
    assert np.isnan(result.diagnostics["optimistic_chosen"]).all()
    with pytest.raises(abfsim.InputError, match="parameter source"):
        abfsim.run(ENV, playing(1), 5, out=tmp_path, diagnostics=True)
