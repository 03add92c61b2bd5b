"""Reading a results folder."""

from os import PathLike
from pathlib import Path

from ..errors import InputError
from .folder import MANIFEST, Folder
from .result import Result


def load(folder: str | PathLike[str]) -> list[Result]:
    """The results in a folder, in the order of its experiments. It may be in use or unfinished."""
    return folder_results(open_folder(folder))


def open_folder(path: str | PathLike[str]) -> Folder:
    if not (Path(path) / MANIFEST).is_file():
        raise InputError(f"{path} is not a results folder: it has no {MANIFEST}")
    return Folder(Path(path))


def folder_results(folder: Folder) -> list[Result]:
    results = []
    for name, description in folder.experiments.items():
        runs = {seed: folder.checkpoint(name, seed, with_state=False) for seed in description.seeds}
        results.append(Result(description, {seed: run for seed, run in runs.items() if run}))
    return results
