"""Grids and tuning."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import abfsim
from abfsim.studies.study import Study
from tests import released
from tests.conftest import ROOT
from tests.test_run import ENV, assert_same

GRID = {
    "episodes": 100,
    "seeds": 2,
    "env": [{"name": "random-linear", "dim": [2, 3]}],
    "algo": [{"name": "re-lsvi", "beta_r": [0.1, 1], "clip": ["loose", "tight"]}, "repo:warmup=5"],
}


def test_lists_are_grids(tmp_path):
    results = abfsim.run_study(GRID, tmp_path)
    assert len(results) == 10
    assert (results[8].environment, results[8].label) == (
        "random-linear:dim=3",
        "re-lsvi:beta_r=1,clip=tight",
    )
    alone = abfsim.run(abfsim.make_env("random-linear", dim=3), results[8].label, 100, 2)
    assert_same(abfsim.load(tmp_path)[8], alone)
    grown = GRID | {"algo": [*GRID["algo"], "uniform"]}
    assert len(abfsim.run_study(grown, tmp_path)) == len(abfsim.load(tmp_path)) == 12


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episode": 3}, "Did you mean 'episodes'"),
        (
            {"algo": ["re-lsvi", {"name": "repo", "warmup": [1, -1]}]},
            "algo 2: repo: warmup must be",
        ),
        ({"algo": [{"name": "repo", "warmup": []}]}, "empty list"),
        ({"algo": ["repo", "repo:tied=false"]}, "the same experiment"),
        ({"algo": "ucbvi-ts"}, "skip_inapplicable"),
        ({"env": [{"dim": 3}]}, "env 1 must be a name"),
        ({"env": "missing.csv"}, "no such file"),
        ({"algo": {"name": "repo", **{key: list(range(99)) for key in "abc"}}}, "at most 100,000"),
        ({"tune": {"trails": 3}}, "Did you mean 'trials'"),
    ],
)
def test_a_study_is_validated_whole_before_anything_runs(tmp_path, changes, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run_study(GRID | changes, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def broken(problem, rng):
    raise RuntimeError("no luck")


@pytest.mark.usefixtures("undrawn_figures")
def test_a_failed_run_stops_no_other(tmp_path):
    algorithms = (abfsim.PythonLearner(broken), "re-lsvi")
    abfsim.run_study([abfsim.Experiment(ENV, algorithm, 50) for algorithm in algorithms], tmp_path)
    failed, fine = abfsim.load(tmp_path)
    assert (failed.finished, failed.failures) == (False, {0: "RuntimeError: no luck"})
    assert fine.finished
    assert "no luck" in abfsim.report(tmp_path).read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/studies/*.toml")), ids=lambda p: p.stem)
def test_the_shipped_studies_are_valid(path):
    assert len(Study.of(path).experiments) >= 10


def test_misspecified_features_cost_regret():
    env = {"name": "random-linear", "misspecification": [0, 0.8]}
    exact, wrong = abfsim.run_study({"env": env, "algo": "re-lsvi", "episodes": 5000})
    assert wrong.optimal_value == exact.optimal_value
    assert wrong.tail_regret[0] > 5 * exact.tail_regret[0]


def test_tuning_improves_on_seeds_it_never_saw_and_resumes(tmp_path):
    env, start = abfsim.make_env("riverswim", states=4, horizon=8), "re-lsvi:ridge_r=2"
    abfsim.tune(env, start, 1000, 4, trials=6, out=tmp_path)
    resumed = abfsim.tune(env, start, 1000, 4, trials=14, out=tmp_path)
    assert resumed.trials == abfsim.tune(env, start, 1000, 4, trials=14).trials
    assert resumed.tuned.seeds == (0, 1, 2, 3)
    assert resumed.tuned.regret[:, -1].mean() < 0.8 * resumed.default.regret[:, -1].mean()
    assert resumed.algorithm.ridge_r == 2
    assert abfsim.make_algorithm(str(resumed.algorithm)) == resumed.algorithm
    with pytest.raises(abfsim.InputError, match="episodes is 1000 there and 500 here"):
        abfsim.tune(env, start, 500, 4, out=tmp_path)


class LosesAWorker(ThreadPoolExecutor):
    submitted = 0

    def submit(self, task, *arguments):
        self.submitted += 1
        return (
            super().submit(os.close, -1)
            if self.submitted == 20
            else super().submit(task, *arguments)
        )


def test_a_lost_run_is_no_score_and_its_trial_is_tried_again(tmp_path):
    with LosesAWorker(1) as pool, pytest.raises(OSError, match="Bad file"):
        abfsim.tune(ENV, "re-lsvi", 50, 2, trials=6, out=tmp_path, executor=pool)
    undisturbed = abfsim.tune(ENV, "re-lsvi", 50, 2, trials=6).trials
    assert abfsim.tune(ENV, "re-lsvi", 50, 2, trials=6, out=tmp_path).trials == undisturbed


def test_a_trial_that_the_first_release_lost_is_tried_again(tmp_path):
    path = shutil.copytree(released.FORMAT_1 / "tuning", tmp_path / "own") / "tuning/trials.json"
    stored = json.loads(path.read_text())
    value, stored["trials"][0]["value"] = stored["trials"][0]["value"], 1e300
    path.write_text(json.dumps(stored))
    assert released.tune(tmp_path / "own", 3).trials[0]["value"] == pytest.approx(value)


def test_a_study_tunes_each_experiment_with_one_budget(tmp_path):
    study = {"env": "gap", "algo": ["re-lsvi", "ucbvi", "uniform"], "episodes": 300}
    results = abfsim.run_study(study | {"tune": {"trials": 5, "episodes": 100}}, tmp_path)
    assert [result.label for result in results] == [
        name + " (tuned)" * (name != "uniform") for name in study["algo"]
    ]
    assert [p.read_text().count('"value"') for p in (tmp_path / "tuning").glob("*.json")] == [5, 5]


def test_two_models_never_share_a_name(tmp_path):
    envs = [abfsim.make_env("random-linear", seed=seed, name="mine") for seed in (0, 1)]
    experiments = [abfsim.Experiment(env, "re-lsvi", 5, grid={"n": np.int64(1)}) for env in envs]
    assert [r.environment for r in abfsim.run_study(experiments, tmp_path)] == ["mine", "mine (2)"]
