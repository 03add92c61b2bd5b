"""What containers, Slurm and `ulimit` leave of memory and cores."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

MEMBERSHIPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# The limit, the use, and the parts of that use which the kernel can take back: in version 2, and 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("inactive_file", "active_file", "slab_reclaimable")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
)


def _words(path: Path) -> list[str]:
    return path.read_text().split() if os.access(path, os.R_OK) else []


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and every one around it, since each has limits of its own."""
    for line in _words(MEMBERSHIPS):
        controllers, _, place = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            inner, root = Path(place.lstrip("/")), GROUPS / (controller if controllers else "")
            yield from (root / group for group in (inner, *inner.parents))


def memory_left() -> float:
    return min(_left_by_groups(), _left_by_ulimit(), _left_by_slurm())


def _left_by_ulimit() -> float:
    """The least under `ulimit -v`, `-d` and `-m`. Other systems do not enforce them."""
    if sys.platform != "linux":
        return math.inf
    process = psutil.Process()
    used = process.memory_info()
    uses = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: used.data, psutil.RLIMIT_RSS: used.rss}
    limited = [(process.rlimit(kind)[0], use) for kind, use in uses.items()]
    return min((most - use for most, use in limited if most >= 0), default=math.inf)


def _left_by_slurm() -> float:
    """Without control groups, Slurm watches a job and kills it. Its 0 means no limit."""
    names = ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    given = (os.environ.get(f"SLURM_{name}", "") for name in names)
    per_node, per_core, cores = (int(text) if text.isdigit() else 0 for text in given)
    mebibytes = per_node or per_core * (cores or usable_cores())
    return 2**20 * mebibytes - psutil.Process().memory_info().rss if mebibytes else math.inf


def _left_by_groups() -> float:
    left = math.inf
    for group in _groups("memory"):
        for limit, use, caches in _MEMORY_FILES:
            if (most := "".join(_words(group / limit))).isdigit():
                words = _words(group / "memory.stat")
                cached = sum(int(words[words.index(name) + 1]) for name in caches if name in words)
                left = min(left, int(most) - int("".join(_words(group / use)) or 0) + cached)
    return left


def usable_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for group in _groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = [word for name in names for word in _words(group / name)]
        if len(words) == 2 and words[0].isdigit():  # a quota and its period
            cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores
