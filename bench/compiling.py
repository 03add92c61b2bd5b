"""What compiling costs, against the release or another git ref: `make bench-compiling`.

Each step is a short run in a new process, and each series of steps begins with an empty cache.
The two versions play a step at the same time on one core, so that a slow spell of the machine
meets both, and their CPU times are compared.
"""

import argparse
import compileall
import os
import sys
import tempfile

from bench.machine import pin_to_one_core, write_results
from bench.versions import EXAMPLES, RELEASE, source_tree, start_python

_SKIPPING = 5000  # episodes, which are enough for a run to compile the sweep that skips
_RUN = "import abfsim; abfsim.run(abfsim.make_env('random-linear'), {!r}, {})"


def series(example):
    """For each series, its steps' names with their algorithms and episodes."""
    variant = f"{EXAMPLES / example}:hold=0.25"
    yield {
        "a first re-lsvi:hold=0.25": ("re-lsvi:hold=0.25", 100),
        "repo:hold=0.25 after it": ("repo:hold=0.25", 100),
        "a held variant after that": (variant, 100),
        "the same variant again": (variant, 100),
    }
    yield {"a first re-lsvi": ("re-lsvi", 100)}
    yield {"a first re-lsvi that skips": ("re-lsvi", _SKIPPING)}


def cpu_seconds(process):
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{process.args} failed")
    return usage.ru_utime + usage.ru_stime


def measure(base, example="block_noise.py"):
    """Each step's name, with the CPU seconds of the base and of the working tree."""
    with source_tree(base) as earlier, source_tree() as working:
        for tree in (earlier, working):  # or only the exported one would pay for its bytecode
            for package in ("abfsim", "kernels"):
                compileall.compile_dir(tree / package, quiet=1)
        for steps in series(example):
            with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
                for name, run in steps.items():
                    processes = [
                        start_python(tree, _RUN.format(*run), {"NUMBA_CACHE_DIR": cache})
                        for tree, cache in ((earlier, first), (working, second))
                    ]
                    yield name, *map(cpu_seconds, processes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "base", nargs="?", default=RELEASE, help="a git ref; the release by default"
    )
    examples = sorted(path.name for path in EXAMPLES.glob("*.py"))
    parser.add_argument("--example", choices=examples, default="block_noise.py")
    arguments = parser.parse_args()
    pin_to_one_core()
    print(f"{'CPU seconds':<30}{'base':>7}{'now':>7}{'ratio':>7}")
    rows = []
    for name, base, current in measure(arguments.base, arguments.example):
        rows.append({"step": name, "base_seconds": base, "seconds": current})
        print(f"{name:<30}{base:>7.1f}{current:>7.1f}{current / base:>7.2f}", flush=True)
    write_results("compiling", {"base": arguments.base, "steps": rows})


if __name__ == "__main__":
    main()
