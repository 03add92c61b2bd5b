"""Pinning to one core, and describing the machine beside the figures."""

import json
import os
import platform
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def pin_to_one_core():
    """Call before importing JAX or a BLAS, which size their thread pools on import."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def peak_memory():
    """In bytes. getrusage would report the peak of the parent process, if that is higher."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def in_own_process(module, function, *arguments):
    """What a function of `bench` prints as JSON in a new process, whose peak memory is its own."""
    script = f"from bench.{module} import {function}; {function}(*{arguments!r})"
    return json.loads(subprocess.check_output([sys.executable, "-c", script]))


def write_results(name, content):
    import threadpoolctl

    information = Path("/proc/cpuinfo")
    model = information.exists() and re.search(r"model name\s*: (.*)", information.read_text())
    machine = {
        "processor": model[1] if model else platform.processor(),
        "python": platform.python_version(),
        **{package: metadata.version(package) for package in ("numba", "numpy")},
        # OPENBLAS_CORETYPE can force narrower vectors on NumPy, which would flatter our ratios.
        "blas": [pool.get("architecture") for pool in threadpoolctl.threadpool_info()],
    }
    RESULTS.mkdir(exist_ok=True)
    path = RESULTS / f"{name}.json"
    path.write_text(json.dumps({"machine": machine, name: content}, indent=1) + "\n")
    print(f"Wrote {os.path.relpath(path)}")
