"""The manual's two clusters, started as it says but on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import abfsim
from tests.conftest import ROOT
from tests.test_docs import BLOCK, CLUSTERS, shorten
from tests.test_processes import started
from tests.test_run import assert_same

pytestmark = [pytest.mark.process, pytest.mark.skipif(os.name != "posix", reason="uses a shell")]

CERTIFICATE, COMMANDS, SLURM = (code for _, code in BLOCK.findall(CLUSTERS.read_text("utf-8")))
STUDY = Path("examples/studies/comparison.toml")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shorten(tmp_path / STUDY)
    monkeypatch.chdir(tmp_path)
    folders = tmp_path, Path(sys.executable).parent, os.environ["PATH"]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))


def replaced(code, changes):
    for old, new in changes.items():
        assert old in code
        code = code.replace(old, new)
    return code


def assert_as_on_one_machine(folder):
    for far, near in zip(abfsim.load(folder), abfsim.run_study(STUDY), strict=True):
        assert_same(far, near)


def test_a_cluster_that_asks_for_a_certificate(tmp_path):
    pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = "{}:{}".format(*spare.getsockname())
    subprocess.run(["bash", "-ec", replaced(CERTIFICATE, {"~/": ""})], check=True)
    assert (tmp_path / "dask.pem").stat().st_mode & 0o077 == 0
    changes = {"$HOME": "$PWD", "THIS_HOST": "127.0.0.1", "HOST:8786": address, ":8787": ":0"}
    *settings, scheduler, worker, study = replaced(COMMANDS, changes).splitlines()

    def shell(line):
        return "bash", "-ec", "\n".join([*settings, f"exec {line}"])

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(started(*shell(scheduler), stderr=subprocess.PIPE))
        assert any(f"tls://{address}" in line for line in server.stderr)
        stack.enter_context(started(*shell(worker), stderr=subprocess.DEVNULL))
        stranger = subprocess.run(study.split(), capture_output=True, text=True, timeout=180)
        assert "needs a certificate" in stranger.stderr
        subprocess.run(shell(f"{study} --no-report"), check=True, timeout=600)
    assert_as_on_one_machine("runs/comparison")


@pytest.mark.filterwarnings("ignore:Using a temporary security object")
def test_workers_as_jobs(tmp_path):
    """Two scripts stand in for Slurm, and run each job here."""
    pytest.importorskip("dask_jobqueue")
    submit = 'cp "$1" job.sh; bash -c "exec $(tail -n 1 job.sh)" >job.log 2>&1 & echo $!'
    for name, script in {"sbatch": submit, "scancel": 'kill -9 "$1"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    changes = {
        "retire = [": 'retire = ["--host", "127.0.0.1", ',
        '"scheduler_options": {': '"scheduler_options": {"host": "127.0.0.1", ',
        "_jobs=4": "_jobs=1",
    }
    exec(replaced(SLURM, changes), {})
    assert " tls://127.0.0.1:" in (tmp_path / "job.sh").read_text()
    assert_as_on_one_machine("runs/comparison")
