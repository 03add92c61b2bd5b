"""A whole grid of experiments, from one file."""

import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, cast

from .. import checks
from ..errors import InputError, NotApplicableError, placed
from ..results.result import Result
from ..running.api import described, execute
from ..running.experiment import Experiment, varied
from ..running.scheduler import CHECKPOINT_SECONDS, Execution
from ..storage.folder import safe_name
from . import grid
from .tuning import Search, SearchBudget

_RUN_KEYS = ("record", "diagnostics", "evaluate")
_NEEDED_KEYS = ("env", "algo", "episodes")
_KEYS = ("title", *_NEEDED_KEYS, "seeds", "horizon", *_RUN_KEYS, "skip_inapplicable", "tune")

StudySource = checks.AnyPath | Mapping[str, Any] | Sequence[Experiment]


@dataclasses.dataclass(frozen=True)
class Study:
    """Validated whole. With a `budget`, each experiment is tuned before it runs."""

    experiments: list[Experiment]
    title: str | None = None
    budget: SearchBudget | None = None
    skipped: tuple[str, ...] = ()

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
        if missing := [key for key in _NEEDED_KEYS if key not in settings]:
            raise InputError(f"the study lacks {' and '.join(missing)}")
        episodes = checks.episodes(settings["episodes"])
        seeds = checks.seeds(settings.get("seeds", 1))
        skips = checks.flag("skip_inapplicable", settings.get("skip_inapplicable", False))
        budget = SearchBudget.from_table(settings["tune"], episodes) if "tune" in settings else None
        algorithms = list(grid.algorithm_points(settings["algo"]))
        envs = list(grid.env_points(settings["env"], base, settings.get("horizon")))
        checks.whole_number(
            "the size of the grid", len(envs) * len(algorithms), 1, grid.MOST_EXPERIMENTS
        )
        shared: dict[str, Any] = {"episodes": episodes, "seeds": seeds}
        shared |= {key: settings[key] for key in _RUN_KEYS if key in settings}
        experiments, skipped = [], []
        for place, point in itertools.product(envs, algorithms):
            own = place.arguments | point.arguments | shared
            try:
                experiments.append(Experiment(**own, grid=place.grid | point.grid))
            except NotApplicableError as error:
                if not skips:
                    raise InputError(
                        f"{error}. skip_inapplicable = true leaves such pairs out"
                    ) from None
                skipped.append(f"{own['label']} on {own['env'].name}")
        described(experiments)
        title = str(settings["title"]) if "title" in settings else None
        return cls(experiments, title, budget, tuple(skipped))

    def run(self, out: checks.AnyPath | None, execution: Execution) -> list[Result]:
        experiments = list(self.experiments)
        for place, experiment in enumerate(experiments if self.budget else ()):
            name = safe_name(f"{experiment.label} {experiment.env.name}")
            search = Search(experiment, cast(SearchBudget, self.budget), out, name)
            experiments[place] = varied(experiment, algorithm=search.best(execution))
        return execute(experiments, out, execution, keeps_going=True, title=self.title)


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
    """
    return Study.of(study).run(out, Execution(workers, executor, progress, checkpoint_seconds))
