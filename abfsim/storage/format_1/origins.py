"""Telling whose checkpoint a file of format 1 is. It names neither its experiment nor its seed."""

import contextlib
import functools
import zipfile
from pathlib import Path

import numpy as np

from abfsim_kernels.state import require

from ...archives import Arrays


def check(path: Path, seed: int, episodes: int, state: Arrays) -> None:
    if state:
        # The last word of this stream starts from the seed, and counts the episodes.
        first = np.random.SeedSequence(seed, spawn_key=(2,)).generate_state(4, np.uint64)[3]
        counter = state["tally.stream"][3]
        require(counter.dtype == np.uint64, "its random stream is invalid")
        require(int(counter) == (int(first) + episodes) % 2**64, f"it does not hold seed {seed}")
    # With a state, the seed has told a copy within the experiment from its original.
    others = [twin for twin in _twins(path) if not state or twin.parent != path.parent]
    require(not others, f"it is the same run as {', '.join(map(str, others))}")


def _twins(path: Path) -> list[Path]:
    """The folder's other files that have this header, whose seconds no two runs share."""
    runs = path.parent.parent
    stamp = tuple(directory.stat().st_mtime_ns for directory in runs.iterdir())
    candidates = _by_header(runs, stamp).get(header := _header(path), [])
    return [other for other in candidates if other != path and _header(other) == header]


@functools.lru_cache(maxsize=1)
def _by_header(runs: Path, stamp: tuple[int, ...]) -> dict[bytes | None, list[Path]]:
    paths: dict[bytes | None, list[Path]] = {}
    for path in runs.glob("*/seed-*.npz"):
        paths.setdefault(_header(path), []).append(path)
    return paths


def _header(path: Path) -> bytes | None:
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
        return archive.read("run.npy")
    return None  # its damage is reported when it is read for its own sake
