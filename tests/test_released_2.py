"""What the release of format 2 stored opens whole, and goes on from its statistics and values."""

import copy
import json
import shutil

import numpy as np
import pytest

import abfsim
from abfsim.running.experiment import as_stored, setup_of
from abfsim.running.progress import Progress
from abfsim.running.resuming import Run
from abfsim.running.tasks import new_simulation
from abfsim.storage.documents import read_document, write_document
from abfsim.storage.folder import Folder
from abfsim.storage.records import FORMAT
from abfsim_kernels import stepwise
from abfsim_kernels.state import export_part
from tests import released_2
from tests.lockstep import assert_close
from tests.released_2 import FORMAT_2, RUNS
from tests.test_agents import play

UNFINISHED = [name for name in RUNS if name != "python"]


@pytest.fixture(scope="module")
def statistics():
    with np.load(FORMAT_2 / "statistics.npz") as arrays:
        return dict(arrays)


def assert_statistics(learner, statistics, prefix):
    """Those of the release, once all the new data are merged in."""
    learner = copy.deepcopy(learner)
    if hasattr(learner, "new_data"):
        stepwise.commit(learner.new_data)
    names = [key.removeprefix(f"{prefix} ") for key in statistics if key.startswith(f"{prefix} ")]
    assert "rewards.estimate" in names
    for part, _, name in (name.partition(".") for name in names if "." in name):
        found = export_part(getattr(learner, part))[name]
        assert_close(found, statistics[f"{prefix} {part}.{name}"])


def only(name, kind, target, source=FORMAT_2):
    """A copy of a stored folder with just one of its experiments, and that one's directory."""
    manifest = json.loads((source / kind / "abfsim.json").read_text())
    (key,) = (key for key, stored in manifest["experiments"].items() if stored["label"] == name)
    shutil.copytree(source / kind / "runs" / key, target / "runs" / key)
    manifest["experiments"] = {key: manifest["experiments"][key]}
    (target / "abfsim.json").write_text(json.dumps(manifest))
    return key


@pytest.mark.parametrize("kind", ["finished", "unfinished", "tuned"])
def test_a_folder_opens(kind, statistics):
    results = abfsim.load(FORMAT_2 / kind)
    assert len(results) == {"finished": len(RUNS), "unfinished": len(UNFINISHED), "tuned": 4}[kind]
    for place, result in enumerate(results):
        assert result.regret[:, -1] == statistics[f"{kind} {place} regret"]
        assert result.finished == (kind != "unfinished") == np.isfinite(result.visits).all()


def stored_learner(experiment, key, folder):
    setup = setup_of(as_stored(experiment, Folder(folder).experiments.values()))
    run = Run(setup, 0, np.array([setup.episodes]), experiment.label, key)
    run.resume(Folder(folder), Progress(1, False))
    simulation = new_simulation(setup, 0, run.points)
    simulation.resume(run.latest)
    return simulation.learner


@pytest.mark.parametrize("name", UNFINISHED)
def test_a_half_finished_run_has_its_statistics(name, statistics, tmp_path):
    key = only(name, "unfinished", tmp_path)
    assert_statistics(stored_learner(released_2.experiment(name), key, tmp_path), statistics, name)


@pytest.mark.parametrize("kind", ["unfinished", "finished"])
@pytest.mark.parametrize("name", UNFINISHED)
def test_a_run_goes_on(name, kind, tmp_path, capsys):
    key = only(name, kind, tmp_path)
    (stored,), experiment = abfsim.load(tmp_path), released_2.experiment(name, 2)
    (result,) = abfsim.run_study([experiment], tmp_path, progress=True)
    said = capsys.readouterr().err
    assert "again" not in said and "replayed" not in said
    assert result.parameters.items() >= stored.parameters.items()
    shared = np.isin(result.episodes, stored.episodes), np.isin(stored.episodes, result.episodes)
    assert np.array_equal(result.regret[0, shared[0]], stored.regret[0, shared[1]])
    assert shared[1].mean() > 0.9
    assert result.visits[0, 0].sum() == pytest.approx(experiment.episodes)
    # A learner that had lost its statistics would lose as much again. A table's widths are wider
    # than that release's for neglected pairs, which a finished run therefore tries once more.
    each_before = stored.regret[0, -1] / stored.episodes[-1]
    each = result.regret[0, -1] / experiment.episodes
    if (name, kind) == ("auto", "finished"):
        np.testing.assert_allclose(result.reward_estimate, stored.reward_estimate, atol=0.1)
        each = result.late_loss[0]
    if (name, kind) == ("auto-repo", "finished"):
        learner = stored_learner(released_2.experiment(name, 3), key, tmp_path)
        assert learner.rewards.row_count == learner.episodes > stored.episodes[-1]
    else:
        assert each < each_before * (1.1 if "labels" in name else 1)
    assert json.loads((tmp_path / "abfsim.json").read_text())["format"] == FORMAT
    assert np.array_equal(abfsim.load(tmp_path)[0].regret, result.regret)


