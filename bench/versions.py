"""Timing runs of two versions of abfsim, each in a process of its own, through public names."""

import contextlib
import functools
import io
import json
import math
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

RELEASE = "b75f812"
ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples/variants"


def serve(tree):
    """Answer each line of standard input. A version that refuses a run says nan."""
    import abfsim
    import abfsim_kernels
    from bench.workloads import drive_agent, workload_env

    for package in (abfsim, abfsim_kernels):
        if Path(tree) not in Path(package.__file__).parents:
            sys.exit(f"{package.__name__} was imported from outside {tree}")
    new_env = functools.cache(workload_env)
    with tempfile.TemporaryDirectory() as folders:
        for line in sys.stdin:
            algorithm, workload, episodes, seed, piece = json.loads(line)
            out = Path(folders, f"{algorithm}-{workload}-{seed}") if piece else None
            # A run is replayed if it lacks the point where a longer one's last tenth begins.
            record = range(piece // 10, episodes, piece // 10) if piece else None
            try:
                env, began = new_env(workload, seed), time.perf_counter()
                if workload == "agent":
                    drive_agent(env, algorithm, episodes)
                else:
                    result = abfsim.run(env, algorithm, episodes, out=out, record=record)
            except abfsim.InputError:
                print(json.dumps(math.nan), flush=True)
                continue
            seconds = episodes / result.episodes_per_second if out else time.perf_counter() - began
            print(json.dumps(seconds), flush=True)


class Version:
    def __init__(self, process):
        self._process = process

    def seconds(self, algorithm, workload, episodes, seed=0, piece=0):
        """The seconds of a run. `seed` is that of the instance.

        With `piece`, the run goes on from the last call, by a multiple of that many episodes. The
        seconds are then those of all its episodes so far, without the time to store them.
        """
        case = [algorithm, workload, episodes, seed, piece]
        print(json.dumps(case), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or sys.exit(f"{case} failed"))


@contextlib.contextmanager
def source_tree(ref=None):
    """The folder that holds the packages of a git ref, or else of the working tree."""
    with tempfile.TemporaryDirectory() as folder:
        yield ROOT if ref is None else _export(ref, Path(folder).resolve())


def start_python(tree, script, variables, **pipes):
    """A process that imports abfsim from `tree`, and `bench` from the working tree."""
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (tree, tree / "kernels", ROOT)))}
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, cwd=tree, env=os.environ | paths | variables, **pipes)


@contextlib.contextmanager
def version(ref=None):
    """The `Version` of a git ref, or else of the working tree."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with source_tree(ref) as tree:
        script = f"from bench.versions import serve; serve({str(tree)!r})"
        with start_python(tree, script, {}, **pipes) as process:
            yield Version(process)


def _export(ref, target):
    archive = subprocess.run(
        ["git", "archive", ref, "abfsim", "kernels"], cwd=ROOT, stdout=subprocess.PIPE, check=False
    )
    if archive.returncode:
        sys.exit(f"cannot export {ref!r}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(target, filter="data")
    return target
