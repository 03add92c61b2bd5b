"""Reading a results folder."""

import functools
from pathlib import Path

from .. import checks, memory
from ..errors import InputError, note
from ..models.environments import make_env
from ..models.mdp import MDP
from ..results.labels import learners_of
from ..results.result import Result
from ..storage.description import Description
from ..storage.folder import MANIFEST, Folder
from .models import load_env


def load(folder: checks.AnyPath) -> list[Result]:
    """The results in a folder, in the order of its experiments. It may be in use or unfinished.

    Returns
    -------
    list of Result

    Examples
    --------
    >>> _ = abfsim.run(abfsim.make_env("gap"), "re-lsvi", 100, out="results")
    >>> [result.label for result in abfsim.load("results")]
    ['re-lsvi']
    """
    return folder_results(open_folder(folder), skips_damaged=False)


def open_folder(path: checks.AnyPath) -> Folder:
    if not (Path(path) / MANIFEST).is_file():
        raise InputError(f"{path} is not a results folder: it has no {MANIFEST}")
    return Folder(Path(path))


def folder_results(folder: Folder, skips_damaged: bool) -> list[Result]:
    """A folder's results. With `skips_damaged`, an unreadable checkpoint is its seed's failure."""
    results, study = [], learners_of(folder.experiments.values())
    for name, description in folder.experiments.items():
        runs = {}
        for seed in description.seeds:
            try:
                runs[seed] = folder.checkpoint(name, seed)
            except InputError as error:
                if not skips_damaged:
                    raise
                note(str(error))
                description.failures[str(seed)] = str(error)
            if len(runs) == 1 and (first := runs.get(seed)):
                arrays = first.policy, first.points, *(first.curves | first.learnt).values()
                size = sum(array.nbytes for array in arrays)
                what = f"loading {description.label} from {folder.path}"
                memory.require(size * len(description.seeds), what, "Load it on a larger machine.")
        env = functools.partial(_stored_env, folder, description)
        begun = {seed: run for seed, run in runs.items() if run}
        results.append(Result(description, begun, env, study))
    return results


def _stored_env(folder: Folder, description: Description) -> MDP:
    recipe = dict(description.model)
    if "fingerprint" in recipe:
        return load_env(folder.model_path(recipe["fingerprint"]))
    return make_env(recipe.pop("environment"), **recipe)
