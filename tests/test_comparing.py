"""`compare`: which experiments it pairs, and which differences fail."""

import dataclasses
import functools
import json

import numpy as np
import pytest
from scipy import stats

import abfsim
from abfsim.results.result import Result, description_of
from tests.released_3 import FORMAT_3
from tests.test_own_learners import Fixed

ENV = abfsim.make_env("random-tabular", states=3, actions=3, horizon=3)
ONLY_REGRET = {"max_slowdown": 1e9}


@functools.cache
def played(env, seeds, label):
    return abfsim.run(env, "uniform", 1, seeds, label=label)


def made(regrets, seconds=1.0, label="made", env=ENV):
    """A result with these final regrets and CPU times."""
    real = played(env, len(regrets), label)
    runs = {
        seed: dataclasses.replace(
            run,
            curves={"regret": np.array([regret], float)},
            summary=dataclasses.replace(run.summary, seconds=float(time)),
        )
        for seed, (run, regret, time) in enumerate(
            zip(real._runs, *np.broadcast_arrays(regrets, seconds), strict=True)
        )
    }
    return Result(description_of(real), runs, env)


def test_the_interval_is_that_of_a_paired_t_test():
    old, new = [10, 12, 9, 14, 10], [13, 14, 12, 19, 12]
    (change,) = abfsim.compare(made(old), made(new)).changes
    low, high = stats.ttest_rel(new, old).confidence_interval(0.95)
    assert change.regret == pytest.approx((14 / 11, 1 + low / 11, 1 + high / 11))
    assert (change.time, change.failures) == ((1, 1, 1), ("regret",))


@pytest.mark.parametrize(
    ("new", "limit", "passes"),
    [
        ([1.3, 1.31, 1.29, 1.3], 1.1, False),
        ([1.3, 1.31, 1.29, 1.3], 1.4, True),
        ([1.05, 1.05, 1.05, 1.05], 1.1, True),
        ([1, 1, 1, 2.2], 1.1, True),
        ([0.5, 0.5, 0.5, 0.5], 1.1, True),
    ],
)
def test_only_a_difference_beyond_its_limit_and_its_noise_fails(new, limit, passes):
    ones = np.ones(4)
    assert abfsim.compare(made(ones), made(new), max_regret=limit).passed == passes
    assert bool(abfsim.compare(made(ones), made(ones, new), max_slowdown=limit)) == passes


@pytest.mark.parametrize(("old", "new", "passes"), [(-9, -5, False), (-5, -9, True), (0, 0, True)])
def test_a_regret_that_is_not_positive(old, new, passes):
    assert abfsim.compare(made([old] * 3), made([new] * 3)).passed == passes


def test_noise_alone_seldom_fails_however_many_experiments_there_are():
    rng = np.random.default_rng(0)

    def side():
        return [made(*rng.lognormal(0, 0.3, (2, 6)), label=str(n)) for n in range(6)]

    failures = sum(not abfsim.compare(side(), side()) for _ in range(200))
    assert failures <= stats.binom.ppf(0.95, 200, 1 / 20)


def test_real_runs_with_more_regret_fail_and_other_seeds_pass():
    old = abfsim.run(ENV, "re-lsvi:hold=0.25", 1e6, 30)
    others = abfsim.run(ENV, "re-lsvi:hold=0.25", 1e6, range(20, 60))
    wider = abfsim.run(ENV, "re-lsvi:hold=0.25,noise_factor=0.34,spread_factor=0.6", 1e6, 30)
    assert abfsim.compare(old, others, **ONLY_REGRET).passed
    (change,) = abfsim.compare(old, wider, **ONLY_REGRET).changes
    assert (change.failures, change.runs, change.label) == (("regret",), 30, wider.label)


def test_experiments_are_paired_by_model_and_label():
    other = abfsim.make_env("riverswim")
    old = [made([1, 1], label="a"), made([5, 5], label="b"), made([9, 9], label="a", env=other)]
    with pytest.warns(abfsim.InputNote, match="only the new side has c"):
        comparison = abfsim.compare(old, [made([1, 1], label="c"), *old[::-1]])
    assert [change.regret.value for change in comparison.changes] == [1, 1, 1]
    with pytest.raises(abfsim.InputError, match="no experiment in common"):
        abfsim.compare(old[0], old[2])


def test_instances_are_pooled():
    study = {"env": "random-tabular:instances=3", "algo": "greedy", "episodes": 50, "seeds": 2}
    results = abfsim.run_study(study)
    (change,) = abfsim.compare(results, results[::-1]).changes
    assert (change.runs, change.regret) == (6, (1, 1, 1))


def test_what_cannot_be_judged_is_refused():
    with pytest.raises(abfsim.InputError, match=r"2 times the regret.*more seeds"):
        abfsim.compare(made([1]), made([2]))
    with pytest.raises(abfsim.InputError, match=r"the new .* is unfinished"):
        abfsim.compare(FORMAT_3 / "finished", FORMAT_3 / "unfinished")


def test_runs_of_other_lengths_are_compared_by_regret():
    short, long = (abfsim.run(ENV, "greedy", count, 2) for count in (100, 1000))
    (change,) = abfsim.compare(short, long).changes
    assert (change.episodes, change.regret.value, change.time) == (100, 1, None)


@pytest.mark.parametrize("name", ["format-1/folder", "format-2/finished", "format-3/finished"])
def test_an_earlier_format_has_no_cpu_time(name, cli):
    folder = FORMAT_3.parent / name
    assert np.isnan(abfsim.load(folder)[0].cpu_seconds).all()
    status, text, _ = cli("compare", folder, folder)
    assert (status, "have no CPU time" in text, "Passed" in text) == (0, True, True)


def test_the_command_exits_with_1(cli, tmp_path):
    for name, shares in (("old", (1, 0, 0)), ("new", (0, 1, 0))):
        policy = np.tile(shares, (3, 1))
        learner = abfsim.PythonLearner(lambda p, rng, own=policy: Fixed(p, rng, own[0]))
        abfsim.run(ENV, learner, 10, 2, out=tmp_path / name)
    sides = sorted(tmp_path.iterdir(), key=lambda own: abfsim.load(own)[0].regret[0, -1])
    status, text, _ = cli("compare --max-regret 1 --max-slowdown 1e9 --json", *sides)
    assert (status, json.loads(text)[0]["failures"]) == (1, ["regret"])
    assert cli("compare --max-slowdown 1e9", *sides[::-1])[0] == 0


def test_cpu_time_leaves_out_waiting(monkeypatch):
    """The clocks are stand-ins, so that nothing is timed."""
    ticks = iter(range(10**6))
    monkeypatch.setattr("time.thread_time", lambda: float(next(ticks)))
    result = abfsim.run(ENV, "greedy", 1, workers=1)
    assert (result.cpu_seconds.tolist(), result.episodes_per_second) == ([1], 1)