def test_a_python_learner_is_still_the_same_code(tmp_path):
    only("python", "finished", tmp_path)
    (stored,) = abfsim.load(tmp_path)
    (again,) = abfsim.run_study([released_2.experiment("python")], tmp_path)
    assert again.episodes_per_second == stored.episodes_per_second


def trials(folder):
    return [json.loads(path.read_text())["trials"] for path in sorted(folder.glob("tuning/*n"))]


def assert_study_is_kept(study, folder):
    stored, before = abfsim.load(folder), trials(folder)
    for old, new in zip(stored, abfsim.run_study(study, folder), strict=True):
        assert new.parameters.items() >= old.parameters.items()
        assert new.episodes_per_second == old.episodes_per_second  # so it was not run again
    assert trials(folder) == before


def test_a_tuned_study_keeps_its_trials_and_runs(tmp_path):
    folder = shutil.copytree(FORMAT_2 / "tuned", tmp_path / "tuned")
    assert_study_is_kept(released_2.tuned_study(3), folder)
    assert [len(search) for search in trials(folder)] == [3, 3]


@pytest.mark.parametrize("name", released_2.AGENTS)
def test_an_agent_has_its_estimates_and_plan_and_goes_on(name, statistics, tmp_path):
    algorithm, features, _, episodes = released_2.AGENTS[name]
    settings, function = abfsim.make_algorithm(algorithm), None
    if callable(features()):
        function = features()
    agent, prefix = abfsim.load_agent(FORMAT_2 / f"agent-{name}.npz", function), f"agent-{name}"
    assert agent.episodes == episodes
    if episodes:
        assert_statistics(agent._driver.learner, statistics, prefix)
        assert_close(agent.reward_estimate, statistics[f"{prefix} reward_estimate"])
    if not function:
        assert_close(agent.policy(5), statistics[f"{prefix} policy"])
        assert_close(agent.greedy_policy(), statistics[f"{prefix} greedy_policy"])
    play(agent, 10)
    assert agent.parameters["reward_regression"] == (
        "adaptive" if settings.preset == "auto" else "ridge"
    )
    agent.save(tmp_path / "agent.npz")
    assert play(abfsim.load_agent(tmp_path / "agent.npz", function), 9) == play(agent, 9)


@pytest.mark.parametrize(
    "array", ["paths.pairs", "pending.raw_gram", "transitions.whitened", "transitions.listed"]
)
@pytest.mark.parametrize("damage", [lambda array: array[1:], lambda a: np.stack([a, a], -1), None])
def test_what_the_converter_reads_is_checked(array, damage, tmp_path, monkeypatch):
    (path,) = (tmp_path / "runs" / only("held", "unfinished", tmp_path)).iterdir()
    document = read_document(path, "run")
    (name,) = (name for name in document.state if name.endswith(array))
    stored = document.state.pop(name)
    document.state.update({name: damage(stored)} if damage else {})
    with monkeypatch.context() as patch:
        patch.setattr("abfsim.storage.documents.FORMAT", 2)
        write_document(path, "run", document)
    build, algorithm, episodes, _ = RUNS["held"]
    with pytest.raises(abfsim.InputError, match=r"seed-0\.npz is damaged"):
        abfsim.run(build(), algorithm, episodes, out=tmp_path)
