"""Logs in other libraries' formats, each read by its own library."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from .. import archives, checks
from ..errors import InputError
from .frames import cells_of, frame_of_arrays
from .naming import natural_order
from .text import require_file

_ARROW_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".arrow": "ipc", ".feather": "ipc"}
_HDF5_SUFFIXES = (".h5", ".hdf5")


def read_dataset(path: Path) -> pandas.DataFrame | None:
    """The rows of a folder or a binary file, or None if the path is to be read as text."""
    suffix = path.suffix.lower()
    for folder in (path.parent,) if path.name == "main_data.hdf5" else (path / "data", path):
        described = folder / "metadata.json"
        if described.is_file() and b'"minari_version"' in (description := described.read_bytes()):
            return _read_minari(folder, description)
    if path.is_dir() or suffix in _ARROW_FORMATS:
        return _read_arrow(path)
    if suffix == ".npz":
        return frame_of_arrays(archives.read_arrays(path), path)
    return _read_hdf5(path) if suffix in _HDF5_SUFFIXES else None


def frame_of_minari(dataset: Any) -> pandas.DataFrame:
    """Each episode of a MinariDataset has one more observation than it has steps."""
    rows: dict[str, list[Any]] = {}
    for number, episode in enumerate(dataset):
        states = _values(episode.observations)
        columns = {"state": states[:-1], "next_state": states[1:]}
        columns |= {"action": _values(episode.actions), "step_reward": _values(episode.rewards)}
        columns |= {"terminated": _values(episode.terminations)}
        columns |= {"truncated": _values(episode.truncations), "episode": [number] * len(episode)}
        for name, cells in columns.items():
            rows.setdefault(name, []).extend(cells)
    return pandas.DataFrame(rows)


def _values(steps: Any) -> list[Any]:
    """Minari has a tuple or a dict of arrays for a space that is one."""
    if isinstance(steps, tuple):
        return list(zip(*map(_values, steps), strict=True))
    if isinstance(steps, Mapping):
        return cells_of({name: _values(part) for name, part in steps.items()})
    return np.asarray(steps).tolist()


def _read_minari(folder: Path, description: bytes) -> pandas.DataFrame:
    minari = checks.optional_module("minari", "minari")
    try:
        if not json.loads(description).keys() >= {"observation_space", "action_space"}:
            raise InputError(
                f"{folder} does not list its spaces, so Minari would run the code that it names. "
                "If you trust that, pass minari.MinariDataset(path)"
            )
        return frame_of_minari(minari.MinariDataset(folder))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Minari and its storages raise many kinds on a damaged dataset
        raise InputError(f"Minari cannot read {folder}: {error}") from None


def _read_hdf5(path: Path) -> pandas.DataFrame:
    require_file(path)
    try:
        with checks.optional_module("h5py", "minari").File(path) as file:
            return frame_of_arrays(file, path)
    except OSError as error:
        raise InputError(f"{path} is damaged, cut short or no HDF5 file ({error})") from None


def _read_arrow(path: Path) -> pandas.DataFrame:
    """A file, or a folder of parts. A folder named as in episode=3 gives its parts that column."""
    arrow = checks.optional_module("pyarrow", "parquet")
    datasets = checks.optional_module("pyarrow.dataset", "parquet")
    files = _parts(path) if path.is_dir() else [path]
    require_file(files[0])
    source = {"source": list(map(str, files)), "format": _ARROW_FORMATS[files[0].suffix.lower()]}
    source |= {"partition_base_dir": str(path if path.is_dir() else path.parent)}
    try:
        found = datasets.dataset(**source, partitioning=datasets.partitioning(flavor="hive"))
        keys = datasets.get_partition_keys(next(found.get_fragments()).partition_expression)
        as_text = arrow.schema([(key, arrow.string()) for key in keys])  # since 01 is not 1
        parts = datasets.dataset(
            **source, partitioning=datasets.partitioning(as_text, flavor="hive")
        )
        return pandas.concat(
            part.to_table()
            .to_pandas()
            .assign(**datasets.get_partition_keys(part.partition_expression))
            for part in parts.get_fragments()
        )
    except (arrow.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is damaged, cut short or no Parquet or Arrow file ({error})"
        ) from None


def _parts(folder: Path) -> list[Path]:
    """In their order, by which part-9 comes before part-10."""
    parts = [
        path
        for path in sorted(folder.rglob("*"), key=lambda path: natural_order(path.as_posix()))
        if path.suffix.lower() in _ARROW_FORMATS and path.is_file()
        if not any(piece.startswith(("_", ".")) for piece in path.relative_to(folder).parts)
    ]
    if not parts:
        raise InputError(f"{folder} is a folder without any .parquet or .arrow file")
    return parts
