"""The distribution over the seeds: in results, pools, tables, figures and exponents."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

import abfsim
from abfsim.intervals import share_interval
from abfsim.reports.tables import summary_record, summary_table
from tests import instances, tasks
from tests.lockstep import assert_close

ARMS = tasks.bandit([0.4, 0.6])


@pytest.fixture(scope="module")
def split():
    """Too little noise: some seeds keep the worse arm for ever."""
    return abfsim.run(ARMS, "re-lsvi:hold=1,beta_r=0.1,beta_p=0.1,growth=false", 1e8, 40)


def test_stalled_seeds_are_those_that_keep_the_wrong_arm(split):
    is_wrong = split.policy[:, 0, 0, 0] == 1
    assert 0 < is_wrong.sum() < 20
    assert np.array_equal(split.stalled, is_wrong)
    assert_close(split.late_loss, 0.2 * is_wrong)
    assert f"{is_wrong.sum()} stalled" in repr(split)


@pytest.mark.parametrize("record", [None, [], [5]])
def test_a_regret_that_still_falls_has_not_stalled(record):
    env = abfsim.make_env("riverswim", horizon=12)
    learning, uniform = (abfsim.run(env, a, 1e4, 2, record=record) for a in ("re-lsvi", "uniform"))
    assert learning.tail_regret.min() > 0.1
    assert not learning.stalled.any()
    assert uniform.stalled.all()


@pytest.mark.parametrize("unit", [1e-12, -1e-12, 1e12])
def test_the_tail_has_no_unit(unit):
    result = abfsim.run(tasks.bandit([0.4 * unit, 0.6 * unit], noise="none"), "uniform", 100)
    assert result.tail_regret == pytest.approx(1)
    assert result.late_loss / abs(unit) == pytest.approx(0.1)


def test_one_large_penalty_hides_no_stall():
    result = abfsim.run(tasks.penalised_river(), "re-lsvi:preset=practical,hold=0.25", 1e7, 2)
    assert result.tail_regret.max() < 0.01
    assert result.late_loss.min() > result.optimal_value / 2
    assert result.stalled.all()
    assert "preset=auto" in result.advice and "large penalty" in result.advice


def test_quantiles(split):
    assert_close(split.regret_quantiles([0, 0.5])[1], np.median(split.regret, axis=0))
    (pooled,) = abfsim.pool([split])
    assert_close(pooled.regret_quantiles([0.95]), split.regret_quantiles([0.95]))
    with pytest.raises(abfsim.InputError, match=r"quantiles must lie in \[0, 1\]"):
        split.regret_quantiles([50, 95])


@pytest.mark.parametrize(("count", "runs"), [(0, 200), (3, 40), (8, 8)])
def test_the_interval_of_a_share_is_the_exact_one(count, runs):
    assert share_interval(count, runs) == pytest.approx(binomtest(count, runs).proportion_ci())


def test_the_table_has_the_late_loss_and_the_stalls(split):
    record, count = summary_record(*abfsim.pool([split])), split.stalled.sum()
    assert (record["stalled"], record["runs"]) == (count, 40)
    assert record["late_loss"] == pytest.approx(0.2 * count / 40)
    assert f"{count}/40 (" in summary_table(abfsim.pool([split])).as_text()


def test_the_default_figure_shows_a_mean_only_if_it_is_like_the_seeds(split):
    alike = abfsim.run(instances.linear(), "re-lsvi", 2000, 4)
    for result, band, statistic in (
        (split, None, np.median),
        (split, "mean", np.mean),
        (alike, None, np.mean),
        (alike, "quantiles", np.median),
    ):
        (line,) = abfsim.plot([result], band=band).axes[0].lines
        assert_close(line.get_ydata(), statistic(result.regret, axis=0))
    (ax,) = split.plot().axes
    assert f"{split.stalled.sum()} of 40 stalled" in ax.get_legend().get_texts()[0].get_text()
    assert ax.get_ylim()[1] >= split.regret.max()
    with pytest.raises(abfsim.InputError, match="quantiles"):
        abfsim.plot([split], band="quantile")


def test_the_greedy_loss_ends_at_that_of_the_greedy_policy():
    result = abfsim.run(instances.tabular(), "repo", 200, 2, diagnostics=True)
    losses = result.diagnostics["greedy_loss"]
    assert_close(losses[:, -1], result.optimal_value - result.greedy_value)
    assert losses[:, 0].min() > losses[:, -1].max()


def test_the_exponent_of_a_quantile(tmp_path):
    algorithm = "re-lsvi:hold=1,beta_r=0.1,beta_p=0.1,growth=false"
    median, high = (
        abfsim.scaling(algorithm, 1e8, 40, env=ARMS, quantile=quantile, out=tmp_path)[0]
        for quantile in (0.5, 0.99)
    )
    (result,) = abfsim.load(tmp_path)
    assert_close(high.regret, result.regret_quantiles(0.99)[np.isin(result.episodes, high.sizes)])
    assert median.exponent < 0.1 < 0.9 < high.exponent <= high.interval[1]


def runs_on(seeds):
    """Of tables that share the default name."""
    tables = (instances.tabular(seed=seed) for seed in range(len(seeds)))
    envs = (abfsim.TabularMDP(table.transitions, table.rewards) for table in tables)
    return [abfsim.run(env, "re-lsvi", 50, own) for env, own in zip(envs, seeds, strict=True)]


@pytest.mark.parametrize("seeds", [[2] * 5, [10, 10, 1], [[0, 1], [2, 3]]])
def test_a_pool_has_every_run_of_every_model(seeds):
    (pooled,) = abfsim.pool(results := runs_on(seeds), "tables")
    record = summary_record(pooled)
    assert (record["status"], record["instances"]) == ("finished", len(seeds))
    assert record["runs"] == sum(len(result.seeds) for result in results)
    assert record["regret"] == pytest.approx(np.mean([r.regret[:, -1].mean() for r in results]))
    every = np.vstack([result.regret for result in results])
    assert_close(pooled.regret_quantiles([0.5])[0], np.median(every, axis=0))
    assert "unfinished" not in repr(pooled)
    for band in ("mean", "quantiles"):
        assert np.isfinite(abfsim.plot([pooled], band=band).axes[0].lines[0].get_ydata()).all()


def test_a_policy_that_plays_no_episode_has_no_speed(cli):
    (record,) = json.loads(cli("run --env gap --algo uniform --episodes 100 --json")[1])
    assert record["episodes_per_second"] is None
