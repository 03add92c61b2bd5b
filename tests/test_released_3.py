"""What the release of format 3 stored opens whole, and goes on in its own basis and values."""

import json
import shutil

import numpy as np
import pytest

import abfsim
from abfsim.learners.beliefs import Beliefs
from abfsim.running.experiment import as_stored, setup_of
from abfsim.running.progress import Progress
from abfsim.running.resuming import Run
from abfsim.running.tasks import new_simulation
from abfsim.storage.documents import read_document, write_document
from abfsim.storage.folder import Folder
from abfsim.storage.records import FORMAT
from tests import released_3
from tests.lockstep import assert_close
from tests.released_3 import FORMAT_3, RUNS
from tests.test_agents import play
from tests.test_released_2 import assert_statistics, assert_study_is_kept, only, trials


@pytest.fixture(scope="module")
def statistics():
    with np.load(FORMAT_3 / "statistics.npz") as arrays:
        return dict(arrays)


@pytest.mark.parametrize("kind", ["finished", "unfinished", "tuned"])
def test_a_folder_opens(kind, statistics):
    results = abfsim.load(FORMAT_3 / kind)
    assert len(results) == (4 if kind == "tuned" else len(RUNS))
    for place, result in enumerate(results):
        assert result.regret[:, -1] == statistics[f"{kind} {place} regret"]
        assert result.finished == (kind != "unfinished")
        assert result.label in repr(result)  # which has the advice


@pytest.mark.parametrize("name", [name for name in RUNS if name != "u-po"])  # it has no θ̂
def test_a_half_finished_run_has_its_statistics_in_its_own_basis(name, statistics, tmp_path):
    key = only(name, "unfinished", tmp_path, FORMAT_3)
    setup = setup_of(as_stored(released_3.experiment(name), Folder(tmp_path).experiments.values()))
    run = Run(setup, 0, np.array([setup.episodes]), name, key)
    run.resume(Folder(tmp_path), Progress(1, False))
    simulation = new_simulation(setup, 0, run.points)
    simulation.resume(run.latest)
    assert_statistics(simulation.learner, statistics, name)
    if (believed := statistics.get(f"{name} believed_rewards")) is not None:
        assert_close(Beliefs(simulation.learner, setup.blueprint.known).rewards(), believed)


@pytest.mark.parametrize(("kind", "factor"), [("unfinished", 1), ("finished", 2)])
@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on(name, kind, factor, tmp_path, capsys):
    factor = 1 if name in ("theory", "pr-lsvi") else factor  # whose values depend on K
    only(name, kind, tmp_path, FORMAT_3)
    (stored,), experiment = abfsim.load(tmp_path), released_3.experiment(name, factor)
    (result,) = abfsim.run_study([experiment], tmp_path, progress=True)
    said = capsys.readouterr().err
    assert "again" not in said and "replayed" not in said
    assert result.finished and result.parameters.items() >= stored.parameters.items()
    shared = np.isin(result.episodes, stored.episodes), np.isin(stored.episodes, result.episodes)
    assert np.array_equal(result.regret[0, shared[0]], stored.regret[0, shared[1]])
    assert shared[1].mean() > 0.9
    assert json.loads((tmp_path / "abfsim.json").read_text())["format"] in (3, FORMAT)
    assert np.array_equal(abfsim.load(tmp_path)[0].regret, result.regret)


@pytest.mark.parametrize("name", ["flow", "flow-repo", "discount"])
def test_a_run_keeps_its_basis_and_units_once_it_is_stored_in_a_later_format(name, tmp_path):
    """In another basis or other units, its statistics would mislead it for a long time."""
    only(name, "finished", tmp_path, FORMAT_3)
    (stored,) = abfsim.load(tmp_path)
    for factor in (2, 3):
        (result,) = abfsim.run_study([released_3.experiment(name, factor)], tmp_path)
    assert json.loads((tmp_path / "abfsim.json").read_text())["format"] == FORMAT
    assert result.greedy_value >= stored.greedy_value - 1e-3
    np.testing.assert_allclose(result.reward_estimate, stored.reward_estimate, atol=0.1)


def test_a_search_goes_on_with_the_parameters_that_it_began_with(tmp_path):
    folder = shutil.copytree(FORMAT_3 / "tuned", tmp_path / "tuned")
    assert_study_is_kept(released_3.tuned_study(3), folder)
    before = trials(folder)
    shutil.rmtree(folder / "runs")
    (folder / "abfsim.json").unlink()
    abfsim.run_study(released_3.tuned_study(5), folder)
    for old, new in zip(before, trials(folder), strict=True):
        assert (new[:3], len(new)) == (old, 5)
        assert new[-1]["settings"].keys() == old[0]["settings"].keys() >= {"beta_r", "beta_p"}


@pytest.mark.parametrize("name", released_3.AGENTS)
def test_an_agent_has_its_estimates_and_plan_and_goes_on(name, statistics, tmp_path):
    _, features, _, episodes = released_3.AGENTS[name]
    function = features() if callable(features()) else None
    agent, prefix = abfsim.load_agent(FORMAT_3 / f"agent-{name}.npz", function), f"agent-{name}"
    assert agent.episodes == episodes
    agent.save(tmp_path / "agent.npz")
    again = abfsim.load_agent(tmp_path / "agent.npz", function)
    for own in (agent, again):
        if episodes:
            assert_statistics(own._driver.learner, statistics, prefix)
            assert_close(own.reward_estimate, statistics[f"{prefix} reward_estimate"])
        if not function:
            assert_close(own.policy(5), statistics[f"{prefix} policy"])
            assert_close(own.greedy_policy(), statistics[f"{prefix} greedy_policy"])
    assert play(again, 19) == play(agent, 19)


@pytest.mark.parametrize("array", ["clock.growth", "floors.step_floors", "widths.deviations"])
@pytest.mark.parametrize("damage", [lambda array: array[1:], lambda a: np.stack([a, a], -1), None])
def test_what_the_converter_reads_is_checked(array, damage, tmp_path, monkeypatch):
    (path,) = (tmp_path / "runs" / only("auto", "unfinished", tmp_path, FORMAT_3)).iterdir()
    document = read_document(path, "run")
    stored = document.state.pop(name := f"learner.{array}")
    document.state.update({name: damage(stored)} if damage else {})
    with monkeypatch.context() as patch:
        patch.setattr("abfsim.storage.documents.FORMAT", 3)
        write_document(path, "run", document)
    build, algorithm, episodes, options = RUNS["auto"]
    with pytest.raises(abfsim.InputError, match=r"seed-0\.npz is damaged"):
        abfsim.run(build(), algorithm, episodes, out=tmp_path, **options)
