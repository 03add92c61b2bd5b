"""Users' files and machines come to no harm."""

import errno
import os
import stat
import sys

import pytest

import abfsim
from abfsim.storage.folder import folder_lock
from abfsim_kernels.jit import cache

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")
ENV = abfsim.make_env("riverswim", states=3, horizon=4)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def code(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return tmp_path / "abfsim-code"


def test_the_cache_removes_only_its_own_old_entries(code):
    for name in ("old", "new"):
        cache.write(name, b"code")
    (code / "thesis.tex").write_text("mine")
    (code / "thesis.tex").chmod(0o600)
    (code / "chapters").mkdir()
    (code / "left.abfsim-draft").touch()
    for path in set(code.iterdir()) - {code / "new"}:
        os.utime(path, (0, 0))
    cache.remove_unused()
    assert {path.name for path in code.iterdir()} == {"new", "thesis.tex", "chapters"}


def test_an_empty_xdg_cache_home_is_not_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    cache.write("entry", b"code")
    assert (cache.read("entry"), os.listdir()) == (b"code", ["home"])


@pytest.mark.parametrize("fault", ["open folder", "open entry", "another owner", "link"])
def test_code_that_another_user_could_have_written_is_not_run(code, fault, monkeypatch):
    cache.write("entry", b"code")
    assert (cache.read("entry"), mode(code)) == (b"code", 0o700)
    if fault == "another owner":
        monkeypatch.setattr(cache, "_USER", os.geteuid() + 1)
    elif fault == "link":
        code.symlink_to(code.rename(code.with_name("elsewhere")))
    else:
        (code if fault == "open folder" else code / "entry").chmod(0o770)
    assert cache.read("entry") is None
    cache.write("entry", b"own code")
    assert cache.read("entry") == (None if fault == "another owner" else b"own code")


def test_a_run_removes_only_its_own_drafts(tmp_path):
    own, users = tmp_path / ".abfsim.json.0badcafe.abfsim-draft", tmp_path / ".a.20240101.draft"
    own.touch()
    users.touch()
    abfsim.run(ENV, "uniform", 1, out=tmp_path)
    assert (own.exists(), users.exists()) == (False, True)


@pytest.mark.parametrize("kept", [0o600, 0o640, 0o664])
def test_saving_keeps_permissions_and_follows_a_link(tmp_path, kept):
    (target := tmp_path / "model.npz").touch()
    usual = mode(target)
    target.chmod(kept)
    (link := tmp_path / "link.npz").symlink_to(target)
    ENV.save(link)
    assert (link.is_symlink(), mode(target), abfsim.load_env(target).states) == (True, kept, 3)
    ENV.save(tmp_path / "new.npz")
    assert mode(tmp_path / "new.npz") == usual


def test_what_cannot_be_written_in_place_is_not_replaced(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(abfsim.StorageError, match="not a plain file"):
        ENV.save(pipe)
    (protected := tmp_path / "model.npz").write_text("mine")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to any file
    with pytest.raises(abfsim.StorageError, match="read-only"):
        ENV.save(protected)
    assert (pipe.is_fifo(), protected.read_text(), len(os.listdir(tmp_path))) == (True, "mine", 2)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_admits_one_writer(tmp_path, number, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", refuse)
    with folder_lock(tmp_path), pytest.raises(abfsim.StorageError, match="in use"):
        abfsim.run(ENV, "uniform", 1, out=tmp_path)
    assert abfsim.run(ENV, "uniform", 1, out=tmp_path).finished
