"""Windows's open files, a missing standard error, and flipped bits."""

import pathlib
import sys

import numpy as np
import pandas
import pytest

import abfsim
from abfsim import archives

ENV = abfsim.make_env("riverswim", states=3, horizon=4)


@pytest.fixture
def reader(monkeypatch):
    """As on Windows: the file of seed 0 cannot be replaced for as many tries as the list has."""
    tries, replace = [], pathlib.Path.replace

    def guarded(draft, path):
        if path.name == "seed-0.npz" and tries:
            raise PermissionError(tries.pop(), "Access is denied")
        return replace(draft, path)

    monkeypatch.setattr(pathlib.Path, "replace", guarded)
    monkeypatch.setattr(archives, "_PAUSES", (0.0,) * 3)
    return tries


@pytest.mark.parametrize("tries", [2, 11])
def test_a_reader_delays_a_checkpoint_and_stops_no_run(reader, tries, tmp_path):
    reader += [13] * tries
    abfsim.run(ENV, "re-lsvi", 200, 2, out=tmp_path)
    assert not reader
    assert np.array_equal(
        abfsim.load(tmp_path)[0].regret, abfsim.run(ENV, "re-lsvi", 200, 2).regret
    )


def test_a_file_that_stays_open_is_named_once_the_other_seeds_are_stored(reader, tmp_path):
    reader += [13] * 1000
    with pytest.raises(abfsim.StorageError, match=r"seed-0\.npz.*has it open"):
        abfsim.run(ENV, "re-lsvi", 200, 3, out=tmp_path, workers=1)
    assert sorted(path.name for path in tmp_path.glob("runs/*/*")) == ["seed-1.npz", "seed-2.npz"]


@pytest.mark.parametrize("progress", [None, True])
def test_a_run_needs_no_standard_streams(monkeypatch, progress, cli):
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(sys, "stdout", None)
    assert abfsim.run(ENV, "re-lsvi", 200, progress=progress).finished
    assert cli("run --env riverswim --algo re-lsvi --episodes 200")[0] == 0
    assert cli("run --no-such-option")[0] == 2


@pytest.mark.filterwarnings("ignore")
def test_any_flipped_bit_in_a_header_is_damage(tmp_path):
    np.savez(path := tmp_path / "arrays.npz", regret=np.ones((9, 1000)))  # beyond one read
    whole = path.read_bytes()
    first = whole.index(b"NUMPY")
    for bit in range(8 * first, 8 * (first + 90)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with pytest.raises(abfsim.InputError, match=r"arrays\.npz"):
            archives.read_arrays(path)


@pytest.mark.usefixtures("undrawn_figures")
def test_a_damaged_header_hides_no_other_seed(tmp_path, cli):
    abfsim.run(ENV, "re-lsvi", 2000, 2, record="all", out=tmp_path)
    path = next(tmp_path.glob("runs/*/seed-0.npz"))
    path.write_bytes(path.read_bytes().replace(b"(2000,), }", b"(2000,), |"))
    status, _, messages = cli("report", tmp_path)
    assert (status, "seed-0.npz is damaged" in messages) == (0, True)
    assert pandas.read_csv(tmp_path / "report/summary.csv").seeds.tolist() == [1]
