"""The results folder: a manifest, the models, and one checkpoint file for each run."""

import contextlib
import dataclasses
import hashlib
import math
import platform
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from abfsim_kernels.state import require

from .. import archives
from ..errors import InputError, StorageError
from ..version import __version__
from .checkpoint import Checkpoint
from .description import Description, differences
from .format_1 import records as format_1
from .format_2 import records as format_2
from .records import read_record, write_record

MANIFEST = "abfsim.json"
SEARCHES = "tuning"  # the directory of the trials


def safe_name(text: str, key: str | None = None) -> str:
    """A file name that shows what it can of a user's text, and differs when `key` does."""
    shown = re.sub(r"[^a-z0-9]+", "-", text.lower())[:48].strip("-") or "unnamed"
    return f"{shown}-{hashlib.sha256((key or text).encode()).hexdigest()[:8]}"


@dataclasses.dataclass(frozen=True)
class _Manifest:
    """The content of a folder's abfsim.json."""

    title: str | None
    reference: str | None  # the label with which a report compares the others
    versions: list[dict[str, str]]
    experiments: dict[str, Description]

    def __post_init__(self) -> None:
        is_inside = all(re.fullmatch(r"[a-z0-9-]+", name) for name in self.experiments)
        require(is_inside, "it names a directory outside runs/")


