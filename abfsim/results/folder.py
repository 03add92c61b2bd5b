"""The results folder: a manifest, the models, and one checkpoint file for each run."""

import contextlib
import dataclasses
import hashlib
import json
import math
import platform
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import archives
from .._version import __version__
from ..errors import InputError, StorageError
from ..specs import value_text
from .checkpoint import FOLDER_FORMAT, Checkpoint
from .description import Description

MANIFEST = "abfsim.json"


def safe_name(text: str, key: str | None = None) -> str:
    """A file name that shows what it can of a user's text, and differs when `key` does."""
    shown = re.sub(r"[^a-z0-9]+", "-", text.lower())[:48].strip("-") or "unnamed"
    return f"{shown}-{hashlib.sha256((key or text).encode()).hexdigest()[:8]}"


def identity_key(description: Description) -> str:
    return json.dumps(description.identity(), sort_keys=True)


class Folder:
    """`experiments` maps the name of each directory under runs/ to its description."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.title: str | None = None
        self.experiments: dict[str, Description] = {}
        self._versions: list[dict[str, str]] = []
        self._read_manifest()

    def _read_manifest(self) -> None:
        file = self.path / MANIFEST
        if not file.is_file():
            return
        try:
            manifest = json.loads(file.read_bytes())
            archives.check_format(self.path, manifest.get("format"), FOLDER_FORMAT)
            self.title, self._versions = manifest["title"], manifest["versions"]
            self.experiments = {n: Description(**d) for n, d in manifest["experiments"].items()}
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file} is damaged ({error}); nothing was changed") from None
        if any(not re.fullmatch(r"[a-z0-9-]+", name) for name in self.experiments):
            raise InputError(f"{file} is damaged: it names a directory outside runs/")

    @contextlib.contextmanager
    def locked(self) -> Iterator["Folder"]:
        """Hold the folder for writing. The system releases the lock if the process is killed."""
        with folder_lock(self.path):
            self._read_manifest()
            for pattern in ("", "models/", "runs/*/"):
                for draft in self.path.glob(f"{pattern}.*{archives.DRAFT_SUFFIX}"):
                    draft.unlink()
            yield self

    def register(
        self, wanted: Sequence[Description], title: str | None, admits_others: bool
    ) -> list[str]:
        """Add or extend experiments, and return their names. Other settings are refused."""
        stored = {identity_key(d): name for name, d in self.experiments.items()}
        keys = [identity_key(description) for description in wanted]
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
        self.title = title or self.title
        self.write_manifest()
        return names

    def _extended(self, name: str, wanted: Description) -> Description:
        stored = self.experiments[name]
        if not math.isclose(stored.optimal_value, wanted.optimal_value, abs_tol=1e-9):
            raise InputError(
                f"{self.path} holds another {wanted.environment}: its optimal value is "
                f"{stored.optimal_value}, not {wanted.optimal_value}. Choose another folder"
            )
        episodes = wanted.episodes
        for seed in stored.seeds if wanted.episodes < stored.episodes else ():
            checkpoint = self.checkpoint(name, seed, with_state=False)
            if checkpoint and checkpoint.episodes > wanted.episodes:
                if seed in wanted.seeds:
                    raise InputError(
                        f"{self.path} already holds {checkpoint.episodes:,} episodes of "
                        f"{stored.label}, more than episodes={wanted.episodes:,}. Ask for at "
                        "least as many, or read it with abfsim.load"
                    )
                episodes = stored.episodes
        return dataclasses.replace(
            wanted, episodes=episodes, seeds=list(dict.fromkeys(stored.seeds + wanted.seeds))
        )

    def write_manifest(self) -> None:
        versions = {name: metadata.version(name) for name in ("numpy", "numba", "scipy")}
        versions = {"abfsim": __version__, "python": platform.python_version(), **versions}
        if versions not in self._versions:
            self._versions.append(versions)
        manifest: dict[str, Any] = {
            "format": FOLDER_FORMAT,
            "title": self.title,
            "versions": self._versions,
            "experiments": {name: vars(d) for name, d in self.experiments.items()},
        }
        archives.write_text(self.path / MANIFEST, json.dumps(manifest, indent=1) + "\n")

    def run_path(self, name: str, seed: int) -> Path:
        return self.path / "runs" / name / f"seed-{seed}.npz"

    def replay_path(self, name: str, seed: int) -> Path:
        """Where a run that is played again is kept until it has caught up."""
        return self.run_path(name, seed).with_name(f"replay-{seed}.npz")

    def model_path(self, fingerprint: str) -> Path:
        return self.path / "models" / f"{fingerprint}.npz"

    def checkpoint(self, name: str, seed: int, with_state: bool) -> Checkpoint | None:
        path = self.run_path(name, seed)
        return Checkpoint.read(path, with_state) if path.exists() else None


@contextlib.contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    import filelock

    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and out must be a folder")
    lock = filelock.FileLock(path / ".lock")
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise StorageError(
            f"{path} is in use by another abfsim process. Wait for it, or choose another folder"
        ) from None
    except OSError as error:
        raise StorageError(f"cannot write to {path}: {error.strerror or error}") from None
    try:
        yield
    finally:
        lock.release()


def _difference(wanted: Description, candidates: list[Description]) -> str:
    """How an experiment differs from the stored one that is most like it."""
    new = wanted.identity()

    def differing(stored: Description) -> list[str]:
        old = stored.identity()
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        # Another algorithm or environment brings other parameters, which need no listing.
        return [key for key in keys if key in ("algorithm", "model environment")] or keys

    stored = min(candidates, key=lambda d: (d.algorithm != wanted.algorithm, len(differing(d))))
    if stored.parameters.get("preset") == "theory" and stored.episodes != wanted.episodes:
        return (
            f"holds {stored.label} for {stored.episodes:,} episodes. That preset depends on the "
            f"number of episodes, so the run cannot be changed to {wanted.episodes:,}"
        )
    old = stored.identity()
    changes = "; ".join(
        f"{key} is {_shown(old.get(key))} there and {_shown(new.get(key))} here"
        for key in differing(stored)
    )
    return f"holds other settings ({stored.label} on {stored.environment}): {changes}"


def _shown(value: Any) -> str:
    return "unset" if value is None else value_text(value)[:60]
