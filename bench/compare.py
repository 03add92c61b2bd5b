"""Fail if the working tree is slower than a git ref: `make bench-compare BASE=<ref>`.

Each version lives in a process of its own, and both are pinned to the same core. They take
turns on short runs through the public interface, and the median ratio of a turn decides.
"""

import argparse
import contextlib
import io
import json
import math
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from bench.machine import pin_to_one_core, write_results

RELEASE = "b5596a1"
SLOWDOWN_THAT_FAILS = 1.10
_ROOT = Path(__file__).parent.parent
_EPISODES = {"small": 4000, "medium": 800, "river": 800, "large": 60}
_CASES = [(name, *workload) for name in ("re-lsvi", "repo") for workload in _EPISODES.items()]
# Held runs: mostly rollouts, one-hot sums, splitting, and plans.
_CASES += [
    ("re-lsvi:hold=0.25", "medium", 10**6),
    ("re-lsvi:hold=0.25", "river", 10**4),
    ("re-lsvi:hold=0.25", "gap", 10**12),
    ("re-lsvi:hold=30", "large", 10**4),
    ("repo:hold=0.25", "medium", 3000),
    ("re-lsvi:preset=auto", "river", 10**5),
    ("re-lsvi:preset=auto", "taxi", 30),
]


def serve(tree):
    """Time one run for each line of standard input. A version that refuses the run says nan."""
    import abfsim
    import abfsim_kernels
    from bench.workloads import seconds, taxi_env, workload_env

    for package in (abfsim, abfsim_kernels):
        if Path(tree) not in Path(package.__file__).parents:
            sys.exit(f"{package.__name__} was imported from outside {tree}")
    envs = {workload: workload_env(workload) for workload in _EPISODES}
    envs["gap"] = abfsim.make_env("gap", gap=1e-4)
    envs["taxi"] = taxi_env()
    for line in sys.stdin:
        algorithm, workload, episodes = json.loads(line)
        try:
            print(seconds(abfsim.run, envs[workload], algorithm, episodes), flush=True)
        except abfsim.InputError:
            print(math.nan, flush=True)


@contextlib.contextmanager
def version(tree):
    """A function that times a case in the given source tree."""
    paths = os.pathsep.join(map(str, (tree, tree / "kernels", _ROOT)))
    # The cases must be this tree's `bench`, even where the base has one of its own.
    command = [sys.executable, "-c", f"from bench.compare import serve; serve({str(tree)!r})"]
    with subprocess.Popen(
        command,
        cwd=tree,
        env=os.environ | {"PYTHONPATH": paths},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def time_case(case):
            print(json.dumps(case), file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit(f"the version in {tree} failed"))

        yield time_case


def export(ref, target):
    archive = subprocess.run(
        ["git", "archive", ref, "abfsim", "kernels"], cwd=_ROOT, stdout=subprocess.PIPE, check=False
    )
    if archive.returncode:
        sys.exit(f"cannot export {ref!r}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(target, filter="data")


def median_ratio(base, current, case, turns):
    ratios = []
    for turn in range(turns):
        times = {timer: timer(case) for timer in ((base, current) if turn % 2 else (current, base))}
        ratios.append(times[current] / times[base])
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="a git ref")
    parser.add_argument("--turns", type=int, default=21)
    arguments = parser.parse_args()
    pin_to_one_core()
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        export(arguments.base, folder)
        with version(Path(folder).resolve()) as base, version(_ROOT.resolve()) as current:
            for case in _CASES:
                name = f"{case[0]:<19}{case[1]:<8}"
                if math.isnan(current(case)):  # this compiles too
                    sys.exit(f"the working tree refuses {name}")
                if math.isnan(base(case)):
                    print(f"{name}the base cannot run it")
                    continue
                ratio = median_ratio(base, current, case, arguments.turns)
                if ratio > SLOWDOWN_THAT_FAILS:  # a real slowdown shows again, on more turns
                    ratio = median_ratio(base, current, case, 2 * arguments.turns)
                ratios[" ".join(case[:2])] = ratio
                verdict = "SLOWER" if ratio > SLOWDOWN_THAT_FAILS else "ok"
                print(f"{name}{ratio:>6.3f} of the base's time  {verdict}", flush=True)
    write_results("compare", {"base": arguments.base, "ratios": ratios})
    sys.exit(int(max(ratios.values()) > SLOWDOWN_THAT_FAILS))


if __name__ == "__main__":
    main()
