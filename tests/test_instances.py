"""Instances as a unit of replication: pooling, its intervals, and a reference."""

import json

import numpy as np
import pytest
from scipy import stats

import abfsim
from abfsim.intervals import mean_and_margin
from tests.test_reports import rows

pytestmark = pytest.mark.usefixtures("one_policy_figure")
STUDY = {
    "env": [{"name": "random-linear", "instances": 3}, "random-linear:dim=2,seed=7"],
    "algo": ["uniform", "re-lsvi:beta_r=2", "greedy"],
    "episodes": 200,
    "seeds": 2,
    "reference": "re-lsvi",
}
POOLED = "random-linear:instances=3"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    abfsim.run_study(STUDY, folder := tmp_path_factory.mktemp("instances"))
    abfsim.report(folder)
    return folder


def finals(algorithm):
    envs = (abfsim.make_env("random-linear", seed=seed) for seed in range(3))
    return np.array([abfsim.run(env, algorithm, 200, 2).regret[:, -1] for env in envs])


def test_a_learner_has_one_row_and_one_curve_for_the_instance_seeds(folder):
    summary = [row for row in rows(folder / "report/summary.csv") if row["environment"] == POOLED]
    assert [(row["algorithm"], row["instances"], row["seeds"]) for row in summary] == [
        (label, "3", "2") for label in STUDY["algo"]
    ]
    assert float(summary[2]["regret"]) == pytest.approx(finals("greedy").mean())
    first, _ = abfsim.plot(abfsim.load(folder), band="mean").axes
    assert [line.get_ydata()[-1] for line in first.lines] == [float(r["regret"]) for r in summary]
    assert len(list(folder.glob("report/figures/regret*.pdf"))) == 2
    wide = rows(folder / "report/by-environment.csv")
    assert [row[f"regret on {POOLED}"] for row in wide] == [row["regret"] for row in summary]
    assert [len(row) for row in wide] == [5] * 3


@pytest.mark.usefixtures("undrawn_figures")
def test_comparisons_are_paired_with_the_reference(folder, tmp_path):
    uniform, greedy, *_ = paired = rows(folder / "report/comparisons.csv")
    assert [row["against"] for row in paired] == ["re-lsvi:beta_r=2"] * 4
    expected = mean_and_margin(finals("greedy") - finals("re-lsvi:beta_r=2"))
    own = next(row for row in (uniform, greedy) if row["algorithm"] == "greedy")
    assert (float(own["difference"]), float(own["margin"])) == pytest.approx(expected)
    abfsim.report(folder, tmp_path, reference="uniform")
    assert {row["against"] for row in rows(tmp_path / "comparisons.csv")} == {"uniform"}


def test_an_unfinished_pool_shows_what_its_instances_share(tmp_path):
    abfsim.run_study(STUDY | {"algo": "re-lsvi", "env": STUDY["env"][0]}, tmp_path)
    for path in [*tmp_path.glob("runs/*seed-0*/*"), *tmp_path.glob("runs/*seed-2*/seed-0.npz")]:
        path.unlink()
    abfsim.report(tmp_path)
    (row,) = rows(tmp_path / "report/summary.csv")
    assert (row["status"], row["instances"], row["seeds"]) == ("unfinished", "2", "1")
    assert float(row["regret"]) == pytest.approx(finals("re-lsvi")[1:, 1].mean())


def test_the_command_and_a_list_of_results_pool_too(cli):
    _, text, _ = cli(f"run --env {POOLED} --algo greedy --episodes 200 --seeds 2 --json")
    envs = (abfsim.make_env("random-linear", seed=seed) for seed in range(3))
    (pool,) = abfsim.pool([abfsim.run(env, "greedy", 200, 2) for env in envs], "mine")
    (row,) = json.loads(text)
    assert np.array_equal(pool.regret[..., -1], finals("greedy"))
    assert row["regret"] + row["regret_margin"] == pytest.approx(pool.interval[1, -1])


