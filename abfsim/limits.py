"""What Linux's control groups, as containers and Slurm set them, leave of memory and cores."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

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
