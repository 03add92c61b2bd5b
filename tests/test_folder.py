"""The results folder: continuing it, and what it refuses."""

import errno
import json
import os

import numpy as np
import pytest

import abfsim
from abfsim.storage.checkpoint import Checkpoint
from abfsim.storage.folder import Folder
from tests import instances
from tests.test_run import ENV, assert_same


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


@pytest.fixture
def folder(tmp_path):
    abfsim.run(ENV, "re-lsvi", 1000, 2, out=tmp_path)
    return tmp_path


@pytest.mark.parametrize("episodes", [1000, 1011, 3000])
def test_more_episodes_and_seeds_give_the_undisturbed_result(folder, episodes):
    fresh = abfsim.run(ENV, "re-lsvi", episodes, 3)
    assert_same(abfsim.run(ENV, "re-lsvi", episodes, 3, out=folder), fresh)
    assert_same(abfsim.load(folder)[0], fresh)


def test_finished_runs_are_not_run_again(folder):
    before = contents(folder)
    assert abfsim.run(ENV, abfsim.RELSVI(), 1000, [1], out=folder).seeds == (1,)
    assert contents(folder) == before


def test_numpy_alone_reads_it(folder):
    manifest = json.loads((folder / "abfsim.json").read_text())
    ((name, description),) = manifest["experiments"].items()
    assert (manifest["format"], description["parameters"]["beta_r"]) == (4, 0.19)
    with np.load(folder / "runs" / name / "seed-1.npz", allow_pickle=False) as stored:
        assert np.array_equal(stored["regret"], abfsim.load(folder)[0].regret[1])
        assert stored["state.packed"]["learner.rewards.estimate"].any()


@pytest.mark.parametrize(
    "build", [instances.ending, instances.signed_linear, instances.stationary_linear]
)
def test_a_model_without_a_recipe_is_stored(build, tmp_path):
    result = abfsim.run(build(), "re-lsvi", 50, out=tmp_path)
    (stored,) = (tmp_path / "models").iterdir()
    assert_same(abfsim.run(abfsim.load_env(stored), "re-lsvi", 50, out=tmp_path), result)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithm": "re-lsvi:beta_r=2"}, "beta_r is 0.19 there and 2 here"),
        ({"algorithm": "repo"}, "algorithm is re-lsvi there and repo here"),
        ({"env": instances.linear(seed=1)}, "seed is 0 there and 1 here"),
        ({"evaluate": 0.5}, "evaluate is 1 there and 0.5 here"),
        ({"episodes": 500}, "already holds 1,000 episodes"),
    ],
)
def test_other_settings_are_refused_by_name(folder, changes, message):
    before = contents(folder)
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.run(**{"env": ENV, "algorithm": "re-lsvi", "episodes": 1000} | changes, out=folder)
    assert contents(folder) == before


def test_a_preset_that_depends_on_k_cannot_be_extended(tmp_path):
    abfsim.run(ENV, "re-lsvi:preset=theory", 10, out=tmp_path)
    with pytest.raises(abfsim.InputError, match="depends on the number of episodes"):
        abfsim.run(ENV, "re-lsvi:preset=theory", 20, out=tmp_path)


def test_a_full_disk_harms_nothing(folder, monkeypatch):
    runs, real_fsync, calls = contents(folder / "runs"), os.fsync, []

    def fill_after_the_manifest(descriptor):
        calls.append(descriptor)
        if len(calls) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        real_fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_after_the_manifest)
        with pytest.raises(abfsim.StorageError, match=r"seed-\d.npz: No space left"):
            abfsim.run(ENV, "re-lsvi", 2000, 2, out=folder)
    assert contents(folder / "runs") == runs
    (partial,) = abfsim.load(folder)
    assert (partial.finished, partial.episodes[-1], partial.planned_episodes) == (False, 1000, 2000)
    assert abfsim.run(ENV, "re-lsvi", 2000, 2, out=folder).finished


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
@pytest.mark.usefixtures("undrawn_figures")
def test_a_truncated_checkpoint_is_named_and_left_alone(folder, kept):
    whole = abfsim.load(folder)[0]
    (path,) = folder.glob("runs/*/seed-0.npz")
    os.truncate(path, int(kept * path.stat().st_size))
    before = contents(folder)
    for use in (
        lambda: abfsim.load(folder),
        lambda: abfsim.run(ENV, "re-lsvi", 1000, 2, out=folder),
    ):
        with pytest.raises(abfsim.InputError, match=r"seed-0.npz is damaged.*Move that file away"):
            use()
    assert contents(folder) == before
    with pytest.warns(abfsim.InputNote, match="seed-0.npz is damaged"):
        assert "seed-0.npz" in abfsim.report(folder).read_text("utf-8")
    path.unlink()
    assert_same(abfsim.run(ENV, "re-lsvi", 1000, 2, out=folder), whole)


def test_a_second_writer_is_turned_away_and_a_reader_is_not(folder):
    with Folder(folder).locked():
        with pytest.raises(abfsim.StorageError, match=r"in use by another abfsim.*delete .*\.lock"):
            abfsim.run(ENV, "re-lsvi", 2000, 2, out=folder)
        assert abfsim.load(folder)[0].finished


@pytest.mark.parametrize(
    ("manifest", "message"), [('{"format": 5}', "format 5.*Upgrade"), ('{"form', "is damaged")]
)
def test_a_newer_or_damaged_folder_is_left_alone(folder, manifest, message):
    (folder / "abfsim.json").write_text(manifest)
    before = contents(folder)
    for use in (lambda: abfsim.load(folder), lambda: abfsim.run(ENV, "re-lsvi", 1000, out=folder)):
        with pytest.raises(abfsim.InputError, match=message):
            use()
    assert contents(folder) == before


def test_an_interrupted_replay_keeps_the_old_run_and_its_own_progress(folder, monkeypatch):
    before, write = contents(folder / "runs"), Checkpoint.write

    def write_and_interrupt(checkpoint, path, seed):
        write(checkpoint, path, seed)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        abfsim.run(ENV, "re-lsvi", 1011, 2, out=folder, checkpoint_seconds=1e-9)
    assert before.items() < contents(folder / "runs").items()
    assert_same(
        abfsim.run(ENV, "re-lsvi", 1011, 2, out=folder), abfsim.run(ENV, "re-lsvi", 1011, 2)
    )
    assert not list(folder.rglob("replay-*"))


def test_a_seed_added_with_another_record_hides_no_curve(folder):
    added = abfsim.run(ENV, "re-lsvi", 1000, [2], record=[7, 333], out=folder)
    assert added.episodes.tolist() == [7, 333, 1000]
    assert_same(abfsim.load(folder)[0], abfsim.run(ENV, "re-lsvi", 1000, 3))


def test_extending_one_seed_leaves_the_others_usable(folder):
    abfsim.run(ENV, "re-lsvi", 2000, [0], out=folder)
    assert abfsim.run(ENV, "re-lsvi", 1000, [1], out=folder).finished
    assert abfsim.load(folder)[0].planned_episodes == 2000
