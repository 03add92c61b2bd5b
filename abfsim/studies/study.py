"""A whole grid of experiments, from one file."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, cast

from .. import checks
from ..errors import InputError, NotApplicableError, placed
from ..results.labels import TUNED, reference_label
from ..results.result import Result
from ..running.api import described, execute
from ..running.experiment import Experiment, describe, given_label, varied
from ..running.scheduler import CHECKPOINT_SECONDS, Execution
from ..storage.folder import safe_name
from . import grid
from .tuning import Search, SearchBudget

_RUN_KEYS = ("record", "diagnostics", "evaluate", "blocks", *grid.DISTURBANCES)
_NEEDED_KEYS = ("env", "algo", "episodes")
_GRID_KEYS = (*_NEEDED_KEYS, "seeds", "horizon", *_RUN_KEYS, "skip_inapplicable")
_KEYS = ("title", *_GRID_KEYS, "tune", "reference", "band", "section")

StudySource = checks.AnyPath | Mapping[str, Any] | Sequence[Experiment]


@dataclasses.dataclass(frozen=True)
class Study:
    """Validated whole. With a `budget`, each experiment is tuned before it runs."""

    experiments: list[Experiment]
    title: str | None = None
    reference: str | None = None
    budget: SearchBudget | None = None
    skipped: tuple[str, ...] = ()
    band: str | None = None  # of the report that the command writes

    @classmethod
    def of(cls, source: StudySource) -> "Study":
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            settings = grid.read_toml(path)
            with placed(path):
                return cls._from_settings(settings, path.parent)
        if isinstance(source, Mapping):
            return cls._from_settings(source, Path())
        if not (isinstance(source, Sequence) and all(isinstance(e, Experiment) for e in source)):
            raise InputError("a study is a .toml file, a dict like one, or a list of Experiments")
        return cls(list(cast(Sequence[Experiment], source)))

    @classmethod
    def _from_settings(cls, settings: Mapping[str, Any], base: Path) -> "Study":
        for key in settings:
            checks.choice("key", key, _KEYS)
        experiments, skipped = list[Experiment](), list[str]()
        for context, section in _sections(settings):
            with context:
                experiments += _experiments(section, base, skipped)
        descriptions, budget, reference = described(experiments), None, None
        if "tune" in settings:
            budget = SearchBudget.from_table(settings["tune"], min(e.episodes for e in experiments))
        if "reference" in settings:
            reference = reference_label(str(settings["reference"]), descriptions)
        title = str(settings["title"]) if "title" in settings else None
        band = checks.band(settings.get("band"))
        return cls(experiments, title, reference, budget, tuple(dict.fromkeys(skipped)), band)

    def run(self, out: checks.AnyPath | None, execution: Execution) -> list[Result]:
        tuned = self._tuned(self.budget, out, execution) if self.budget else {}
        experiments = [tuned.get(experiment, experiment) for experiment in self.experiments]
        return execute(
            experiments,
            out,
            execution,
            keeps_going=True,
            title=self.title,
            reference=self.reference,
        )

    def _tuned(
        self, budget: SearchBudget, out: checks.AnyPath | None, execution: Execution
    ) -> dict[Experiment, Experiment]:
        """Each experiment with its tuned setting. An environment's instances share one search."""
        groups: dict[Any, list[Experiment]] = {}
        for experiment in self.experiments:
            key = (describe(experiment).instance_of or experiment, experiment.label)
            groups.setdefault((*key, experiment.algorithm), []).append(experiment)
        tuned: dict[Any, Any] = {}
        for instances in groups.values():
            name = safe_name(f"{given_label(instances[0])} {describe(instances[0]).environment}")
            search = Search(instances, budget, out, name)
            best = search.best(execution)
            label = search.base.label + TUNED * bool(search.defaults)
            tuned |= {one: varied(one, algorithm=best, label=label) for one in instances}
        return tuned


def _sections(settings: Mapping[str, Any]) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """The settings of each grid, after a context that places its errors."""
    if "section" not in settings:
        yield contextlib.nullcontext(), settings
        return
    sections = settings["section"]
    if not (isinstance(sections, list) and all(isinstance(item, Mapping) for item in sections)):
        raise InputError("section must be a list of tables: begin each with [[section]]")
    for number, section in enumerate(sections, start=1):
        for key in section:
            checks.choice(f"key of section {number}", key, _GRID_KEYS)
        yield placed(f"section {number}"), {**settings, **section}


def _experiments(settings: Mapping[str, Any], base: Path, skipped: list[str]) -> list[Experiment]:
    """Each algorithm on each environment. The pairs that are left out are added to `skipped`."""
    if missing := [key for key in _NEEDED_KEYS if key not in settings]:
        raise InputError(f"the study lacks {' and '.join(missing)}")
    shared: dict[str, Any] = {"episodes": checks.episodes(settings["episodes"])}
    shared |= {"seeds": checks.seeds(settings.get("seeds", 1))}
    shared |= {key: settings[key] for key in _RUN_KEYS if key in settings}
    skips = checks.flag("skip_inapplicable", settings.get("skip_inapplicable", False))
    algorithms = list(grid.algorithm_points(settings["algo"], base))
    envs = list(grid.env_points(settings["env"], base, settings.get("horizon")))
    size = len(envs) * len(algorithms)
    checks.whole_number("the size of the grid", size, 1, grid.MOST_EXPERIMENTS)
    experiments = []
    for place, point in itertools.product(envs, algorithms):
        arguments = shared | place.arguments | point.arguments
        try:
            experiments.append(Experiment(**arguments, grid=place.grid | point.grid))
        except NotApplicableError as error:
            if not skips:
                raise InputError(
                    f"{error}. skip_inapplicable = true leaves such pairs out"
                ) from None
            skipped.append(
                f"{arguments['label']} on {arguments['instance_of'] or arguments['env'].name}"
            )
    return experiments


def run_study(
    study: StudySource,
    out: checks.AnyPath | None = None,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> list[Result]:
    """Run many experiments side by side, all validated before the first begins.

    `study` is a .toml file, a dict with the same content, or a list of `Experiment`s. A run that
    fails stops no other: see `Result.failures`. The other arguments are those of `run`.

    Returns
    -------
    list of Result

    Examples
    --------
    >>> study = {"episodes": 100, "env": "gap", "algo": {"name": "re-lsvi", "beta_r": [0.5, 1]}}
    >>> [result.parameters["beta_r"] for result in abfsim.run_study(study)]
    [0.5, 1.0]
    """
    return Study.of(study).run(out, Execution(workers, executor, progress, checkpoint_seconds))
