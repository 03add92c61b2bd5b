"""`abfsim.run`: what a result holds, and what its numbers do not depend on."""

import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numba
import numpy as np
import pytest

import abfsim
from abfsim import memory
from abfsim.algorithms.registry import ALGORITHMS
from abfsim.running import progress
from tests import instances
from tests.lockstep import simulation_of
from tests.test_models import taxi_id

ENV = instances.linear()


def assert_same(one, other):
    for name in ("episodes", "regret", "policy", "policy_value", "tail_regret"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


def test_a_result():
    result = abfsim.run(ENV, "re-lsvi", 2e4, [3, 5])
    assert result.seeds == (3, 5)
    assert result.episodes[-1] == 20_000
    assert 18_000 in result.episodes
    assert result.regret.shape == (2, len(result.episodes))
    assert (np.diff(result.regret) >= 0).all()
    assert result.policy_value == pytest.approx([ENV.policy_value(p) for p in result.policy])
    gap = ENV.optimal_value - ENV.policy_value(np.full((11, 3), 1 / 3))
    tail = result.regret[:, -1] - result.regret[:, result.episodes == 18_000][:, 0]
    assert result.tail_regret == pytest.approx(tail / (2000 * gap))
    assert result.tail_regret.max() < 0.05
    assert (result.advice, result.diagnostics, result.finished) == (None, {}, True)
    assert result.to_pandas().query("seed == 5").regret.tolist() == result.regret[1].tolist()


def test_the_presets():
    practical = abfsim.Experiment(instances.linear(horizon=4), "re-lsvi:beta_p=0.3", 10).parameters
    expected = {
        "ensemble_size": 27,
        "beta_r": 0.19,
        "beta_p": 0.3,
        "ridge_r": 1,
        "spread_factor": 0,
    }
    assert expected.items() <= practical.items()
    lake = abfsim.from_gymnasium("FrozenLake-v1", 20)
    beta_p = abfsim.Experiment(lake, "repo:preset=practical", 10).parameters["beta_p"]
    assert beta_p == pytest.approx(0.0005**0.5)  # B is 1
    assert abfsim.Experiment(ENV, "repo:preset=theory", 1e4).parameters["ensemble_size"] == 110


@pytest.mark.slow
def test_frozen_lake_is_learnt():
    env = abfsim.from_gymnasium("FrozenLake-v1", 20)
    assert abfsim.run(env, "re-lsvi:tied=true", 5e4).tail_regret[0] <= 0.05


@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo:warmup=50"])
def test_numbers_depend_only_on_model_algorithm_and_seed(algorithm):
    plain = abfsim.run(ENV, algorithm, 700, 3, workers=1)
    assert_same(plain, abfsim.run(ENV, algorithm, 700, 3, workers=3, diagnostics=True))
    with ThreadPoolExecutor(2) as pool:
        assert_same(
            plain, abfsim.run(ENV, algorithm, 700, 3, executor=pool, checkpoint_seconds=1e-4)
        )
    every = abfsim.run(ENV, algorithm, 900, [2], record="all")
    np.testing.assert_array_equal(every.regret[0, plain.episodes - 1], plain.regret[2])
    chosen = abfsim.run(ENV, algorithm, 700, 3, record=[10, 3])
    assert chosen.episodes.tolist() == [3, 10, 700]
    np.testing.assert_array_equal(chosen.tail_regret, plain.tail_regret)
    assert plain.regret[0, -1] != plain.regret[1, -1]


@pytest.mark.parametrize("name", [*ALGORITHMS, "ucbvi-ts:switch_factor=2", "repo:warmup=30"])
def test_every_learner_continues_exactly_from_its_checkpoint(name, tmp_path):
    is_linear = name in ("re-lsvi", "repo:warmup=30", "pr-lsvi", "rlsvi")
    env = ENV if is_linear else instances.tabular(3, 2, 3)
    for episodes in (1, 20, 70, 200):
        extended = abfsim.run(env, name, episodes, out=tmp_path)
    assert_same(extended, abfsim.run(env, name, 200))
    assert_same(extended, abfsim.load(tmp_path)[0])


def test_merging_identical_states_changes_no_value():
    env = abfsim.make_env("block", states=50, size=3, initial=np.full(50, 0.02))
    result = abfsim.run(env, "re-lsvi", 3000)
    assert result.policy.shape == (1, 5, 50, 2)
    assert result.policy_value[0] == pytest.approx(env.policy_value(result.policy[0]))
    assert result.tail_regret[0] < 0.1
    assert simulation_of(env, "re-lsvi").setup.model.states == 3
    finer = np.concatenate([env.features, np.tile(np.arange(50)[:, None, None] % 2, (1, 2, 1))], 2)
    setup = simulation_of(env, "re-lsvi", features=finer).setup
    shown = setup.blueprint.known.features[setup.state_classes]
    assert shown == pytest.approx(finer @ setup.encoding.basis.matrix)


@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo:warmup=40,known_threshold=0.25"])
def test_sampled_evaluation_plays_the_same_episodes_and_estimates_their_regret(algorithm, tmp_path):
    env = instances.linear(states=150)
    exact = abfsim.run(env, algorithm, 1500, 4)
    abfsim.run(env, algorithm, 60, 4, evaluate=0.2, out=tmp_path)
    sampled = abfsim.run(env, algorithm, 1500, 4, evaluate=0.2, out=tmp_path)
    np.testing.assert_allclose(sampled.policy, exact.policy, atol=1e-9)
    error = sampled.regret_error[:, -1]
    assert (np.abs(sampled.regret[:, -1] - exact.regret[:, -1]) < 4 * error).all()
    assert (error < 0.15 * exact.regret[:, -1]).all()
    assert not exact.regret_error.any()
    assert "estimated" in repr(sampled)
    assert "estimated" in sampled.plot().axes[0].get_ylabel()
    assert {"regret_estimate", "regret_error"} <= set(sampled.to_pandas())


def test_with_sampled_evaluation_only_states_seen_are_stored():
    simulation = simulation_of(instances.linear(states=5000), "re-lsvi", 10, evaluate=0.1)
    simulation.advance()
    assert 10 < simulation.learner.dynamics.store.count[0] <= 30


def test_no_global_state_changes():
    def state():
        handler = signal.getsignal(signal.SIGINT)
        return (
            np.random.get_state()[1].tolist(),
            dict(matplotlib.rcParams),
            dict(vars(numba.config)),
            handler,
        )

    abfsim.run(ENV, "re-lsvi", 1)
    before = state()
    abfsim.run(ENV, "re-lsvi", 100, 2).plot()._repr_png_()
    assert state() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": 0}, "episodes must be a whole number of at least 1, not 0"),
        ({"episodes": 10.5}, "episodes must be a whole number"),
        ({"seeds": [1, 1]}, "each once"),
        ({"seeds": [-1]}, "a seed must be"),
        ({"algorithm": "relsvi"}, "Did you mean 're-lsvi'"),
        ({"algorithm": "repo:eta_polcy=1"}, "Did you mean 'eta_policy'"),
        ({"algorithm": "re-lsvi:beta_r=nan"}, "beta_r must be a finite number"),
        ({"algorithm": "re-lsvi:ridge_p=0"}, "ridge_p must be at least"),
        ({"algorithm": "re-lsvi:tied=1"}, "true or false"),
        ({"algorithm": "re-lsvi:tied=true"}, "changes with the step"),
        ({"algorithm": "ucbvi-ts"}, "changes with the step"),
        ({"algorithm": "re-lsvi:segments=5"}, "cannot exceed the horizon, 4"),
        ({"algorithm": abfsim.RELSVI}, "must be a name or settings"),
        ({"env": "riverswim"}, "env must be a model"),
        ({"record": [11]}, "at most 10"),
        ({"record": ""}, "unknown record"),
        ({"record": "all", "episodes": 1e13}, "needs about"),
        ({"features": np.ones((3, 3, 3))}, r"\(11, 3, d\)"),
        ({"algorithm": "ucbvi", "features": ENV.features}, "takes no features"),
        ({"evaluate": 0}, "above 0"),
        ({"workers": 0}, "workers must be"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run(**{"env": ENV, "algorithm": "re-lsvi", "episodes": 10} | changes)


def test_a_job_too_large_is_refused_with_its_size_and_the_remedy(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 16 * 10**9)
    with pytest.raises(abfsim.InputError, match=r"about 5\d.\d GB.*16 GB is available.*tied=true"):
        abfsim.run(abfsim.from_gymnasium(taxi_id(), 20), "re-lsvi:preset=practical", 10)


@pytest.mark.parametrize("name", ["re-lsvi", "repo:tied=true", "ucbvi", "pr-lsvi"])
def test_the_memory_estimate_is_near_the_truth(name):
    setup = simulation_of(instances.tabular(60, 4, 6), name, 10).setup
    tracemalloc.start()
    learner = setup.blueprint.build(np.random.SeedSequence(0))
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del learner
    assert setup.blueprint.learner_bytes == pytest.approx(allocated, rel=0.03)


def test_a_long_compilation_is_not_shown_as_a_stalled_run(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", -1)
    monkeypatch.setattr(progress.Progress, "_has_said_compiling", True)
    shown = progress.Progress(10, True)
    for happening in (shown.on_start, shown.on_end):
        happening(None)
        shown.refresh()
    assert capsys.readouterr().err.splitlines() == ["Still compiling.", "0% of 10 episodes"]


def test_a_notebook_gets_plain_progress_and_advice(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    abfsim.run(abfsim.make_env("riverswim"), "re-lsvi:beta_r=0,beta_p=0", 1000)
    messages = capsys.readouterr().err
    assert "100% of 1,000 episodes" in messages
    assert "has stopped learning" in messages