@pytest.mark.usefixtures("undrawn_figures")
def test_the_instances_share_one_search(tmp_path, capsys):
    pytest.importorskip("optuna")
    study = STUDY | {"algo": "re-lsvi", "env": STUDY["env"][0], "tune": {"trials": 3, "seeds": 1}}
    results = abfsim.run_study(study, tmp_path, progress=True)
    assert "Tuning re-lsvi on random-linear:instances=3: trial 3 of 3" in capsys.readouterr().err
    assert "were tuned" in abfsim.report(tmp_path).read_text("utf-8")
    (search,) = tmp_path.glob("tuning/*.json")
    first = json.loads(search.read_text())["trials"][0]
    seeds = range(10**6, 10**6 + first["seeds"])
    runs = [
        abfsim.run(abfsim.make_env("random-linear", seed=i), "re-lsvi", 200, seeds)
        for i in range(3)
    ]
    assert first["value"] == pytest.approx(np.mean([run.regret[:, -1] for run in runs]))
    assert results[0].parameters == results[1].parameters == results[2].parameters


def test_sections_have_their_own_grids_and_share_the_rest():
    sections = [{"env": "gap"}, {"env": "riverswim", "algo": "uniform", "episodes": 7}]
    results = abfsim.run_study({"section": sections, "algo": "greedy", "episodes": 3, "seeds": 2})
    assert [(r.environment, r.label, r.planned_episodes, r.seeds) for r in results] == [
        ("gap", "greedy", 3, (0, 1)),
        ("riverswim", "uniform", 7, (0, 1)),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "riverswim:instances=2"}, "riverswim has no seed"),
        ({"env": "gap:instances=2,seed=1"}, "leave out seed"),
        ({"env": "gap:instances=0"}, "instances must be a whole number"),
        ({"reference": "gredy"}, "Did you mean 'greedy'"),
        ({"algo": {"name": "re-lsvi", "beta_r": [1, 2]}}, "Choose from: re-lsvi:beta_r=1, re-"),
        ({"section": [{"title": "x"}]}, "unknown key of section 1"),
        ({"section": [{}, {"env": "nothing"}]}, "section 2: env 1"),
        ({"section": {"env": "gap"}}, "list of tables"),
    ],
)
def test_bad_studies_are_named(changes, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run_study(STUDY | changes)


def test_with_one_seed_it_is_the_t_interval_over_the_instances():
    samples = np.array([3.0, 1.0, 7.0, 4.0])
    high = stats.ttest_1samp(samples, 0).confidence_interval().high
    assert sum(mean_and_margin(samples[:, None])) == pytest.approx(high)


@pytest.mark.parametrize("deviations", [(1, 0, 0.3), (0, 0, 1), (1, 0.7, 1), (0.3, 1, 0.5)])
def test_the_interval_covers_whichever_of_instance_seed_and_chance_varies(deviations):
    rng, shapes = np.random.default_rng(0), [(10, 1, 4000), (1, 4, 4000), (10, 4, 4000)]
    samples = sum(rng.normal(0, *own) for own in zip(deviations, shapes, strict=True))
    mean, margin = mean_and_margin(samples)
    assert 0.9 < (np.abs(mean) < margin).mean() < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", ["random-linear", "random-tabular"])
def test_the_interval_covers_the_mean_regret_of_a_family(name):
    def regrets(study):
        envs = (abfsim.make_env(name, seed=10 * study + own) for own in range(10))
        seeds = range(3 * study, 3 * study + 3)
        return [abfsim.run(env, "re-lsvi", 300, seeds).regret[:, -1] for env in envs]

    samples = np.dstack([regrets(study) for study in range(400)])
    mean, margin = mean_and_margin(samples)
    print(name, coverage := (np.abs(mean - samples.mean()) < margin).mean())
    assert 0.9 <= coverage <= 0.99