class Folder:
    """`experiments` maps the name of each directory under runs/ to its description."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read_manifest()

    def _read_manifest(self) -> None:
        file, manifest = self.path / MANIFEST, _Manifest(None, None, [], {})
        if file.is_file():
            manifest = read_record(file, _Manifest, format_1.manifest, format_2.manifest)
        self.title, self.reference = manifest.title, manifest.reference
        self._versions, self.experiments = manifest.versions, manifest.experiments

    @contextlib.contextmanager
    def locked(self) -> Iterator["Folder"]:
        """Hold the folder for writing. The system releases the lock if the process is killed."""
        with folder_lock(self.path):
            self._read_manifest()
            for pattern in ("", "models/", "runs/*/"):
                for draft in self.path.glob(f"{pattern}.*{archives.DRAFT_SUFFIX}"):
                    draft.unlink()
            yield self

    def register(self, wanted: Sequence[Description], admits_others: bool) -> list[str]:
        """Add or extend experiments, and return their names. Other settings are refused."""
        stored = {d.key(): name for name, d in self.experiments.items()}
        keys = [description.key() for description in wanted]
        new = [d for d, key in zip(wanted, keys, strict=True) if key not in stored]
        dropped = [self.experiments[stored[key]] for key in stored.keys() - set(keys)]
        if new and dropped and not admits_others:
            raise InputError(f"{self.path} {_difference(new[0], dropped)}. Choose another folder")
        names = []
        for description, key in zip(wanted, keys, strict=True):
            name = stored.get(key) or safe_name(
                f"{description.label} {description.environment}", key
            )
            if name in self.experiments:
                description = self._extended(name, description)
            self.experiments[name] = description
            names.append(name)
        self.write_manifest()
        return names

    def _extended(self, name: str, wanted: Description) -> Description:
        stored = self.experiments[name]
        values = [(d.optimal_value, d.uniform_value) for d in (stored, wanted)]
        are_comparable = not wanted.changes or wanted.episodes == stored.episodes
        if are_comparable and math.dist(*values) > 1e-9 * max(1, math.hypot(*values[0])):
            raise InputError(
                f"{self.path} holds another {wanted.environment}: its optimal value and that of "
                f"the uniform policy are {values[0]}, not {values[1]}. Choose another folder"
            )
        episodes = wanted.episodes
        for seed in stored.seeds:
            checkpoint = wanted.episodes < stored.episodes and self.checkpoint(name, seed)
            if not checkpoint or checkpoint.episodes <= wanted.episodes:
                continue
            if seed in wanted.seeds:
                raise InputError(
                    f"{self.path} already holds {checkpoint.episodes:,} episodes of "
                    f"{stored.label}, more than episodes={wanted.episodes:,}. Ask for at least as "
                    "many, or read it with abfsim.load"
                )
            episodes = stored.episodes
        seeds = list(dict.fromkeys(stored.seeds + wanted.seeds))
        # A result shows the points that all seeds have, so new seeds record the others' too.
        record = wanted.record if len(seeds) == len(wanted.seeds) else stored.record
        # Nobody chose the value of a parameter that did not exist when the work was stored.
        added = [name for name in wanted.parameters if name not in stored.parameters]
        defaulted = None if stored.defaulted is None else stored.defaulted + added
        kept = {"seeds": seeds, "record": record, "defaulted": defaulted}
        if episodes != wanted.episodes:
            names = ("episodes", "optimal_value", "uniform_value", "cautious_value")
            kept |= {name: getattr(stored, name) for name in names}
        return dataclasses.replace(wanted, **kept)  # type: ignore[arg-type]

    def write_manifest(self) -> None:
        versions = {name: metadata.version(name) for name in ("numpy", "numba", "scipy")}
        versions = {"abfsim": __version__, "python": platform.python_version(), **versions}
        if versions not in self._versions:
            self._versions.append(versions)
        manifest = _Manifest(self.title, self.reference, self._versions, self.experiments)
        write_record(self.path / MANIFEST, manifest)

    def run_path(self, name: str, seed: int) -> Path:
        return self.path / "runs" / name / f"seed-{seed}.npz"

    def replay_path(self, name: str, seed: int) -> Path:
        """Where a run that is played again is kept until it has caught up."""
        return self.run_path(name, seed).with_name(f"replay-{seed}.npz")

    def model_path(self, fingerprint: str) -> Path:
        return self.path / "models" / f"{fingerprint}.npz"

    def checkpoint(
        self, name: str, seed: int, path: Path | None = None, with_state: bool = False
    ) -> Checkpoint | None:
        path, described = path or self.run_path(name, seed), self.experiments[name]
        return Checkpoint.read(path, seed, described, with_state) if path.exists() else None


@contextlib.contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    import filelock

    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and out must be a folder")
    lock: filelock.BaseFileLock
    try:
        path.mkdir(parents=True, exist_ok=True)
        if _has_locks(path):
            lock = filelock.FileLock(path / ".lock")
        else:
            lock = filelock.SoftFileLock(path / ".soft-lock")
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise StorageError(
            f"{path} is in use by another abfsim process. Wait for it, or choose another folder. "
            f"If none is running, one that was killed has left its lock: delete {lock.lock_file}"
        ) from None
    except OSError as error:
        raise StorageError(f"cannot write to {path}: {error.strerror or error}") from None
    try:
        yield
    finally:
        lock.release()


def _has_locks(folder: Path) -> bool:
    """Some network file systems have none, which filelock's releases each take in another way."""
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as unshared:
        try:
            fcntl.flock(unshared, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def _difference(wanted: Description, candidates: list[Description]) -> str:
    """How an experiment differs from the stored one that is most like it."""

    def differing(stored: Description) -> list[str]:
        keys = stored.differing(wanted)
        # Another algorithm or environment brings other parameters, which need no listing.
        return [key for key in keys if key in ("algorithm", "model environment")] or keys

    stored = min(candidates, key=lambda d: (d.algorithm != wanted.algorithm, len(differing(d))))
    if stored.has_other_length(wanted):
        return (
            f"holds {stored.label} for {stored.episodes:,} episodes. That preset depends on the "
            f"number of episodes, so the run cannot be changed to {wanted.episodes:,}"
        )
    if str(wanted.parameters.get("source")).startswith(f"{stored.parameters.get('source')}+"):
        return (
            f"holds {stored.label} with a fingerprint that leaves out the shapes of its arrays, so "
            "it cannot tell whether your code is still the same"
        )
    changes = differences(stored.facts(), wanted.facts(), differing(stored))
    return f"holds other settings ({stored.label} on {stored.environment}): {changes}"
